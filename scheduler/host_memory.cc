#include "scheduler/host_memory.h"

#include <algorithm>

namespace opwelld {

void HostMemory::AddRecords(const Job& job, int64_t plan_bytes) {
  // The item's cost, its status and its warnings, with room for a message.
  constexpr int64_t kItemBytes = 256;
  // A step also has a pointer to its host stage's result.
  kept_ += plan_bytes + kItemBytes + job.steps.back().end * int64_t{sizeof(Operand)} +
           std::ssize(job.steps) * int64_t{sizeof(ItemStep) + sizeof(void*)};
}

void HostMemory::AddRun(const Job& job, int item, const ItemCost& cost) {
  kept_ += cost.staged_bytes;
  largest_host_scratch_ = std::max(largest_host_scratch_, cost.host_scratch_bytes);
  int64_t item_buffers = 0;
  for (int step = 0; step < std::ssize(job.steps); ++step) {
    const CpuBuffers& buffers = job.plan(item, step).cpu_buffers;
    largest_cpu_buffer_ = std::max(largest_cpu_buffer_, buffers.bytes);
    item_buffers = std::max(item_buffers, buffers.bytes * std::min(buffers.threads, cpu_threads_));
  }
  all_cpu_buffers_ += item_buffers;
}

int64_t HostMemory::peak_bytes() const {
  // The daemon's own records for a job, so that even an empty one is charged.
  constexpr int64_t kJobBytes = 4 * kKiB;
  // The host stages end before the kernels start, and a thread works on one item at a time.
  const int64_t cpu_buffers = std::min(all_cpu_buffers_, cpu_threads_ * largest_cpu_buffer_);
  return kJobBytes + kept_ + std::max(largest_host_scratch_, cpu_buffers);
}

int64_t HostMemory::BytesOfPlan(const Plan& plan, int64_t parameter_values) {
  constexpr int64_t kAttachedBytes = 128;
  return int64_t{sizeof(Plan)} + kAttachedBytes + 2 * plan.params.bytes() +
         parameter_values * int64_t{sizeof(double)};
}

}  // namespace opwelld
