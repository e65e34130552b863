#pragma once

#include <chrono>
#include <mutex>
#include <optional>

#include <absl/status/status.h>

#include "common/posix.h"

namespace opwelld {

// The reasons for the daemon to stop. Make it before any thread: threads inherit the signal mask.
class StopSignal {
 public:
  StopSignal();

  // From any thread.
  void Fail(const absl::Status& why);

  // OK on SIGTERM, SIGINT or, if it is watched, the end of standard input. Else what Fail was
  // given, or nothing if the time is up first.
  std::optional<absl::Status> Wait(bool watch_stdin, std::chrono::duration<double> longest);

 private:
  opwell::UniqueFd signals_;
  opwell::UniqueFd failed_;
  std::mutex mutex_;
  absl::Status failure_;
};

}  // namespace opwelld
