#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <optional>
#include <thread>

#include <absl/strings/str_format.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "common/shape.h"
#include "common/status.h"

namespace opwell::cli {
namespace {

// A daemon that has no call for more than this share of the time is not what its callers wait for.
constexpr double kOftenIdle = 0.25;

std::string Gauge(const std::string& name, int64_t used, int64_t limit) {
  constexpr int64_t kWidth = 30;
  const int64_t filled =
      limit > 0 ? std::clamp(DivideRoundingUp(kWidth * used, limit), {}, kWidth) : 0;
  return absl::StrFormat("%-14s [%s%s] %s of %s\n", name, std::string(filled, '#'),
                         std::string(kWidth - filled, '.'), BytesText(used), BytesText(limit));
}

double Share(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

// Says what holds the callers up.
std::string Verdict(const DaemonInfo& before, const DaemonInfo& now, double seconds) {
  const auto added = [&](int64_t DaemonInfo::*count) { return now.*count - before.*count; };
  const double idle =
      std::min(static_cast<double>(added(&DaemonInfo::idle_nanoseconds)) / 1e9 / seconds, 1.0);
  const int64_t on_host = added(&DaemonInfo::host_stage_nanoseconds);
  const int64_t for_lane = std::max<int64_t>(added(&DaemonInfo::queue_nanoseconds) - on_host, 0);
  const int64_t running = added(&DaemonInfo::run_nanoseconds), total = on_host + for_lane + running;
  if (total == 0) return idle > kOftenIdle ? "idle: no calls\n" : "busy: no call has finished\n";

  const char* device = now.devices.empty() || now.devices[0].name == "cpu" ? "CPU" : "GPU";
  std::string limit = Text("the ", device);
  if (idle > kOftenIdle) {
    limit = "the callers, since the daemon is often idle";
  } else if (on_host > std::max(for_lane, running)) {
    limit = "decoding on the host (--cpu-threads)";
  } else if (for_lane > running) {
    limit = Text("the queue, which has more work than the ", device, " can take");
  }
  return absl::StrFormat(
      "calls spend %.0f%% in the queue, %.0f%% in host decoding and %.0f%% on the %s; "
      "idle %.0f%% of the time\nthe limit is %s\n",
      100 * Share(for_lane, total), 100 * Share(on_host, total), 100 * Share(running, total),
      device, 100 * idle, limit);
}

std::string Screen(const DaemonInfo& before, const DaemonInfo& now, double seconds) {
  const auto rate = [&](int64_t DaemonInfo::*count) {
    return static_cast<double>(now.*count - before.*count) / seconds;
  };
  std::string text = absl::StrFormat(
      "%.0f requests/s, %.0f errors/s, %.2f ms in the queue, %d connections\n"
      "%.1f MB/s through shared memory, %.1f MB/s inline\n%s\n%-14s %12s %12s %12s  %s\n",
      rate(&DaemonInfo::requests), rate(&DaemonInfo::errors),
      Share(now.queue_nanoseconds - before.queue_nanoseconds, now.requests - before.requests) / 1e6,
      now.connections, rate(&DaemonInfo::shared_bytes) / 1e6, rate(&DaemonInfo::inline_bytes) / 1e6,
      Verdict(before, now, seconds), "device", "items/s", "batches/s", "mean batch", "model");
  std::string gauges =
      Gauge("queue", now.queue_bytes, now.queue_limit_bytes) +
      Gauge("shared memory", now.shared_memory_bytes, now.shared_memory_limit_bytes);
  for (size_t i = 0; i < now.devices.size(); ++i) {
    const DeviceSummary& device = now.devices[i];
    const int64_t items = device.items - before.devices[i].items;
    const int64_t batches = device.batches - before.devices[i].batches;
    text += absl::StrFormat(
        "%-14s %12.0f %12.0f %12.1f  %s\n", device.name, static_cast<double>(items) / seconds,
        static_cast<double>(batches) / seconds, Share(items, batches), device.model);
    gauges += Gauge(device.name, device.used_memory_bytes, device.memory_bytes);
    if (device.region_limit_bytes == 0) continue;
    gauges += Gauge(device.name + " shared", device.region_bytes, device.region_limit_bytes);
  }
  return text + '\n' + gauges;
}

}  // namespace

absl::Status ShowTop(const Client& client, const TopOptions& options) {
  using Clock = std::chrono::steady_clock;
  const char* const start = isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[2J" : "";
  OPWELL_ASSIGN_OR_RETURN(DaemonInfo before, client.GetInfo());
  Clock::time_point then = Clock::now();
  for (uint32_t shown = 0; options.count == 0 || shown < options.count; ++shown) {
    std::this_thread::sleep_for(Seconds(options.seconds));
    const absl::StatusOr<DaemonInfo> now = client.GetInfo();
    const std::chrono::duration<double> passed = Clock::now() - std::exchange(then, Clock::now());
    if (!now.ok()) {
      std::cout << start << now.status().message() << '\n';
      OPWELL_RETURN_IF_ERROR(FlushOutput());
      continue;
    }
    // A daemon that has restarted counts from zero.
    if (now->requests < before.requests || now->idle_nanoseconds < before.idle_nanoseconds ||
        now->devices.size() != before.devices.size())
      before = *now;
    std::cout << start << "opwelld " << now->version << " at " << client.address() << "\n\n"
              << Screen(before, *now, passed.count()) << '\n';
    OPWELL_RETURN_IF_ERROR(FlushOutput());
    before = *now;
  }
  return absl::OkStatus();
}

}  // namespace opwell::cli
