#include "client/cli/load_stats.h"

#include <algorithm>
#include <cmath>

namespace opwell::cli {

void LatencyHistogram::Add(std::chrono::nanoseconds latency) {
  const double octaves = std::log2(std::max(static_cast<double>(latency.count()), 1.0));
  ++buckets_[std::min(static_cast<size_t>(octaves * kBucketsPerOctave), buckets_.size() - 1)];
  ++count_;
}

double LatencyHistogram::QuantileMicroseconds(double fraction) const {
  auto left = static_cast<int64_t>(std::ceil(fraction * static_cast<double>(count_) - 1e-9));
  for (size_t bucket = 0; left > 0 && bucket < buckets_.size(); ++bucket) {
    left -= buckets_[bucket];
    if (left <= 0) return std::exp2((static_cast<double>(bucket) + 0.5) / kBucketsPerOctave) / 1000;
  }
  return 0;
}

void LoadStats::Record(LoadClock::time_point due, LoadClock::time_point answered,
                       const Outcome& outcome) {
  if (!outcome.status.ok()) {
    const std::scoped_lock lock(mutex_);
    Failures& failures = failures_[outcome.status.code()];
    if (failures.count++ == 0) failures.first_message = std::string(outcome.status.message());
    return;
  }
  if (outcome.wrong) ++wrong_;
  if (answered >= begin_ && answered < end_) ++completed_;
  if (due < begin_) return;
  latency_.Add(answered - due);
  queue_time_.Add(outcome.queue_time);
  run_time_.Add(outcome.run_time);
  batch_sizes_ += outcome.batch_size;
}

double LoadStats::CallsPerSecond(LoadClock::time_point now) const {
  const std::chrono::duration<double> elapsed = std::min(now, end_) - begin_;
  return elapsed.count() > 0 ? static_cast<double>(completed_) / elapsed.count() : 0;
}

double LoadStats::MeanBatchSize() const {
  return static_cast<double>(batch_sizes_) /
         static_cast<double>(std::max<int64_t>(latency_.count(), 1));
}

std::map<absl::StatusCode, LoadStats::Failures> LoadStats::failures() const {
  const std::scoped_lock lock(mutex_);
  return failures_;
}

}  // namespace opwell::cli
