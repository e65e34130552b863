#pragma once

#include <mutex>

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
  // given.
  absl::Status Wait(bool watch_stdin);

 private:
  opwell::UniqueFd signals_;
  opwell::UniqueFd failed_;
  std::mutex mutex_;
  absl::Status failure_;
};

}  // namespace opwelld
