// The subcommands of `opwell`. They print their reports to standard output.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "opwell/client.h"

namespace opwell::cli {

inline std::chrono::nanoseconds Seconds(double seconds) {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(
      std::chrono::duration<double>(seconds));
}

struct RunOptions {
  std::vector<std::string> inputs;
  // This is a file if the input is one file, and otherwise a folder.
  std::string output;
  // The format of the files in an output folder. It replaces the inputs' extensions.
  std::string format;
  std::vector<std::string> ops;
};
absl::Status RunOnFiles(const Client& client, const RunOptions& options);

// Describes one op in full, or prints a line for each op if `name` is empty.
absl::Status PrintOps(const Client& client, const std::string& name, bool json);
absl::Status PrintInfo(const Client& client, bool json);
// Both functions retry for `wait_seconds`.
absl::Status AwaitHealth(const Client& client, bool liveness, double wait_seconds);
absl::Status PrintHealth(const Client& client, bool liveness, double wait_seconds, bool json);

struct TopOptions {
  double seconds = 1;
  // Zero means no limit.
  uint32_t count = 0;
};
absl::Status ShowTop(const Client& client, const TopOptions& options);

absl::Status RunSelfTest(const Client& client, bool record, bool json);

struct LoadOptions {
  // Image files, or folders of them. If there are none, the test sends random pixels.
  std::vector<std::string> files;
  std::vector<std::string> ops = {"rotate:angles=0.5,interpolation=bilinear"};
  std::vector<std::string> shapes = {"224x224x3"};
  std::string dtype = "uint8";
  int64_t batch = 1;
  bool ping = false;
  std::string transport = "auto";
  int connections = 4;
  // The test runs a closed loop for each of these values, unless there are rates.
  std::vector<int> concurrency = {1};
  double pause_seconds = 0;
  std::vector<double> rates;
  std::string arrivals = "poisson";
  double warmup_seconds = 1;
  double seconds = 5;
  bool check = false;
};
absl::Status RunLoad(const ClientOptions& client_options, const LoadOptions& options, bool json);

}  // namespace opwell::cli
