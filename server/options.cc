#include "server/options.h"

#include <algorithm>
#include <limits>
#include <map>

#include <CLI/CLI.hpp>
#include <absl/strings/str_split.h>

#include "common/address.h"
#include "common/flags.h"
#include "kernels/cpu/thread_pool.h"

namespace opwelld {
namespace {

constexpr int kUsageError = 2;

void AddSize(CLI::App& app, const std::string& name, int64_t& bytes, int64_t least,
             const std::string& help, int64_t most = opwell::kMaxTensorBytes) {
  app.add_option(name, bytes, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(least, most).description(""))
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

template <class Number>
CLI::Option* AddSeconds(CLI::App& app, const std::string& name, Number& seconds,
                        const std::string& help) {
  return app.add_option(name, seconds, help)
      ->check(CLI::Range(0.0, 1e6).description(""))
      ->type_name("SECONDS");
}

void AddAccess(CLI::App& app, Options& options) {
  app.option_defaults()->group("Access");
  app.add_option("--listen", options.listen,
                 "Listen on unix:PATH or HOST:PORT; this option may be repeated. The default is " +
                     opwell::DefaultAddress())
      ->type_name("ADDRESS");
  app.add_option("--group", options.group,
                 "Let this group use the Unix sockets, as well as their owner")
      ->type_name("NAME");
  AccessOptions& access = options.access;
  const auto add_file = [&](const char* name, std::string& path, const char* help) {
    app.add_option(name, path, help)->type_name("FILE");
  };
  add_file("--tls-cert", access.certificate, "Use this PEM certificate chain for TCP");
  add_file("--tls-key", access.key, "Use this private key for the certificate");
  add_file("--tls-client-ca", access.client_authority,
           "Require a client certificate that this CA signed");
  add_file("--token-file", access.token_file,
           "Require the bearer token in this file. OPWELL_TOKEN can hold the token instead");
  app.add_flag("--insecure", access.insecure,
               "Allow a non-loopback TCP address without a client CA or a token. Anyone who can "
               "reach the address can then use the daemon");
}

void AddLimits(CLI::App& app, Options& options) {
  app.option_defaults()->group("Limits");
  AddSize(app, "--device-memory", options.scheduler.device_bytes, kMiB,
          "Allocate this much memory on each device. No item may need more");
  AddSize(app, "--shared-memory", options.shared_memory_bytes, 0,
          "Limit the shared memory of all clients together");
  AddSize(app, "--shared-device-memory", options.shared_device_memory_bytes, 0,
          "Limit the memory on each GPU that holds results for clients");
  AddSize(app, "--queue-memory", options.scheduler.queue_bytes, kKiB,
          "Limit the memory of admitted requests. The daemon refuses requests beyond it");
  AddSize(app, "--max-message", options.rpc.max_message_bytes, 8 * kMiB,
          "Limit the size of one request message", kGiB);
  AddSize(app, "--message-memory", options.rpc.message_memory_bytes, 24 * kMiB,
          "Limit the memory of arriving requests and of unsent replies, to half of this each. It "
          "must be at least three times --max-message");
  AddSeconds(app, "--transfer-timeout", options.rpc.transfer_timeout_seconds,
             "Give up on a request that takes this long to arrive, and on a caller that takes this "
             "long to read a reply; 0 means no limit")
      ->capture_default_str();
  AddCount(app, "--max-connections", options.rpc.max_connections, 1, 65536,
           "Limit the total number of gRPC connections");
  AddCount(app, "--max-streams", options.rpc.max_streams, 1, 65536,
           "Limit the calls in flight on each connection");
  AddSeconds(app, "--max-connection-age", options.rpc.max_connection_age_seconds,
             "Make clients reconnect after this long, so that they find new daemons in a pool");
}

void AddTuning(CLI::App& app, Options& options) {
  app.option_defaults()->group("Tuning");
  AddSize(app, "--batch-size", options.scheduler.batch_bytes, 1,
          "Limit the input plus output bytes of one batch");
  AddCount(app, "--lanes", options.scheduler.lanes, 0, 64,
           "Run this many batches at once on each device; 0 lets the device choose");
  AddCount(app, "--cpu-threads", options.cpu_threads, 1, 1024,
           "Use this many threads for the CPU device, and for host work such as decoding");
  AddCount(app, "--rpc-threads", options.rpc.threads, 2, 256,
           "Use this many threads to read and plan requests");
  AddCount(app, "--poll-us", options.poll_microseconds, 0, 1000000,
           "Busy-wait this many microseconds for the GPU, and (at most 500) for the next call, "
           "before sleeping. It applies only to a GPU daemon; 0 saves CPU time");
}

}  // namespace

std::optional<int> ParseOptions(int argc, char** argv, Options& options) {
  options.cpu_threads = UsableCores();
  // RPC threads take turns at the sockets, so more of them means colder caches and slower calls.
  options.rpc.threads = std::clamp(UsableCores() / 2, 2, 4);
  std::string log_level = "info", log_format = "text";
  const std::map<std::string, LogLevel> log_levels = {{"debug", LogLevel::kDebug},
                                                      {"info", LogLevel::kInfo},
                                                      {"warning", LogLevel::kWarning},
                                                      {"error", LogLevel::kError}};

  CLI::App app("Runs image kernels on this host's GPUs, for callers that need no GPU code.",
               "opwelld");
  app.set_version_flag("--version", OPWELL_VERSION);
  app.add_option("--device", options.device, "Run on auto, cpu, cuda[:0,1] or hip[:0,1]")
      ->capture_default_str();
  AddAccess(app, options);
  AddLimits(app, options);
  AddTuning(app, options);
  app.option_defaults()->group("Operating");
  app.add_option("--metrics", options.metrics,
                 "Serve Prometheus metrics to anyone who can reach this address")
      ->type_name("IP:PORT");
  app.add_option("--log-level", log_level, "Log messages of this level and above")
      ->check(CLI::IsMember(log_levels))
      ->capture_default_str();
  app.add_option("--log-format", log_format, "Write the log in this format")
      ->check(CLI::IsMember({"text", "json"}))
      ->capture_default_str();
  AddSeconds(app, "--drain-delay", options.drain_delay_seconds,
             "After SIGTERM, report not ready but keep serving for this long")
      ->capture_default_str();
  AddSeconds(app, "--drain-timeout", options.drain_timeout_seconds,
             "After the drain delay, give calls in flight this long to finish")
      ->capture_default_str();
  AddSeconds(app, "--stall-timeout", options.stall_seconds,
             "Fail a batch that runs longer than this, and exit if it makes no progress for this "
             "long. The default is 120 on a GPU. With 0, the default on the CPU, a batch may run "
             "for ten minutes and the daemon never exits");
  app.add_flag("--stop-with-stdin", options.stop_with_stdin,
               "Stop when standard input closes, so that the daemon ends with its parent process");
  AddSeconds(app, "--idle-exit", options.idle_exit_seconds,
             "Stop when no client has been connected for this long; 0, the default, means never");
  app.footer("A SIZE is a number of bytes, or has a unit: 512MiB, 4GiB.");
  opwell::ReadFlagsFromEnvironment(app);

  try {
    app.parse(argc, argv);
    opwell::CheckVariables(app);
    if (const int64_t least = 3 * options.rpc.max_message_bytes;
        options.rpc.message_memory_bytes < least) {
      throw CLI::ValidationError("--message-memory", "it must be at least " + BytesText(least) +
                                                         ", which is three times --max-message");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  // An environment variable cannot be repeated, so it takes a comma-separated list.
  if (!options.listen.empty() &&
      std::ranges::count(app.parse_order(), app.get_option("--listen")) == 0) {
    const std::string list = options.listen[0];
    options.listen = absl::StrSplit(list, ',', absl::SkipEmpty());
  }
  if (options.listen.empty()) options.listen = {opwell::DefaultAddress()};
  if (double& timeout = options.rpc.transfer_timeout_seconds; timeout == 0) {
    timeout = std::numeric_limits<double>::infinity();
  }
  options.log_level = log_levels.at(log_level);
  options.json_logs = log_format == "json";
  options.scheduler.host_threads = options.cpu_threads;
  return std::nullopt;
}

}  // namespace opwelld
