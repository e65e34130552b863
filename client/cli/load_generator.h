#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cli/commands.h"
#include "client/cli/load_stats.h"
#include "opwell/client.h"

namespace opwell::cli {

// Connections, and the requests to send over them.
class LoadGenerator {
 public:
  static absl::StatusOr<LoadGenerator> Create(ClientOptions client_options,
                                              const LoadOptions& options);

  // Each caller sends its next call `pause` after the last is answered. Both kinds of loop run
  // until stats.end(), and then wait for their answers.
  void RunClosedLoop(int callers, LoadClock::duration pause, LoadStats& stats) const;
  // Calls are scheduled at `rate` per second whatever the daemon does, evenly or as a Poisson
  // process.
  void RunOpenLoop(double rate, bool poisson, LoadStats& stats) const;

  double MeanInputBytes() const;
  TransportCounts transport_counts() const;

 private:
  struct Sample {
    Request request;
    // With --check, this is the request's result when it ran alone and inline.
    std::optional<TensorList> expected;
  };
  struct Source {
    Client client;
    std::vector<Sample> samples;
  };

  static Outcome Judge(const Sample& sample, const absl::StatusOr<Response>& response);

  std::vector<Source> sources_;
  bool ping_ = false;
};

}  // namespace opwell::cli
