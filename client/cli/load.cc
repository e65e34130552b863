#include <unistd.h>

#include <chrono>
#include <future>
#include <iostream>

#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/load_generator.h"
#include "client/cli/load_stats.h"
#include "client/cli/output.h"
#include "common/status.h"

namespace opwell::cli {
namespace {

using Json = nlohmann::ordered_json;

// Rewrites one line of the terminal until `running` is done.
void ShowProgress(const std::string& title, const LoadStats& stats,
                  const std::future<void>& running) {
  if (isatty(STDERR_FILENO) == 0) return running.wait();
  constexpr char kClearLine[] = "\r\x1b[K";
  while (running.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) {
    const LoadClock::time_point now = LoadClock::now();
    const std::chrono::duration<double> left = std::max(stats.end() - now, LoadClock::duration());
    std::cerr << kClearLine << title << ": "
              << (now < stats.begin()
                      ? "warming up"
                      : absl::StrFormat(
                            "%.0f calls/s, p50 %.3f ms, %.1f s left", stats.CallsPerSecond(now),
                            stats.latency().QuantileMicroseconds(0.5) / 1000, left.count()));
  }
  std::cerr << kClearLine;
}

class LoadReport {
 public:
  LoadReport(const LoadOptions& options, const LoadGenerator& generator, bool json)
      : options_(options),
        generator_(generator),
        json_(json),
        counted_(generator.transport_counts()) {
    if (json_) return;
    std::cout << absl::StrFormat("%10s %10s %11s %8s %9s %9s %9s %7s %7s\n",
                                 options.rates.empty() ? "callers" : "rate", "calls/s", "items/s",
                                 "GB/s in", "p50 ms", "p99 ms", "p99.9 ms", "batch", "errors");
  }

  // `level` is the run's concurrency or rate.
  void Add(const Json& level, const LoadStats& stats) {
    const double calls = stats.CallsPerSecond(stats.end());
    const double items = options_.ping ? 0 : calls * static_cast<double>(options_.batch);
    const double bytes = calls * generator_.MeanInputBytes();
    const double p50 = stats.latency().QuantileMicroseconds(0.5);
    const double p99 = stats.latency().QuantileMicroseconds(0.99);
    const double p999 = stats.latency().QuantileMicroseconds(0.999);
    const TransportCounts before = std::exchange(counted_, generator_.transport_counts());

    Json errors = Json::object();
    int64_t error_count = 0;
    for (const auto& [code, failures] : stats.failures()) {
      errors[absl::StatusCodeToString(code)] = failures.count;
      error_count += failures.count;
      verdict_.Update(
          absl::Status(code, Text(failures.count, " calls failed: ", failures.first_message)));
    }
    if (stats.wrong_results() > 0) {
      verdict_ = absl::DataLossError(Text(stats.wrong_results(), " results were wrong"));
    }
    runs_.push_back({{options_.rates.empty() ? "concurrency" : "rate", level},
                     {"calls", stats.latency().count()},
                     {"calls_per_second", calls},
                     {"items_per_second", items},
                     {"input_bytes_per_second", bytes},
                     {"latency_us", {{"p50", p50}, {"p99", p99}, {"p99.9", p999}}},
                     {"daemon_p50_us",
                      {{"queue", stats.queue_time().QuantileMicroseconds(0.5)},
                       {"run", stats.run_time().QuantileMicroseconds(0.5)}}},
                     {"mean_batch_size", stats.MeanBatchSize()},
                     {"shared_messages", counted_.shared - before.shared},
                     {"inline_messages", counted_.inline_bytes - before.inline_bytes},
                     {"errors", errors},
                     {"wrong_results", options_.check ? Json(stats.wrong_results()) : Json()}});
    if (json_) return;
    std::cout << absl::StrFormat("%10g %10.1f %11.1f %8.2f %9.3f %9.3f %9.3f %7.1f %7d",
                                 level.get<double>(), calls, items, bytes / 1e9, p50 / 1000,
                                 p99 / 1000, p999 / 1000, stats.MeanBatchSize(), error_count)
              << '\n';
  }

  absl::Status Finish() {
    if (json_) std::cout << Json{{"runs", runs_}}.dump(2) << '\n';
    if (options_.transport != "auto" && counted_.fallbacks > 0) {
      verdict_.Update(absl::ResourceExhaustedError(
          Text(counted_.fallbacks, " messages went inline for want of shared memory")));
    }
    if (options_.check && verdict_.ok() && !json_) std::cout << "Every result was correct.\n";
    return verdict_;
  }

 private:
  const LoadOptions& options_;
  const LoadGenerator& generator_;
  bool json_;
  TransportCounts counted_;
  Json runs_ = Json::array();
  absl::Status verdict_;
};

}  // namespace

absl::Status RunLoad(const ClientOptions& client_options, const LoadOptions& options, bool json) {
  OPWELL_ASSIGN_OR_RETURN(const LoadGenerator generator,
                          LoadGenerator::Create(client_options, options));
  LoadReport report(options, generator, json);
  const auto measure = [&](const Json& level, const std::string& title, auto generate) {
    const LoadClock::time_point begin = LoadClock::now() + Seconds(options.warmup_seconds);
    LoadStats stats(begin, begin + Seconds(options.seconds));
    std::future<void> running = std::async(std::launch::async, [&] { generate(stats); });
    ShowProgress(title, stats, running);
    running.get();
    report.Add(level, stats);
    return FlushOutput();
  };
  for (const double rate : options.rates) {
    OPWELL_RETURN_IF_ERROR(measure(rate, Text(rate, " calls/s offered"), [&](LoadStats& stats) {
      generator.RunOpenLoop(rate, options.arrivals == "poisson", stats);
    }));
  }
  for (const int callers : options.rates.empty() ? options.concurrency : std::vector<int>()) {
    OPWELL_RETURN_IF_ERROR(measure(callers, Text(callers, " callers"), [&](LoadStats& stats) {
      generator.RunClosedLoop(callers, Seconds(options.pause_seconds), stats);
    }));
  }
  return report.Finish();
}

}  // namespace opwell::cli
