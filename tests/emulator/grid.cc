#include "tests/emulator/grid.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "tests/emulator/fiber.h"
#include "tests/emulator/memory.h"

namespace opwelld::emulator {
namespace {

constexpr int kLanes = std::tuple_size_v<LaneValues>;

std::string TextOf(dim3 index) {
  return '(' + std::to_string(index.x) + ", " + std::to_string(index.y) + ", " +
         std::to_string(index.z) + ')';
}

uint64_t VolumeOf(dim3 size) { return uint64_t{size.x} * size.y * size.z; }

dim3 IndexIn(dim3 size, uint64_t rank) {
  return dim3(rank % size.x, rank / size.x % size.y, rank / size.x / size.y);
}

// By the limits of NVIDIA's cards, and AMD's on a grid's width in threads.
bool CanLaunch(dim3 grid, dim3 block, size_t shared_bytes) {
  return VolumeOf(block) > 0 && VolumeOf(block) <= 1024 && block.z <= 64 && VolumeOf(grid) > 0 &&
         grid.x <= INT32_MAX && uint64_t{grid.x} * block.x <= UINT32_MAX && grid.y <= 65535 &&
         grid.z <= 65535 && shared_bytes <= 48 << 10;
}

// Threads that wait for the rest of their block or group.
struct Meeting {
  std::vector<Fiber*> waiting;
  int line = 0;
};

struct Group : Meeting {
  // A lane may offer its next value before another has read the last ones.
  LaneValues offered{}, agreed{};
};

// A thread keeps its fiber until it returns, and the fiber then takes a thread that has not
// started. So a kernel that never waits needs one fiber, and no switch.
class Runner {
 public:
  std::string Run(const std::function<void()>& thread, dim3 grid, dim3 block, size_t shared_bytes) {
    thread_ = &thread;
    gridDim = grid;
    blockDim = block;
    const char* seed = std::getenv("OPWELL_EMULATOR_SEED");
    random_.seed(VolumeOf(grid) + 1000003 * (seed != nullptr ? std::strtoul(seed, nullptr, 0) : 0));
    threads_.clear();
    for (unsigned rank = 0; rank < VolumeOf(block); ++rank) {
      threads_.push_back({IndexIn(block, rank), rank});
    }
    std::shuffle(threads_.begin(), threads_.end(), random_);
    groups_.assign((threads_.size() + kLanes - 1) / kLanes, {});
    std::vector<uint64_t> blocks(VolumeOf(grid));
    std::iota(blocks.begin(), blocks.end(), 0);
    std::shuffle(blocks.begin(), blocks.end(), random_);

    // As on a card, later blocks find what earlier ones left.
    SharedMemory shared(shared_bytes);
    shared_ = &shared;
    dynamic_shared_memory = shared.dynamic();
    Fiber host;
    host_ = running_ = &host;
    for (const uint64_t rank : blocks) {
      blockIdx = IndexIn(grid, rank);
      RunBlock();
      if (!fault_.empty()) return Abandon();
    }
    return {};
  }

  [[noreturn]] void Fault(const char* what) {
    fault_ = what + (", in thread " + TextOf(threadIdx));
    SwitchTo(host_);
    std::abort();
  }

  void MeetBlock(int line) {
    if (!Meet(barrier_, threads_.size(), line)) Pause();
  }

  const LaneValues& MeetGroup(uint32_t value, int line) {
    Group& group = groups_[rank_ / kLanes];
    group.offered[rank_ % kLanes] = value;
    if (Meet(group, std::min<size_t>(kLanes, threads_.size() - rank_ / kLanes * kLanes), line)) {
      group.agreed = group.offered;
    } else {
      Pause();
    }
    return group.agreed;
  }

  void PrepareAtomic(const void* address, size_t bytes) {
    if (!shared_->Holds(address, bytes) && !IsGlobal(address, bytes)) {
      Fault("an atomic is outside device, pinned and shared memory");
    }
    if (random_() % 8 != 0) return;
    overtaken_.push_back(running_);
    Pause();
  }

 private:
  struct Thread {
    dim3 index;
    unsigned rank;
  };

  void RunBlock() {
    unstarted_ = threads_.size();
    first_ = random_() % threads_.size();
    SwitchTo(Next());
    if (!fault_.empty()) return;
    if (std::ranges::any_of(groups_, [](const Group& group) { return !group.waiting.empty(); })) {
      fault_ = "not every lane of a group reached a ballot or shuffle";
    } else if (!barrier_.waiting.empty()) {
      fault_ = "not every thread reached the barrier on line " + std::to_string(barrier_.line);
    }
  }

  std::string Abandon() {
    fibers_.clear();
    for (auto* list : {&idle_, &ready_, &barrier_.waiting}) list->clear();
    overtaken_.clear();
    return std::exchange(fault_, {}) + " in block " + TextOf(blockIdx);
  }

  // True for the last to arrive, which frees the others.
  bool Meet(Meeting& meeting, size_t size, int line) {
    if (!meeting.waiting.empty() && line != meeting.line) Fault("threads wait in different places");
    meeting.line = line;
    if (meeting.waiting.size() + 1 < size) {
      meeting.waiting.push_back(running_);
      return false;
    }
    ready_.insert(ready_.end(), meeting.waiting.begin(), meeting.waiting.end());
    meeting.waiting.clear();
    return true;
  }

  void Pause() {
    const Thread self{threadIdx, rank_};
    SwitchTo(Next());
    Become(self);
  }

  void Become(const Thread& thread) {
    threadIdx = thread.index;
    rank_ = thread.rank;
  }

  // The latest to be freed goes first, so that a group gets as far ahead of the others as it can.
  Fiber* Next() {
    const auto take_last = [](std::vector<Fiber*>& list) {
      Fiber* last = list.back();
      list.pop_back();
      return last;
    };
    if (!ready_.empty()) return take_last(ready_);
    if (unstarted_ > 0) {
      return idle_.empty() ? &fibers_.emplace_back(Work, this, fibers_.size()) : take_last(idle_);
    }
    if (overtaken_.empty()) return host_;
    Fiber* first = overtaken_.front();
    overtaken_.pop_front();
    return first;
  }

  void SwitchTo(Fiber* next) {
    if (next != running_) std::exchange(running_, next)->SwitchTo(*next);
  }

  static void Work(void* runner) {
    for (Runner& self = *static_cast<Runner*>(runner);; self.SwitchTo(self.Next())) {
      while (self.unstarted_ > 0 && self.ready_.empty()) {
        const size_t turn = self.first_ + --self.unstarted_, count = self.threads_.size();
        self.Become(self.threads_[turn < count ? turn : turn - count]);
        (*self.thread_)();
      }
      self.idle_.push_back(self.running_);
    }
  }

  // Kept from one grid to the next.
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_;

  const std::function<void()>* thread_ = nullptr;
  const SharedMemory* shared_ = nullptr;
  std::minstd_rand random_;
  std::vector<Thread> threads_;
  std::string fault_;
  Fiber* host_ = nullptr;

  // Of the block that is running.
  size_t unstarted_ = 0, first_ = 0;
  Meeting barrier_;
  std::vector<Group> groups_;
  std::vector<Fiber*> ready_;
  std::deque<Fiber*> overtaken_;
  Fiber* running_ = nullptr;
  unsigned rank_ = 0;
};

Runner runner;

}  // namespace

std::string RunGrid(const std::function<void()>& thread, dim3 grid, dim3 block,
                    size_t shared_bytes) {
  if (CanLaunch(grid, block, shared_bytes)) return runner.Run(thread, grid, block, shared_bytes);
  return "cannot launch " + TextOf(grid) + " blocks of " + TextOf(block) + " threads with " +
         std::to_string(shared_bytes) + " bytes of shared memory";
}

void Fault(const char* what) { runner.Fault(what); }
void MeetBlock(int line) { runner.MeetBlock(line); }
const LaneValues& MeetGroup(uint32_t value, int line) { return runner.MeetGroup(value, line); }
void PrepareAtomic(const void* address, size_t bytes) { runner.PrepareAtomic(address, bytes); }

struct SourceLocation {
  const char* file;
  uint32_t line;
};

// Kernels are compiled with -fsanitize=alignment, which calls this. Builds that have UBSan itself
// call its handler instead.
extern "C" void __ubsan_handle_type_mismatch_v1(const SourceLocation* where, uintptr_t address) {
  static char text[512];
  snprintf(text, sizeof(text), "%s:%u uses the misaligned address %#zx", where->file, where->line,
           address);
  Fault(text);
}

}  // namespace opwelld::emulator
