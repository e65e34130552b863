// Makes the addresses of --listen safe to bind.
#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "common/posix.h"

namespace opwelld {

// The Unix socket paths that this daemon has taken. Their files go when it does.
class SocketClaims {
 public:
  SocketClaims() = default;
  SocketClaims(const SocketClaims&) = delete;
  SocketClaims& operator=(const SocketClaims&) = delete;
  ~SocketClaims();

  // Takes `path` unless something live listens there, and returns its listening side socket.
  // Missing folders are made, for the owner alone.
  absl::StatusOr<opwell::UniqueFd> Claim(const std::string& path);

 private:
  std::vector<std::string> files_;
};

// Whether only this host can reach HOST:PORT.
bool IsLoopback(const std::string& address);

}  // namespace opwelld
