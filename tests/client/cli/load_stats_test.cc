#include "client/cli/load_stats.h"

#include "tests/support/status_matchers.h"

namespace opwell::cli {
namespace {

using std::chrono::microseconds;
using std::chrono::seconds;

TEST(LatencyHistogram, QuantilesAreWithinAThirdOfAPercent) {
  LatencyHistogram histogram;
  EXPECT_EQ(histogram.QuantileMicroseconds(0.5), 0);
  for (int i = 1; i <= 1000; ++i) histogram.Add(microseconds(i * i));
  EXPECT_NEAR(histogram.QuantileMicroseconds(0.5) / (500 * 500), 1, 0.003);
  EXPECT_NEAR(histogram.QuantileMicroseconds(0.99) / (990 * 990), 1, 0.003);
  EXPECT_NEAR(histogram.QuantileMicroseconds(0.001), 1, 0.003);
}

TEST(LoadStats, LeavesOutTheWarmUpButNotItsFaults) {
  const auto at = [](int second) { return LoadClock::time_point(seconds(second)); };
  LoadStats stats(at(10), at(20));
  stats.Record(at(1), at(2), {.batch_size = 100, .wrong = true});
  stats.Record(at(3), at(4), {absl::ResourceExhaustedError("full")});
  stats.Record(at(11), at(12), {.batch_size = 2});
  stats.Record(at(19), at(59), {.batch_size = 4});
  EXPECT_DOUBLE_EQ(stats.CallsPerSecond(at(60)), 0.1);
  EXPECT_EQ(stats.latency().count(), 2);
  EXPECT_NEAR(stats.latency().QuantileMicroseconds(1) / 40e6, 1, 0.003);
  EXPECT_EQ(stats.MeanBatchSize(), 3);
  EXPECT_EQ(stats.wrong_results(), 1);
  EXPECT_EQ(stats.failures().at(absl::StatusCode::kResourceExhausted).count, 1);
}

}  // namespace
}  // namespace opwell::cli
