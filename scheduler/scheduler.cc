#include "scheduler/scheduler.h"

#include <algorithm>
#include <utility>

namespace opwelld {
namespace {

// Bounds the time that a batch of tiny items takes on the host.
constexpr int kMaxBatchItems = 4096;
constexpr int64_t kSmallJobBytes = 2 * kMiB;
constexpr int64_t kSmallJobWork = 1 << 28;

int LanesOf(const Device& device, const SchedulerOptions& options) {
  return options.lanes > 0 ? options.lanes : device.info().lanes;
}

void Finish(std::vector<Job*>& complete) {
  // The callback may destroy the job that holds it.
  for (Job* job : complete) std::exchange(job->progress.done, nullptr)();
  complete.clear();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Create(
    const Devices& devices, const SchedulerOptions& options, Clock clock,
    std::function<void(const absl::Status&)> on_device_lost) {
  if (devices.empty()) return Invalid("the scheduler needs a device");
  int most_lanes = 1;
  for (const auto& device : devices) most_lanes = std::max(most_lanes, LanesOf(*device, options));
  std::unique_ptr<Scheduler> scheduler(
      new Scheduler(options, most_lanes, std::move(clock), std::move(on_device_lost)));

  for (const auto& device : devices) {
    const int64_t bytes = RoundUp(options.device_bytes, opwell::RangeAllocator::kAlignment);
    OPWELL_ASSIGN_OR_RETURN(DeviceMemory memory, device->Allocate(bytes));
    const DeviceInfo& info = device->info();
    DeviceState& state = scheduler->devices_.emplace_back();
    state.summary = {info.name, info.model, LanesOf(*device, options), bytes};
    state.summary.uuid = info.uuid;
    state.arena = std::make_unique<Arena>(std::move(memory), bytes);
    // The last one is the spare.
    for (int i = 0; i <= state.summary.lanes; ++i) {
      OPWELL_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, device->CreateStream());
      state.idle_lanes.push_back(std::make_unique<Lane>(info, *state.arena, std::move(stream)));
    }
    scheduler->lane_count_ += state.summary.lanes;
    // Each lane's thread works beside the pool's, which are one fewer than `host_threads`.
    if (info.shares_host_memory) {
      scheduler->cpu_kernel_threads_ += options.host_threads + state.summary.lanes;
    }
  }
  for (int i = 0; i <= scheduler->lane_count_; ++i) {
    scheduler->workers_.emplace_back([self = scheduler.get()] { self->Work(); });
  }
  return scheduler;
}

Scheduler::Scheduler(const SchedulerOptions& options, int most_lanes, Clock clock,
                     std::function<void(const absl::Status&)> on_device_lost)
    : options_(options),
      clock_(std::move(clock)),
      on_device_lost_(std::move(on_device_lost)),
      admission_(options.queue_bytes),
      batcher_({options.batch_bytes, options.device_bytes / most_lanes, kMaxBatchItems}),
      idle_since_(clock_()),
      host_stages_(options.host_threads, admission_, clock_) {}

Scheduler::~Scheduler() {
  std::vector<Job*> complete;
  Lock lock(mutex_);
  Stop(absl::UnavailableError("the daemon is shutting down"), complete);
  lock.unlock();
  Finish(complete);
}

absl::Status Scheduler::Admit(Job& job, int64_t output_bytes) {
  int64_t bytes = job.held_bytes + output_bytes;
  for (int item = 0; item < job.item_count; ++item) bytes += job.costs[item].queued_bytes;
  // The planner has kept held_bytes under this. The rest is memory that the scheduler does not
  // allocate, and is charged only to measure the work, so it never makes a job too large to run.
  bytes = std::min(bytes, Admission::LargestCharge(options_.queue_bytes));
  const std::scoped_lock lock(mutex_);
  OPWELL_RETURN_IF_ERROR(stopped_);
  OPWELL_RETURN_IF_ERROR(admission_.Admit(job.client, bytes));
  job.progress.admitted_bytes = bytes;
  if (admitted_jobs_++ == 0) idle_time_ += clock_() - idle_since_;
  return absl::OkStatus();
}

void Scheduler::Submit(Job& job, std::function<void()> done) {
  Accept(job, std::move(done), /*may_run=*/false);
}

void Scheduler::SubmitOrRun(Job& job, std::function<void()> done) {
  int64_t device_bytes = 0, work = 0;
  for (const ItemCost& cost : job.costs) {
    device_bytes += cost.device_bytes;
    work += cost.work;
  }
  Accept(job, std::move(done), device_bytes <= kSmallJobBytes && work <= kSmallJobWork);
}

void Scheduler::Accept(Job& job, std::function<void()> done, bool may_run) {
  job.progress.done = std::move(done);
  job.progress.items_left = job.item_count;
  job.progress.submitted = job.progress.staged = job.progress.started = clock_();
  const Piece whole{&job, 0, job.item_count};
  std::vector<int> to_stage;
  for (int item = 0; item < job.item_count; ++item) {
    if (job.NeedsHostStage(item)) to_stage.push_back(item);
    if (job.costs[item].work > kBatchWork) job.progress.is_long = true;
  }
  if (to_stage.empty()) return Enqueue(whole, may_run);
  host_stages_.Add(job, std::move(to_stage), [this, whole] {
    whole.job->progress.staged = whole.job->progress.started = clock_();
    Enqueue(whole, false);
  });
}

void Scheduler::CheckForStall(std::chrono::duration<double> limit) {
  Lock lock(mutex_);
  longest_batch_ = limit;
  const Time now = clock_();
  const auto stalled = std::ranges::find_if(
      running_, [&](const Running& each) { return now - each.watch->last_check() > limit; });
  if (!stopped_.ok() || stalled == running_.end()) return;
  const absl::Status why = absl::UnavailableError(
      Text(stalled->device->summary.name, " is taken for lost: a batch has made no progress for ",
           limit.count(), " s (--stall-timeout)"));
  std::vector<Job*> complete;
  Stop(why, complete);
  lock.unlock();
  on_device_lost_(why);
  Finish(complete);
}

bool Scheduler::IsBlocked() const {
  constexpr std::chrono::seconds kBlockedAfter{5};
  const Time threshold = clock_() - kBlockedAfter;
  if (host_stages_.FullSince().value_or(threshold) < threshold) return true;
  const std::scoped_lock lock(mutex_);
  return !HasFreeLane() && running_.back().since < threshold;
}

void Scheduler::Describe(opwell::DaemonInfo& info) const {
  const std::scoped_lock lock(mutex_);
  for (const DeviceState& device : devices_) {
    info.devices.emplace_back(device.summary).used_memory_bytes = device.arena->used_bytes();
  }
  info.queue_bytes = admission_.admitted_bytes();
  info.queue_limit_bytes = options_.queue_bytes;
  const Duration idle = idle_time_ + (admitted_jobs_ == 0 ? clock_() - idle_since_ : Duration());
  info.idle_nanoseconds = std::chrono::nanoseconds(idle).count();
}

void Scheduler::Enqueue(const Piece& piece, bool may_run) {
  const bool is_bulky = piece.MovedBytes() > options_.batch_bytes;
  Lock lock(mutex_);
  if (!stopped_.ok() || piece.begin == piece.end) {
    std::vector<Job*> complete;
    Retire(piece, stopped_, complete);
    lock.unlock();
    return Finish(complete);
  }
  const bool idle = batcher_.empty() && running_.empty();
  // A caller with device regions takes turns with the daemon on the GPU, and each batch costs one.
  const bool is_large =
      is_bulky && (piece.job->wants_large_batches || piece.job->device != kAnyDevice);
  batcher_.Add(piece, is_large);
  if (may_run && idle) return RunOneBatch(lock);
  lock.unlock();
  is_bulky && !is_large ? work_added_.notify_all() : work_added_.notify_one();
}

void Scheduler::Retry(const Piece& item, std::vector<Job*>& complete) {
  ++item.job->progress.items_left;
  const absl::Status status = !stopped_.ok() ? stopped_ : UnlessOutOfMemory([&] {
    UseFallback(*item.job, item.begin);
    host_stages_.Add(*item.job, {item.begin}, [this, item] { Enqueue(item, false); });
    return absl::OkStatus();
  });
  if (!status.ok()) Retire(item, status, complete);
}

AllowedBatches Scheduler::Allowed() const {
  // Large batches leave one lane of each device free for normal batches.
  const int64_t devices = std::ssize(devices_);
  AllowedBatches allowed{.large = std::ranges::count(running_, true, &Running::is_large) <
                                  std::max(lane_count_ - devices, devices),
                         .long_running = std::ssize(running_) < lane_count_};
  for (const DeviceState& device : devices_) {
    const int lanes = device.summary.lanes;
    const int64_t busy = lanes + 1 - std::ssize(device.idle_lanes);
    allowed.on_device.push_back(
        {.any = busy < lanes || (busy == lanes && CountRunning(device, &Running::is_long) == lanes),
         .large = CountRunning(device, &Running::is_large) < std::max(lanes - 1, 1),
         .long_running = busy < lanes});
  }
  return allowed;
}

int64_t Scheduler::CountRunning(const DeviceState& device, bool Running::*flag) const {
  return std::ranges::count_if(
      running_, [&](const Running& each) { return each.device == &device && each.*flag; });
}

bool Scheduler::HasFreeLane() const {
  const int64_t busy = std::ssize(running_);
  return busy < lane_count_ ||
         (busy == lane_count_ && std::ranges::all_of(running_, &Running::is_long));
}

bool Scheduler::CanStartBatch() const { return HasFreeLane() && batcher_.HasWork(Allowed()); }

bool Scheduler::MayContinue(Running& running, Duration age) {
  const std::scoped_lock lock(mutex_);
  running.is_overdue = age > longest_batch_;
  running.yields = !running.is_long && CountRunning(*running.device, &Running::is_long) >=
                                           running.device->summary.lanes;
  if (running.is_overdue || running.yields) return false;
  running.is_long = true;
  // Abandoned jobs must not keep their memory until a lane is free to find them.
  batcher_.DropUnwanted(clock_(), dropped_);
  if (CanStartBatch() || !dropped_.empty()) work_added_.notify_one();
  return true;
}

void Scheduler::Work() {
  while (true) {
    Lock lock(mutex_);
    work_added_.wait(lock,
                     [this] { return !stopped_.ok() || CanStartBatch() || !dropped_.empty(); });
    if (!stopped_.ok()) return;
    if (CanStartBatch()) {
      RunOneBatch(lock);
      continue;
    }
    std::vector<Job*> complete;
    RetireDropped(complete);
    lock.unlock();
    Finish(complete);
  }
}

void Scheduler::RunOneBatch(Lock& lock) {
  std::vector<Job*> complete;
  const Time now = clock_();
  const Batch batch = batcher_.Next(now, dropped_, Allowed());
  RetireDropped(complete);
  for (const Piece& piece : batch.pieces) {
    Job::Progress& progress = piece.job->progress;
    if (progress.batch_size == 0) progress.started = now;
    progress.batch_size = std::max(progress.batch_size, batch.items);
  }
  const auto idle_lanes = [](const DeviceState& state) { return state.idle_lanes.size(); };
  DeviceState& device = batch.device != kAnyDevice
                            ? devices_[batch.device]
                            : *std::ranges::max_element(devices_, {}, idle_lanes);
  std::unique_ptr<Lane> lane = std::move(device.idle_lanes.back());
  device.idle_lanes.pop_back();
  const auto running =
      running_.insert(running_.end(), {now, &device, nullptr, batch.is_large, batch.is_long});
  BatchWatch watch(batch.pieces, clock_, now,
                   [this, running](Duration age) { return MayContinue(*running, age); });
  running->watch = &watch;
  if (CanStartBatch()) work_added_.notify_one();

  lock.unlock();
  Finish(complete);
  absl::Status status;
  std::vector<Piece> declined;
  if (PhaseSeconds seconds; batch.items > 0) {
    status = lane->Run(batch.pieces, watch, declined, options_.on_batch ? &seconds : nullptr);
    if (options_.on_batch) options_.on_batch(device.summary.name, batch.items, seconds);
  }
  lock.lock();

  device.idle_lanes.push_back(std::move(lane));
  const Running ran = *running;
  running_.erase(running);
  device.summary.batches += batch.items > 0 ? 1 : 0;
  device.summary.items += batch.items;
  if (status.ok()) {
    for (const Piece& item : declined) Retry(item, complete);
    for (const Piece& piece : batch.pieces) Retire(piece, status, complete);
  } else {
    Recover(batch, ran, status, complete);
  }
  const bool lost = absl::IsUnavailable(status) && stopped_.ok();
  if (lost) Stop(status, complete);
  // This may be an RPC thread, which will not return to run another batch.
  if (CanStartBatch()) work_added_.notify_one();
  lock.unlock();
  if (lost) on_device_lost_(status);
  Finish(complete);
}

void Scheduler::Retire(const Piece& piece, const absl::Status& status,
                       std::vector<Job*>& complete) {
  Job::Progress& progress = piece.job->progress;
  progress.status.Update(status);
  progress.items_left -= piece.end - piece.begin;
  if (progress.items_left > 0) return;
  progress.finished = clock_();
  if (--admitted_jobs_ == 0) idle_since_ = progress.finished;
  // The job outlives its charge, for as long as its reply takes to send.
  piece.job->staged_storage.clear();
  admission_.Release(piece.job->client, progress.admitted_bytes);
  complete.push_back(piece.job);
}

void Scheduler::Recover(const Batch& batch, const Running& ran, const absl::Status& error,
                        std::vector<Job*>& complete) {
  const bool is_shared = std::ranges::any_of(
      batch.pieces, [&](const Piece& piece) { return piece.job != batch.pieces.front().job; });
  for (const Piece& piece : batch.pieces) {
    Job::Progress& progress = piece.job->progress;
    absl::Status why = absl::IsUnavailable(error) ? error : stopped_;
    why.Update(piece.job->CheckWanted(clock_()));
    if (!is_shared && ran.is_overdue) {
      why.Update(Invalid("a batch of this request ran for over ", longest_batch_.count(),
                         " s (--stall-timeout); make its items smaller or cheaper"));
    }
    if (!is_shared && !ran.yields) why.Update(error);
    if (!why.ok()) {
      Retire(piece, why, complete);
      continue;
    }
    progress.runs_alone = true;
    // In a shared batch, another job may have been the slow one.
    if (!is_shared) progress.is_long = true;
    batcher_.Add(piece, batch.is_large);
  }
}

void Scheduler::RetireDropped(std::vector<Job*>& complete) {
  for (const Dropped& rest : dropped_) Retire(rest.piece, rest.why, complete);
  dropped_.clear();
}

void Scheduler::Stop(const absl::Status& why, std::vector<Job*>& complete) {
  stopped_.Update(why);
  batcher_.DropAll(why, dropped_);
  RetireDropped(complete);
  work_added_.notify_all();
}

}  // namespace opwelld
