#include "scheduler/host_stage_pool.h"

#include <memory>
#include <utility>

namespace opwelld {
namespace {

absl::Status StageItem(Job& job, int item) {
  for (int index = 0; index < std::ssize(job.steps); ++index) {
    const JobStep& step = job.steps[index];
    if (!step.op->has_host_stage) continue;
    const Operand& input = job.operand(item, step.input);
    std::vector<TensorView> inputs = {{index == 0 ? input.host : nullptr, input.spec}};
    for (int slot = step.first_arg; slot < step.first_output - 1; ++slot) {
      inputs.push_back({job.operand(item, slot).host, job.operand(item, slot).spec});
    }
    Operand& staged = job.operand(item, step.first_output - 1);
    auto& storage = job.staged_storage[item * job.steps.size() + index];
    storage = std::make_unique<std::byte[]>(staged.bytes);
    staged.host = storage.get();
    const absl::Status status =
        job.plan(item, index).host_stage(inputs, {staged.host, staged.spec});
    if (!status.ok()) return Within(status, step.op->schema.name);
  }
  return absl::OkStatus();
}

}  // namespace

HostStagePool::HostStagePool(int threads, Clock clock, std::function<void(Job&)> staged)
    : threads_(threads), clock_(std::move(clock)), staged_(std::move(staged)) {}

HostStagePool::~HostStagePool() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  job_added_.notify_all();
}

void HostStagePool::Add(Job& job) {
  job.staged_storage.resize(job.plans.size());
  const std::scoped_lock lock(mutex_);
  // Most daemons never need these threads.
  while (std::ssize(workers_) < threads_) workers_.emplace_back([this] { Work(); });
  waiting_.push_back({&job, 0, job.item_count});
  job_added_.notify_all();
}

void HostStagePool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    job_added_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const auto staging = waiting_.begin();
    Job& job = *staging->job;
    const int item = staging->next_item++;
    std::list<Staging>& next_list = staging->next_item < job.item_count ? waiting_ : finishing_;
    next_list.splice(next_list.end(), waiting_, staging);

    lock.unlock();
    absl::Status& status = job.item_statuses[item];
    if (status.ok()) status = job.CheckWanted(clock_());
    if (status.ok()) status = UnlessOutOfMemory([&] { return StageItem(job, item); });
    lock.lock();

    if (--staging->items_left > 0) continue;
    finishing_.erase(staging);
    lock.unlock();
    staged_(job);
    lock.lock();
  }
}

}  // namespace opwelld
