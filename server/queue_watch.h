// Decides which of several threads wait or busy-wait on one event queue.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>

#include <absl/status/status.h>

#include "scheduler/clock.h"

namespace opwelld {

enum class QueueEvent { kNone, kClosed, kCallAnswered, kCallRefused, kCallPassedOn, kOther };

inline QueueEvent EventForAnswer(const absl::Status& status) {
  return absl::IsResourceExhausted(status) ? QueueEvent::kCallRefused : QueueEvent::kCallAnswered;
}

// Sleeping threads take a queue's events in turn, so each call wakes a few cold cores, which takes
// longer than a GPU needs for a small image. While calls arrive one at a time, the thread that
// answered the last call therefore busy-waits for the next, and the other threads sleep. After a
// busy-wait in which no call came, there is none until two calls come close enough together for one
// to help.
//
// Waking a thread is also most of what a refusal costs. Threads that never busy-wait share their
// cores with the kernels, so after a refusal they empty the queue and sleep while more calls
// gather.
class QueueWatch {
 public:
  // Handles one event. If `wait` is false, it may return without one.
  using Handle = std::function<QueueEvent(bool wait)>;

  // The other threads resume when no thread has polled the queue for this long.
  static constexpr std::chrono::microseconds kLease{500};
  // No thread busy-waits for this long after calls have overlapped.
  static constexpr std::chrono::milliseconds kCrowdedTime{20};

  // The sleep after a refusal.
  static constexpr std::chrono::milliseconds kRestTime{1};

  // With a `poll_time` of zero, the threads always block and never busy-wait.
  QueueWatch(std::chrono::microseconds poll_time, Clock clock)
      : poll_time_(poll_time), clock_(std::move(clock)) {}

  // Each thread calls this. It returns when the queue is closed.
  void Serve(const Handle& handle);

 private:
  // Call this once for each call that a thread has answered after blocking.
  bool IsWorthPolling();
  // These return false if the queue is closed.
  bool PollAlone(const Handle& handle);
  bool EmptyAndRest(const Handle& handle);

  const std::chrono::microseconds poll_time_;
  const Clock clock_;
  // Counts the threads that have begun to busy-wait. Only the latest one continues.
  std::atomic<uint64_t> turns_ = 0;
  std::atomic<Time> leased_until_, crowded_until_, last_answer_;
  std::atomic<bool> last_poll_was_idle_ = false;
};

}  // namespace opwelld
