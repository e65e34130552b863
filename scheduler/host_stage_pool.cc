#include "scheduler/host_stage_pool.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace opwelld {
namespace {

class StageContext final : public HostContext {
 public:
  StageContext(Job& job, int item, const Clock& clock) : job_(job), item_(item), clock_(clock) {}

  void Warn(std::string message) override {
    // Admission does not count the warnings, so they are kept small.
    constexpr size_t kMostWarnings = 8;
    std::vector<std::string>& warnings = job_.item_warnings[item_];
    if (warnings.size() < kMostWarnings) warnings.push_back(std::move(message));
  }
  absl::Status CheckWanted() const override { return job_.CheckWanted(clock_()); }

 private:
  Job& job_;
  int item_;
  const Clock& clock_;
};

absl::Status StageItem(Job& job, int item, const Clock& clock) {
  StageContext context(job, item, clock);
  for (int index = 0; index < std::ssize(job.steps); ++index) {
    const JobStep& step = job.steps[index];
    if (!job.plan(item, index).host_stage) continue;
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
        job.plan(item, index).host_stage(inputs, {staged.host, staged.spec}, context);
    if (!status.ok()) return Within(status, step.op->schema.name);
  }
  return absl::OkStatus();
}

}  // namespace

HostStagePool::HostStagePool(int threads, Admission& admission, Clock clock)
    : threads_(threads), admission_(admission), clock_(std::move(clock)) {}

HostStagePool::~HostStagePool() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  may_start_.notify_all();
}

void HostStagePool::Add(Job& job, std::vector<int> items, std::function<void()> staged) {
  const std::scoped_lock lock(mutex_);
  if (job.staged_storage.empty()) job.staged_storage.resize(job.item_steps.size());
  // Most daemons never need these threads.
  while (std::ssize(workers_) <= threads_) workers_.emplace_back([this] { Work(); });
  const bool is_lone = items.size() == 1;
  clients_[job.client].waiting.push_back({&job, std::move(items), std::move(staged)});
  is_lone ? may_start_.notify_one() : may_start_.notify_all();
}

std::optional<Time> HostStagePool::FullSince() const {
  const std::scoped_lock lock(mutex_);
  return running_ > threads_ ? std::optional(last_start_) : std::nullopt;
}

std::optional<HostStagePool::Turn> HostStagePool::TakeTurn() {
  absl::InlinedVector<Client*, 64> candidates;
  for (auto& [name, client] : clients_) {
    if (client.waiting.empty() || (running_ >= threads_ && client.running > 0)) continue;
    candidates.push_back(&client);
  }
  while (!candidates.empty()) {
    const auto* next = std::ranges::min_element(candidates, {}, [](const Client* each) {
      return std::pair(each->running, each->last_turn);
    });
    if (std::optional<Turn> turn = TakeTurnOf(**next)) return turn;
    candidates.erase(next);
  }
  return std::nullopt;
}

std::optional<HostStagePool::Turn> HostStagePool::TakeTurnOf(Client& client) {
  for (auto task = client.waiting.begin(); task != client.waiting.end(); ++task) {
    Turn turn{&client, task, task->items[task->started]};
    if (std::exchange(task->job->uses_host_scratch, true)) {
      const int64_t bytes = task->job->costs[turn.item].host_scratch_bytes;
      if (!admission_.TryBorrow(bytes)) continue;
      turn.borrowed_bytes = bytes;
    }
    std::list<Task>& next_list =
        ++task->started < task->items.size() ? client.waiting : client.finishing;
    next_list.splice(next_list.end(), client.waiting, task);
    ++client.running;
    ++running_;
    client.last_turn = ++turns_;
    last_start_ = clock_();
    return turn;
  }
  return std::nullopt;
}

std::function<void()> HostStagePool::EndTurn(const Turn& turn) {
  Client& client = *turn.client;
  Job& job = *turn.task->job;
  if (turn.borrowed_bytes) {
    admission_.Repay(*turn.borrowed_bytes);
  } else {
    job.uses_host_scratch = false;
  }
  --client.running;
  --running_;
  if (++turn.task->finished < turn.task->items.size()) return nullptr;
  std::function<void()> staged = std::move(turn.task->staged);
  client.finishing.erase(turn.task);
  if (client.waiting.empty() && client.finishing.empty()) clients_.erase(job.client);
  return staged;
}

void HostStagePool::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    const std::optional<Turn> turn = TakeTurn();
    if (!turn) {
      // A task that cannot start yet is waiting for a running stage, whose thread then takes it.
      if (stopping_) return;
      may_start_.wait(lock);
      continue;
    }
    // The last stage may have freed memory for several.
    if (running_ < threads_ && !turn->client->waiting.empty()) may_start_.notify_one();
    Job& job = *turn->task->job;

    lock.unlock();
    absl::Status& status = job.item_statuses[turn->item];
    if (status.ok()) status = job.CheckWanted(clock_());
    if (status.ok()) status = UnlessOutOfMemory([&] { return StageItem(job, turn->item, clock_); });
    lock.lock();

    const std::function<void()> staged = EndTurn(*turn);
    if (!staged) continue;
    if (!clients_.empty()) may_start_.notify_one();
    lock.unlock();
    staged();
    lock.lock();
  }
}

}  // namespace opwelld
