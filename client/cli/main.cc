#include <chrono>
#include <cstdlib>
#include <exception>
#include <iostream>

#include <CLI/CLI.hpp>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "common/flags.h"
#include "common/process.h"
#include "common/status.h"

namespace opwell::cli {
namespace {

constexpr int kUsageError = 2;
constexpr char kOpHelp[] =
    "Apply the op NAME:KEY=VALUE,... whose keys `opwell ops NAME` lists. Repeat the option to make "
    "a chain. A value may be a list such as [1,2], or an array in a file, @FILE.npy";

struct Common {
  ClientOptions client;
  double timeout_seconds = 0;
  std::optional<double> wait_seconds;
  bool json = false;
};

CLI::Validator Between(double least, double most) {
  return {[=](const std::string& text) {
            const double value = std::strtod(text.c_str(), nullptr);
            return value >= least && value <= most
                       ? ""
                       : Text(text, " is not from ", least, " to ", most);
          },
          ""};
}

CLI::App& AddCommand(CLI::App& app, std::string_view name, const char* help, Common& common) {
  CLI::App& command = *app.add_subcommand(std::string(name), help);
  command.add_option("--address", common.client.address,
                     "Connect to unix:PATH, HOST:PORT or dns:///NAME:PORT. The default is "
                     "OPWELL_ADDRESS, or without it the default socket");
  command.add_option("--timeout", common.timeout_seconds, "Allow each call this many seconds")
      ->check(Between(1e-6, 1e6));
  command
      .add_option(
          "--wait", common.wait_seconds,
          "Retry for this many seconds while the daemon is unreachable or its queue is full")
      ->check(Between(0, 1e6));
  Credentials& credentials = common.client.credentials;
  const auto add_tls = [&](const char* flag, std::string& value, const char* meaning) {
    command.add_option(flag, value, meaning)->group("TLS (any of these options turns it on)");
  };
  add_tls("--ca", credentials.ca_file, "Verify the daemon's certificate with this CA file");
  add_tls("--client-cert", credentials.cert_file, "Present the client certificate in this file");
  add_tls("--client-key", credentials.key_file,
          "Read the client certificate's private key from this file");
  add_tls("--token-file", credentials.token_file,
          "Send the bearer token in this file. OPWELL_TOKEN can hold the token instead");
  add_tls("--server-name", credentials.server_name,
          "Expect this name in the daemon's certificate, instead of the address's host");
  if (name != "run" && name != "top") command.add_flag("--json", common.json, "Report as JSON");
  return command;
}

void AddRunOptions(CLI::App& command, RunOptions& run) {
  command.add_option("input", run.inputs, "Read these files, or the files in these folders")
      ->required();
  command
      .add_option(
          "-o,--output", run.output,
          "Write to this .png, .jpg or .npy file, or to this folder if there are several inputs")
      ->required();
  command
      .add_option("--format", run.format,
                  "Write this format to the output folder. By default JPEG, PNG and .npy files "
                  "keep their format, and other images become PNG")
      ->check(CLI::IsMember({"png", "jpg", "npy"}));
  command.add_option("--op", run.ops, kOpHelp)->required()->allow_extra_args(false);
}

void AddLoadOptions(CLI::App& command, LoadOptions& load) {
  CLI::Option* files = command.add_option(
      "files", load.files, "Send these image files, or folders of them, instead of random pixels");
  command.option_defaults()->always_capture_default();
  command
      .add_option("--op", load.ops,
                  Text(kOpHelp,
                       ". An argument may be random for each item: uniform(LOW,HIGH) or "
                       "chance(PROBABILITY)"))
      ->allow_extra_args(false);
  command.add_option("--shape", load.shapes, "Send items of this shape. A list gives mixed sizes")
      ->delimiter(',')
      ->excludes(files);
  command.add_option("--dtype", load.dtype, "Send random pixels of this dtype")->excludes(files);
  command.add_option("--batch", load.batch, "Send this many items in each call")
      ->check(Between(1, 1 << 20));
  command
      .add_option(
          "--transport", load.transport,
          "shm keeps the inputs in shared memory (zero-copy), copy copies them there for each "
          "call, and inline sends them in the messages. auto uses shm if it is available")
      ->check(CLI::IsMember({"auto", "shm", "copy", "inline"}));
  command
      .add_option("--connections", load.connections,
                  "Spread the calls over at most this many connections")
      ->check(Between(1, 1024));
  CLI::Option* concurrency =
      command
          .add_option(
              "--concurrency", load.concurrency,
              "Run a closed loop with this many callers. A list gives one run for each value")
          ->delimiter(',')
          ->check(Between(1, 4096));
  CLI::Option* rate = command
                          .add_option("--rate", load.rates,
                                      "Run an open loop with this many calls per second. A list "
                                      "gives one run for each value")
                          ->delimiter(',')
                          ->check(Between(1e-3, 1e7))
                          ->default_str("")
                          ->excludes(concurrency);
  command
      .add_option("--arrivals", load.arrivals, "Space an open loop's calls with this distribution")
      ->check(CLI::IsMember({"poisson", "fixed"}))
      ->needs(rate);
  command
      .add_option("--pause", load.pause_seconds,
                  "Make each caller of a closed loop sleep for this many seconds between calls")
      ->check(Between(0, 1e6))
      ->excludes(rate);
  command
      .add_option("--warmup", load.warmup_seconds, "Warm up for this many seconds before each run")
      ->check(Between(0, 1e6));
  command.add_option("--duration", load.seconds, "Measure each run for this many seconds")
      ->check(Between(1e-3, 1e6));
  CLI::Option* check = command.add_flag(
      "--check", load.check,
      "Compare every result with the same request's result when it ran alone and inline");
  command.add_flag("--ping", load.ping, "Send empty calls, to measure the overhead of a call")
      ->excludes(rate, check, files);
}

// Reports the command's failure, or else a failure to write its report.
int ExitStatus(absl::Status status) {
  status.Update(FlushOutput());
  if (!status.ok()) std::cerr << "opwell: " << status.message() << '\n';
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

int Main(int argc, char** argv) {
  Common common;
  RunOptions run;
  LoadOptions load;
  std::string op_name;
  bool liveness = false, record = false;
  TopOptions top;

  CLI::App app("Talks to an Opwell daemon.", "opwell");
  app.set_version_flag("--version", OPWELL_VERSION);
  app.require_subcommand(1);
  CLI::App& run_command = AddCommand(app, "run", "Apply ops to images or .npy files", common);
  AddRunOptions(run_command, run);
  CLI::App& ops_command = AddCommand(app, "ops", "List the ops, or describe one", common);
  ops_command.add_option("name", op_name, "The op to describe");
  const CLI::App& info_command =
      AddCommand(app, "info", "Show the devices and memory in use", common);
  CLI::App& health_command =
      AddCommand(app, "health", "Exit with 0 if the daemon is serving", common);
  health_command.add_flag("--live", liveness,
                          "Check that the daemon is alive, instead of ready for calls");
  CLI::App& top_command = AddCommand(app, "top", "Watch the daemon's load", common);
  top_command.add_option("--interval", top.seconds, "Wait this many seconds between updates")
      ->check(Between(0.01, 3600));
  top_command.add_option("--count", top.count,
                         "Stop after this many updates. By default there is no limit");
  CLI::App& selftest_command =
      AddCommand(app, "selftest", "Check the daemon's device against known answers", common);
  selftest_command.add_flag("--record", record,
                            "Print this daemon's answers in the format of the known answers");
  CLI::App& load_command = AddCommand(app, "load", "Measure throughput and latency", common);
  AddLoadOptions(load_command, load);
  try {
    ParseSubcommand(app, argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus(absl::OkStatus()) : kUsageError;
  }
  if (common.timeout_seconds > 0) common.client.timeout = Seconds(common.timeout_seconds);
  // A load test counts refusals, unless it is asked to wait.
  if (common.wait_seconds || load_command)
    common.client.wait = Seconds(common.wait_seconds.value_or(0));

  const absl::StatusOr<Client> created = Client::Create(common.client);
  return ExitStatus([&]() -> absl::Status {
    if (!created.ok()) return created.status();
    const Client& client = *created;
    const double wait = common.wait_seconds.value_or(0);
    if (health_command) return PrintHealth(client, liveness, wait, common.json);
    if (wait > 0) OPWELL_RETURN_IF_ERROR(AwaitHealth(client, false, wait));
    if (top_command) return ShowTop(client, top);
    if (selftest_command) return RunSelfTest(client, record, common.json);
    if (run_command) return RunOnFiles(client, run);
    if (ops_command) return PrintOps(client, op_name, common.json);
    if (info_command) return PrintInfo(client, common.json);
    return RunLoad(common.client, load, common.json);
  }());
}

}  // namespace
}  // namespace opwell::cli

int main(int argc, char** argv) {
  opwell::cli::ReserveStandardStreams();
  opwell::TuneProcessForGrpc();
  try {
    return opwell::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "opwell: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
