#include "kernels/cpu/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>

#include "common/shape.h"
#include "kernels/cpu/cpu_quota.h"
#include "kernels/cpu/interruption.h"

namespace opwelld {

int UsableCores() {
  int64_t cores = std::thread::hardware_concurrency();
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    cores = CPU_COUNT(&allowed);
  }
  cores = std::min(cores, CpuQuota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cores));
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

struct ThreadPool::Loop {
  absl::FunctionRef<void(int64_t)> body;
  int64_t count;
  std::atomic<int64_t> next = 0;
  // Guarded by the pool's mutex.
  int helpers = 0;

  Interrupt interrupt = InterruptScope::Current();
  std::atomic<bool> out_of_memory = false, interrupted = false;

  void RunToEnd() {
    const InterruptScope scope(interrupt);
    try {
      for (int64_t index = next++; index < count; index = next++) {
        StopIfInterrupted();
        body(index);
      }
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    } catch (const Interrupted&) {
      interrupted = true;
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
    for (int64_t index = 0; index < count; ++index) {
      StopIfInterrupted();
      body(index);
    }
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
  if (loop.interrupted) throw Interrupted();
}

void ThreadPool::ForEachBand(int items, absl::FunctionRef<Rows(int)> rows_of,
                             absl::FunctionRef<void(int, int, int)> body) {
  // Enough to outweigh waking a thread.
  constexpr int64_t kBandCost = 48 * opwell::kKiB;
  struct Cut {
    int64_t first_band, bands, rows;
  };
  // With plenty of items, each thread keeps to one that its cache holds.
  constexpr int64_t kCachedCost = 512 * opwell::kKiB;
  const int64_t band_cost = items >= 4 * (std::ssize(workers_) + 1) ? kCachedCost : kBandCost;
  std::vector<Cut> cuts;
  cuts.reserve(items);
  int64_t total = 0;
  for (int item = 0; item < items; ++item) {
    const Rows rows = rows_of(item);
    const int64_t cost = rows.count * std::min(rows.cost, band_cost);
    const int64_t bands = std::min<int64_t>(rows.count, 1 + cost / band_cost);
    cuts.push_back({total, bands, rows.count});
    total += bands;
  }
  ParallelFor(total, [&](int64_t index) {
    const auto cut = std::ranges::upper_bound(cuts, index, {}, &Cut::first_band) - 1;
    const int64_t band = index - cut->first_band;
    body(static_cast<int>(cut - cuts.begin()), static_cast<int>(cut->rows * band / cut->bands),
         static_cast<int>(cut->rows * (band + 1) / cut->bands));
  });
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
