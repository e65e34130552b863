#include "server/options.h"

#include <algorithm>
#include <map>

#include <CLI/CLI.hpp>

#include "common/address.h"
#include "kernels/cpu/thread_pool.h"

namespace opwelld {
namespace {

constexpr int kUsageError = 2;

void AddSize(CLI::App& app, const std::string& name, int64_t& bytes, int64_t least,
             const std::string& help) {
  app.add_option(name, bytes, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(least, opwell::kMaxTensorBytes).description(""))
      ->type_name("SIZE")
      ->default_str(BytesText(bytes));
}

template <class Number>
void AddCount(CLI::App& app, const std::string& name, Number& count, int least, int most,
              const std::string& help) {
  app.add_option(name, count, help)
      ->check(CLI::Range(least, most).description(""))
      ->type_name("N")
      ->capture_default_str();
}

}  // namespace

std::optional<int> ParseOptions(int argc, char** argv, Options& options) {
  SchedulerOptions& scheduler = options.scheduler;
  options.cpu_threads = UsableCores();
  // They take turns at the sockets, so more of them means colder cores and slower calls.
  options.rpc_threads = std::clamp(UsableCores() / 2, 2, 4);
  std::string log_level = "info";
  const std::map<std::string, LogLevel> log_levels = {{"debug", LogLevel::kDebug},
                                                      {"info", LogLevel::kInfo},
                                                      {"warning", LogLevel::kWarning},
                                                      {"error", LogLevel::kError}};

  CLI::App app("Runs image kernels on this host's GPUs, for callers that need no GPU code.",
               "opwelld");
  app.set_version_flag("--version", OPWELL_VERSION);
  app.add_option("--listen", options.listen,
                 "unix:PATH or HOST:PORT; may repeat. The default is " + opwell::DefaultAddress())
      ->type_name("ADDRESS");
  app.add_flag("--insecure", options.insecure,
               "Allow TCP beyond loopback. Anyone who can reach it can use the daemon");
  app.add_option("--device", options.device, "auto, cpu, cuda[:0,1] or hip[:0,1]")
      ->capture_default_str();
  AddSize(app, "--device-memory", scheduler.device_bytes, kMiB,
          "Taken on each device; also the most that one item may need");
  AddSize(app, "--shared-memory", options.shared_memory_bytes, 0, "For all clients' regions");
  AddSize(app, "--queue-memory", scheduler.queue_bytes, kKiB,
          "Of accepted requests, past which more are refused");
  AddSize(app, "--batch-size", scheduler.batch_bytes, 1, "Input plus output of one batch");
  AddCount(app, "--lanes", scheduler.lanes, 0, 64,
           "Batches in flight on each device; 0 lets the device choose");
  AddCount(app, "--cpu-threads", options.cpu_threads, 1, 1024,
           "For the CPU device, and for ops' host stages");
  AddCount(app, "--rpc-threads", options.rpc_threads, 2, 256, "For reading and planning requests");
  AddCount(app, "--poll-us", options.poll_microseconds, 0, 1000000,
           "Microseconds for which a lane polls the GPU before it sleeps; 0 saves CPU time");
  app.add_option("--log-level", log_level)->check(CLI::IsMember(log_levels))->capture_default_str();
  app.add_flag("--stop-with-stdin", options.stop_with_stdin,
               "Stop when standard input closes, so as to end with the process that started it");
  app.footer("A SIZE is a number of bytes, or has a unit: 512MiB, 4GiB.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  if (options.listen.empty()) options.listen = {opwell::DefaultAddress()};
  options.log_level = log_levels.at(log_level);
  scheduler.host_threads = options.cpu_threads;
  return std::nullopt;
}

}  // namespace opwelld
