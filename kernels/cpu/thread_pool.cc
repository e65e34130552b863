#include "kernels/cpu/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include "common/shape.h"

namespace opwelld {

int UsableCores() {
  int64_t cores = std::thread::hardware_concurrency();
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    cores = CPU_COUNT(&allowed);
  }
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) cores = std::min(cores, opwell::DivideRoundingUp(quota, period));
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

struct ThreadPool::Loop {
  absl::FunctionRef<void(int64_t)> body;
  int64_t count;
  std::atomic<int64_t> next = 0;
  // Guarded by the pool's mutex.
  int helpers = 0;

  std::atomic<bool> out_of_memory = false;

  void RunToEnd() {
    try {
      for (int64_t index = next++; index < count; index = next++) body(index);
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    }
  }
};

ThreadPool::ThreadPool(int threads) {
  for (int i = 1; i < threads; ++i) workers_.emplace_back([this] { Work(); });
}

ThreadPool::~ThreadPool() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  loop_added_.notify_all();
}

void ThreadPool::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> body) {
  if (count <= 1 || workers_.empty()) {
    for (int64_t index = 0; index < count; ++index) body(index);
    return;
  }
  Loop loop{body, count};
  std::unique_lock lock(mutex_);
  loops_.push_back(&loop);
  lock.unlock();
  if (count > std::ssize(workers_)) {
    loop_added_.notify_all();
  } else {
    for (int64_t i = 1; i < count; ++i) loop_added_.notify_one();
  }
  loop.RunToEnd();
  lock.lock();
  std::erase(loops_, &loop);
  helper_left_.wait(lock, [&] { return loop.helpers == 0; });
  if (loop.out_of_memory) throw std::bad_alloc();
}

void ThreadPool::ForEachBand(int items, absl::FunctionRef<Rows(int)> rows_of,
                             absl::FunctionRef<void(int, int, int)> body) {
  // Enough to outweigh waking a thread.
  constexpr int64_t kBandCost = 48 * opwell::kKiB;
  struct Band {
    int item, begin, end;
  };
  // With plenty of items, each thread keeps to one that its cache holds.
  constexpr int64_t kCachedCost = 512 * opwell::kKiB;
  const int64_t band_cost = items >= 4 * (std::ssize(workers_) + 1) ? kCachedCost : kBandCost;
  std::vector<Band> bands;
  for (int item = 0; item < items; ++item) {
    const Rows rows = rows_of(item);
    const int64_t parts = std::min<int64_t>(rows.count, 1 + rows.count * rows.cost / band_cost);
    for (int64_t part = 0; part < parts; ++part) {
      bands.push_back({item, static_cast<int>(rows.count * part / parts),
                       static_cast<int>(rows.count * (part + 1) / parts)});
    }
  }
  ParallelFor(std::ssize(bands),
              [&](int64_t i) { body(bands[i].item, bands[i].begin, bands[i].end); });
}

void ThreadPool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    loop_added_.wait(lock, [this] { return stopping_ || !loops_.empty(); });
    if (stopping_) return;
    Loop* loop = loops_.front();
    ++loop->helpers;
    lock.unlock();
    loop->RunToEnd();
    lock.lock();
    std::erase(loops_, loop);
    if (--loop->helpers == 0) helper_left_.notify_all();
  }
}

}  // namespace opwelld
