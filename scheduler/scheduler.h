// Takes planned jobs, and runs them in batches on the lanes of one or more devices.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/core/device.h"
#include "opwell/daemon_info.h"
#include "scheduler/admission.h"
#include "scheduler/arena.h"
#include "scheduler/batcher.h"
#include "scheduler/host_stage_pool.h"
#include "scheduler/job.h"
#include "scheduler/lane.h"
#include "scheduler/planner.h"

namespace opwelld {

struct SchedulerOptions {
  int64_t queue_bytes = 4 * kGiB;
  // The memory to allocate on each device.
  int64_t device_bytes = 2 * kGiB;
  // The bytes that one batch copies to and from the host. It is large enough to fill the bus, and
  // small enough that a large request's copies overlap its kernels and a small request never waits
  // long.
  int64_t batch_bytes = 8 * kMiB;
  // The number of lanes on each device. Zero uses the device's suggestion.
  int lanes = 0;
  int host_threads = 1;
  // If set, batches are timed, and this is called for each batch.
  std::function<void(const std::string& device, int items, const PhaseSeconds&)> on_batch;
};

// While every lane is running a long batch, a spare lane serves the jobs that are not known to be
// long. If its batch turns out to be long too, that is interrupted and waits for a normal lane.
//
// When a batch is interrupted or fails, each of its jobs that is still wanted runs again alone.
//
// Thread-safe.
class Scheduler {
 public:
  // `on_device_lost` is called at most once. Every job fails from then on.
  static absl::StatusOr<std::unique_ptr<Scheduler>> Create(
      const Devices& devices, const SchedulerOptions& options, Clock clock,
      std::function<void(const absl::Status&)> on_device_lost);
  // Fails the jobs that still wait, and finishes those that run.
  ~Scheduler();

  PlanLimits plan_limits() const {
    return {options_.device_bytes, options_.queue_bytes, cpu_kernel_threads_};
  }
  int host_threads() const { return options_.host_threads; }

  // Reserves queue space for the job, before its `output_bytes` are allocated. Submit must follow.
  absl::Status Admit(Job& job, int64_t output_bytes);
  // Never blocks. Calls `done` exactly once, maybe before it returns; the job lives until then.
  void Submit(Job& job, std::function<void()> done);

  // Like Submit, but if the job is small and the scheduler is idle, this thread runs it. Waking
  // another thread takes longer than a GPU needs for a small image.
  void SubmitOrRun(Job& job, std::function<void()> done);

  // Treats a device as lost if a batch has shown no progress on it for longer than `limit`. That
  // batch's jobs stay unfinished, since the device may still write to their memory. From now on,
  // `limit` is also the longest that a batch may run before its job fails.
  void CheckForStall(std::chrono::duration<double> limit);

  // True while long work keeps a new call from being served. The daemon is then not ready.
  bool IsBlocked() const;

  // Fills in the devices, the queue and the idle time.
  void Describe(opwell::DaemonInfo& info) const;

 private:
  Scheduler(const SchedulerOptions& options, int most_lanes, Clock clock,
            std::function<void(const absl::Status&)> on_device_lost);

  using Lock = std::unique_lock<std::mutex>;
  struct DeviceState {
    opwell::DeviceSummary summary;
    std::unique_ptr<Arena> arena;
    std::vector<std::unique_ptr<Lane>> idle_lanes;
  };

  struct Running {
    Time since;
    const DeviceState* device;
    const BatchWatch* watch;
    bool is_large, is_long;
    // Why the scheduler stopped the batch, if it did.
    bool is_overdue = false, yields = false;
  };

  void Accept(Job& job, std::function<void()> done, bool may_run);
  void Enqueue(const Piece& piece, bool may_run);
  // Restarts an item that a kernel declined, with the kernel's fallback.
  void Retry(const Piece& item, std::vector<Job*>& complete);
  AllowedBatches Allowed() const;
  // The number of the device's running batches that have the flag.
  int64_t CountRunning(const DeviceState& device, bool Running::*flag) const;
  // Called, without the lock, by a batch that has run for the long time `age`.
  bool MayContinue(Running& running, Duration age);
  bool HasFreeLane() const;
  bool CanStartBatch() const;
  void Work();
  // There must be work, and an idle lane. Returns unlocked.
  void RunOneBatch(Lock& lock);
  // Each of these functions adds the jobs that it completes to `complete`.
  void Retire(const Piece& piece, const absl::Status& status, std::vector<Job*>& complete);
  void Recover(const Batch& batch, const Running& ran, const absl::Status& error,
               std::vector<Job*>& complete);
  void RetireDropped(std::vector<Job*>& complete);
  void Stop(const absl::Status& why, std::vector<Job*>& complete);

  const SchedulerOptions options_;
  const Clock clock_;
  const std::function<void(const absl::Status&)> on_device_lost_;
  // This does not count the spare lanes.
  int lane_count_ = 0;
  int cpu_kernel_threads_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable work_added_;
  Admission admission_;
  Batcher batcher_;
  // What the batcher has dropped and no thread has retired yet.
  std::vector<Dropped> dropped_;
  std::vector<DeviceState> devices_;
  // Oldest first.
  std::list<Running> running_;
  int64_t admitted_jobs_ = 0;
  // The time without any admitted job, not counting the period that began at `idle_since_`.
  Duration idle_time_{};
  Time idle_since_;
  // The reason that the scheduler accepts no more work, or OK.
  absl::Status stopped_;
  std::chrono::duration<double> longest_batch_ = std::chrono::minutes(10);

  // There is one worker for each lane, and one for the spare lanes.
  std::vector<std::jthread> workers_;
  HostStagePool host_stages_;
};

}  // namespace opwelld
