#include "server/queue_watch.h"

#include <array>
#include <future>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

namespace opwelld {
namespace {

using namespace std::chrono_literals;

// Serves a script of events, each of which takes `step`: a is a call answered, p one passed on, o
// another event and . none. Returns a w for each that the thread waited for, and a - if it polled.
std::string WaitsFor(std::string_view script, Duration step, std::chrono::microseconds poll_time) {
  Time now = Time() + 1h;
  std::string waits;
  QueueWatch(poll_time, [&] { return now; }).Serve([&](bool wait) {
    if (waits.size() == script.size()) return QueueEvent::kClosed;
    now += step;
    const char event = script[waits.size()];
    waits += wait ? 'w' : '-';
    if (event == '.') return QueueEvent::kNone;
    if (event == 'o') return QueueEvent::kOther;
    return event == 'a' ? QueueEvent::kCallAnswered : QueueEvent::kCallPassedOn;
  });
  return waits;
}

TEST(QueueWatch, PollsForAsLongAsLoneCallsKeepComing) {
  EXPECT_EQ(WaitsFor("oao.ao.a....o", 100us, 400us), "ww----------w");
}

TEST(QueueWatch, PollsAgainAfterAnIdlePollOnlyWhenCallsComeCloseTogether) {
  EXPECT_EQ(WaitsFor("a...aooooaoa...", 100us, 300us), "w---wwwwwwww---");
}

TEST(QueueWatch, KeepsPollingForCallsThatComeInPairs) {
  EXPECT_EQ(WaitsFor("a.a...ooooa.", 100us, 300us), "w-----wwwww-");
}

TEST(QueueWatch, NeverPollsWithoutAPollTime) { EXPECT_EQ(WaitsFor("aoao", 100us, 0us), "wwww"); }

TEST(QueueWatch, StopsPollingForAWhileWhenCallsOverlap) {
  EXPECT_EQ(WaitsFor("aoaaaaa.", QueueWatch::kCrowdedTime / 4, 1s), "w--wwww-");
}

TEST(QueueWatch, StopsPollingWhenACallIsPassedOn) {
  EXPECT_EQ(WaitsFor("pa.pao", 100us, 400us), "ww--ww");
}

TEST(QueueWatch, EmptiesTheQueueAndRestsAfterARefusal) {
  Time now = Time() + 1h;
  const std::array script = {QueueEvent::kCallRefused, QueueEvent::kOther, QueueEvent::kNone,
                             QueueEvent::kClosed};
  std::string waits;
  std::vector<Time> times;
  QueueWatch(0us, [&] { return now += 100us; }).Serve([&](bool wait) {
    waits += wait ? 'w' : '-';
    times.push_back(now);
    return script.at(waits.size() - 1);
  });
  ASSERT_EQ(waits, "w--w");
  EXPECT_GE(times[3] - times[2], QueueWatch::kRestTime);
}

TEST(QueueWatch, OthersKeepAwayUntilThePollingThreadHasBeenGoneForALease) {
  std::atomic<Time> now = Time() + 1h;
  QueueWatch watch(1s, [&] { return now.load(); });
  watch.Serve([&](bool wait) {
    if (wait) return QueueEvent::kCallAnswered;
    const Time gone_since = now;
    Time came_at;
    auto other = std::async(std::launch::async, [&] {
      watch.Serve([&](bool) {
        came_at = now;
        return QueueEvent::kClosed;
      });
    });
    EXPECT_EQ(other.wait_for(20ms), std::future_status::timeout);
    now = gone_since + QueueWatch::kLease;
    other.get();
    EXPECT_EQ(came_at, now.load());
    return QueueEvent::kClosed;
  });
}

}  // namespace
}  // namespace opwelld
