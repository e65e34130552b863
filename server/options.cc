#include "server/options.h"

#include <algorithm>
#include <map>

#include <CLI/CLI.hpp>

#include "common/address.h"
#include "common/flags.h"
#include "common/posix.h"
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
  CLI::Option* listen = app.add_option(
      "--listen", options.listen,
      "unix:PATH or HOST:PORT; may repeat. The default is " + opwell::DefaultAddress());
  listen->type_name("ADDRESS");
  // A variable cannot repeat.
  if (!opwell::Environment("OPWELL_LISTEN").empty()) listen->delimiter(',');
  app.add_option("--group", options.group, "May use the Unix sockets, beside their owner")
      ->type_name("NAME");
  AccessOptions& access = options.access;
  const auto add_file = [&](const char* name, std::string& path, const char* help) {
    app.add_option(name, path, help)->type_name("FILE");
  };
  add_file("--tls-cert", access.certificate, "The certificate chain for TCP, in PEM");
  add_file("--tls-key", access.key, "Its private key");
  add_file("--tls-client-ca", access.client_authority,
           "Callers need a certificate that this signed");
  add_file("--token-file", access.token_file,
           "Callers need this bearer token; or set OPWELL_TOKEN");
  app.add_flag(
      "--insecure", access.insecure,
      "Allow TCP beyond loopback without either. Anyone who can reach it can use the daemon");
}

void AddLimits(CLI::App& app, Options& options) {
  app.option_defaults()->group("Limits");
  AddSize(app, "--device-memory", options.scheduler.device_bytes, kMiB,
          "Taken on each device; also the most that one item may need");
  AddSize(app, "--shared-memory", options.shared_memory_bytes, 0, "For all clients' regions");
  AddSize(app, "--queue-memory", options.scheduler.queue_bytes, kKiB,
          "Of accepted requests, past which more are refused");
  AddSize(app, "--max-message", options.rpc.max_message_bytes, 8 * kMiB, "Of one request", kGiB);
  AddCount(app, "--max-connections", options.rpc.max_connections, 1, 65536, "Of gRPC, in all");
  AddCount(app, "--max-streams", options.rpc.max_streams, 1, 65536,
           "Calls in flight on a connection");
  AddSeconds(app, "--max-connection-age", options.rpc.max_connection_age_seconds,
             "Makes clients connect again, and so find the new members of a pool");
}

void AddTuning(CLI::App& app, Options& options) {
  app.option_defaults()->group("Tuning");
  AddSize(app, "--batch-size", options.scheduler.batch_bytes, 1, "Input plus output of one batch");
  AddCount(app, "--lanes", options.scheduler.lanes, 0, 64,
           "Batches in flight on each device; 0 lets the device choose");
  AddCount(app, "--cpu-threads", options.cpu_threads, 1, 1024,
           "For the CPU device, and for ops' host stages");
  AddCount(app, "--rpc-threads", options.rpc.threads, 2, 256, "For reading and planning requests");
  AddCount(app, "--poll-us", options.poll_microseconds, 0, 1000000,
           "Microseconds for which a GPU daemon polls, for its card or the next call, before it "
           "sleeps; 0 saves CPU time");
}

}  // namespace

std::optional<int> ParseOptions(int argc, char** argv, Options& options) {
  options.cpu_threads = UsableCores();
  // They take turns at the sockets, so more of them means colder cores and slower calls.
  options.rpc.threads = std::clamp(UsableCores() / 2, 2, 4);
  std::string log_level = "info", log_format = "text";
  const std::map<std::string, LogLevel> log_levels = {{"debug", LogLevel::kDebug},
                                                      {"info", LogLevel::kInfo},
                                                      {"warning", LogLevel::kWarning},
                                                      {"error", LogLevel::kError}};

  CLI::App app("Runs image kernels on this host's GPUs, for callers that need no GPU code.",
               "opwelld");
  app.set_version_flag("--version", OPWELL_VERSION);
  app.add_option("--device", options.device, "auto, cpu, cuda[:0,1] or hip[:0,1]")
      ->capture_default_str();
  AddAccess(app, options);
  AddLimits(app, options);
  AddTuning(app, options);
  app.option_defaults()->group("Operating");
  app.add_option("--metrics", options.metrics,
                 "Serves Prometheus metrics, to anyone who can reach it")
      ->type_name("IP:PORT");
  app.add_option("--log-level", log_level)->check(CLI::IsMember(log_levels))->capture_default_str();
  app.add_option("--log-format", log_format)
      ->check(CLI::IsMember({"text", "json"}))
      ->capture_default_str();
  AddSeconds(app, "--drain-delay", options.drain_delay_seconds,
             "After SIGTERM it is unready, yet serves this long")
      ->capture_default_str();
  AddSeconds(app, "--drain-timeout", options.drain_timeout_seconds,
             "Then calls in flight get this long")
      ->capture_default_str();
  AddSeconds(
      app, "--stall-timeout", options.stall_seconds,
      "A batch that runs longer ends the daemon; 0 for none. By default 120 on a GPU, else none");
  app.add_flag("--stop-with-stdin", options.stop_with_stdin,
               "Stop when standard input closes, so as to end with the process that started it");
  app.footer("A SIZE is a number of bytes, or has a unit: 512MiB, 4GiB.");
  opwell::ReadFlagsFromEnvironment(app);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  if (options.listen.empty()) options.listen = {opwell::DefaultAddress()};
  options.log_level = log_levels.at(log_level);
  options.json_logs = log_format == "json";
  options.scheduler.host_threads = options.cpu_threads;
  return std::nullopt;
}

}  // namespace opwelld
