// The sockets of --listen.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "common/posix.h"

namespace opwelld {

struct Listener {
  opwell::UniqueFd socket;
  bool is_tcp;
  // With the real port in place of a 0.
  std::string address;
};

// The Unix socket paths that this daemon has taken. Their files go when it does.
class SocketClaims {
 public:
  // The sockets, and the folders that are made for them, are for the owner and this group alone.
  explicit SocketClaims(std::optional<gid_t> group) : group_(group) {}
  SocketClaims(const SocketClaims&) = delete;
  SocketClaims& operator=(const SocketClaims&) = delete;
  ~SocketClaims() { RemoveFiles(); }

  // Takes `path` unless something live listens there, and returns its listening side socket.
  absl::StatusOr<opwell::UniqueFd> Claim(const std::string& path);
  // A Unix address must have been claimed. A host's name may stand for several sockets.
  absl::StatusOr<std::vector<Listener>> Listen(const std::string& address) const;

  void RemoveFiles() const;

 private:
  absl::Status MakeFolder(const std::string& folder) const;
  absl::Status Share(const std::string& path, mode_t mode) const;

  std::optional<gid_t> group_;
  std::vector<std::string> files_;
};

// By name or number; none for an empty string.
absl::StatusOr<std::optional<gid_t>> FindGroup(const std::string& group);

// Whether only this host can reach HOST:PORT.
bool IsLoopback(const std::string& address);

// A non-blocking socket, or none. It pauses if the process is out of descriptors, since the
// listener then stays readable.
opwell::UniqueFd AcceptFrom(const opwell::UniqueFd& listener);

}  // namespace opwelld
