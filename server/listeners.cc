#include "server/listeners.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "common/address.h"
#include "common/status.h"

namespace opwelld {
namespace {

using opwell::Text;

absl::Status RemoveIfStale(const std::string& path, int type) {
  struct stat file {};
  if (lstat(path.c_str(), &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode)) {
    return absl::FailedPreconditionError(Text(path, " exists and is not a socket"));
  }
  if (opwell::ConnectUnix(path, type, std::chrono::seconds(1)).ok()) {
    return absl::FailedPreconditionError(Text("another daemon is listening on ", path));
  }
  return unlink(path.c_str()) == 0 ? absl::OkStatus()
                                   : opwell::SystemError("cannot replace " + path);
}

// The default folder may be in /tmp, where anyone could have made it first.
absl::Status CheckIsOurs(const std::string& folder) {
  struct stat file {};
  if (lstat(folder.c_str(), &file) == 0 && S_ISDIR(file.st_mode) && file.st_uid == getuid() &&
      (file.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      Text(folder, " is not a folder that only this user can write; remove it, or use --listen"));
}

}  // namespace

SocketClaims::~SocketClaims() {
  for (const std::string& file : files_) unlink(file.c_str());
}

absl::StatusOr<opwell::UniqueFd> SocketClaims::Claim(const std::string& path) {
  std::error_code error;
  const std::string folder = std::filesystem::absolute(path, error).parent_path();
  if (!error) std::filesystem::create_directories(folder, error);
  if (error) {
    return absl::FailedPreconditionError(Text("cannot make ", folder, ": ", error.message()));
  }
  if (path == opwell::SocketPathOf(opwell::DefaultAddress())) {
    OPWELL_RETURN_IF_ERROR(CheckIsOurs(folder));
  }

  // Of two daemons that start at once, the second finds the first's side socket live.
  const opwell::UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock) flock(lock.get(), LOCK_EX);
  const std::string side_path = opwell::RegionSocketPath(path);
  OPWELL_RETURN_IF_ERROR(RemoveIfStale(path, SOCK_STREAM));
  OPWELL_RETURN_IF_ERROR(RemoveIfStale(side_path, SOCK_SEQPACKET));
  OPWELL_ASSIGN_OR_RETURN(opwell::UniqueFd side, opwell::ListenUnix(side_path, SOCK_SEQPACKET));
  files_.insert(files_.end(), {path, side_path});
  return side;
}

bool IsLoopback(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr ip{};
  constexpr uint32_t kLoopbackNet = 127;
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ip) == 1 && ntohl(ip.s_addr) >> 24 == kLoopbackNet);
}

}  // namespace opwelld
