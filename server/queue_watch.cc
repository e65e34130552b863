#include "server/queue_watch.h"

#include <thread>

namespace opwelld {

void QueueWatch::Serve(const Handle& handle) {
  while (true) {
    const auto lease_left = [this] { return leased_until_.load() - clock_(); };
    for (auto left = lease_left(); left.count() > 0; left = lease_left()) {
      std::this_thread::sleep_for(left);
    }
    const QueueEvent event = handle(/*wait=*/true);
    if (event == QueueEvent::kClosed) return;
    if (event == QueueEvent::kCallRefused && poll_time_.count() == 0 && !EmptyAndRest(handle))
      return;
    if (event == QueueEvent::kCallAnswered && IsWorthPolling() && !PollAlone(handle)) return;
  }
}

bool QueueWatch::IsWorthPolling() {
  if (poll_time_.count() == 0) return false;
  const Time now = clock_();
  const bool is_close = now - last_answer_.exchange(now) <= poll_time_;
  return now >= crowded_until_.load() && (is_close || !last_poll_was_idle_);
}

bool QueueWatch::EmptyAndRest(const Handle& handle) {
  QueueEvent event = QueueEvent::kOther;
  while (event != QueueEvent::kNone && event != QueueEvent::kClosed) event = handle(/*wait=*/false);
  leased_until_ = clock_() + kRestTime;
  return event != QueueEvent::kClosed;
}

bool QueueWatch::PollAlone(const Handle& handle) {
  const uint64_t turn = ++turns_;
  QueueEvent event = QueueEvent::kNone;
  bool was_empty = false;
  last_poll_was_idle_ = true;
  for (Time now = clock_(), stop = now + poll_time_; now < stop && turns_ == turn;) {
    leased_until_ = now + kLease;
    event = handle(/*wait=*/false);
    now = clock_();
    if (event == QueueEvent::kCallAnswered) last_poll_was_idle_ = false;
    if (event == QueueEvent::kNone) {
      was_empty = true;
    } else if (event == QueueEvent::kCallAnswered && was_empty) {
      was_empty = false;
      stop = now + poll_time_;
    } else if (event != QueueEvent::kOther) {
      crowded_until_ = now + kCrowdedTime;
      break;
    }
  }
  if (turns_ == turn) leased_until_ = Time();
  return event != QueueEvent::kClosed;
}

}  // namespace opwelld
