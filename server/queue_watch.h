// How several threads share the watch over one queue of events.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>

#include "scheduler/clock.h"

namespace opwelld {

enum class QueueEvent { kNone, kClosed, kCallAnswered, kCallPassedOn, kOther };

// Sleeping threads take a queue's events in turn, so each call wakes a few cold cores, which takes
// longer than a GPU does over a small image. While calls come one at a time, the thread that
// answered the last therefore polls for the next, and the others keep away.
class QueueWatch {
 public:
  // Handles one event. Unless told to wait, it may find none.
  using Handle = std::function<QueueEvent(bool wait)>;

  // The longest that the others keep away from a queue that nobody is watching.
  static constexpr std::chrono::microseconds kLease{500};
  // For how long nobody polls after calls have overlapped.
  static constexpr std::chrono::milliseconds kCrowdedTime{20};

  // With a `poll_time` of zero, the threads only ever wait.
  QueueWatch(std::chrono::microseconds poll_time, Clock clock)
      : poll_time_(poll_time), clock_(std::move(clock)) {}

  // For each thread. Returns when the queue is closed.
  void Serve(const Handle& handle);

 private:
  // False if the queue is closed.
  bool PollAlone(const Handle& handle);

  const std::chrono::microseconds poll_time_;
  const Clock clock_;
  // Counts the threads that have begun to poll. All but the last stop.
  std::atomic<uint64_t> turns_ = 0;
  std::atomic<Time> leased_until_, crowded_until_;
};

}  // namespace opwelld
