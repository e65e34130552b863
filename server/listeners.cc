#include "server/listeners.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <grp.h>
#include <netdb.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <memory>
#include <system_error>
#include <thread>

#include <absl/strings/numbers.h>

#include "common/address.h"
#include "common/status.h"
#include "server/log.h"

namespace opwelld {
namespace {

using opwell::Text;

constexpr mode_t kSocketMode = S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP;

absl::Status RemoveIfStale(const std::string& path, int type) {
  struct stat file {};
  if (lstat(path.c_str(), &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode)) {
    return absl::FailedPreconditionError(Text(path, " exists and is not a socket"));
  }
  // A socket that is too busy to answer, or that belongs to another user, is not stale either.
  if (opwell::ConnectUnix(path, type, std::chrono::seconds(1)).ok() || errno == EAGAIN ||
      errno == EACCES) {
    return absl::FailedPreconditionError(Text("another daemon is listening on ", path));
  }
  return unlink(path.c_str()) == 0 ? absl::OkStatus()
                                   : opwell::SystemError("cannot replace " + path);
}

absl::StatusOr<std::vector<Listener>> ListenTcp(const std::string& address) {
  const size_t colon = address.rfind(':');
  const std::string written = address.substr(0, colon);
  const std::string host =
      written.starts_with('[') ? written.substr(1, written.size() - 2) : written;
  const addrinfo wanted{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  // With no name, it gives the wildcard of each family, and a host may lack either.
  const bool everywhere = host == "::";
  if (const int error = getaddrinfo(everywhere ? nullptr : host.c_str(),
                                    address.c_str() + colon + 1, &wanted, &found)) {
    return absl::FailedPreconditionError(
        Text("cannot listen on ", address, ": ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::vector<Listener> listeners;
  absl::Status failure;
  in_port_t port = 0;
  for (const addrinfo* at = found; at != nullptr; at = at->ai_next) {
    opwell::UniqueFd server(socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const int on = 1;
    setsockopt(server.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    if (everywhere) setsockopt(server.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
    // The port is at the same place in both families.
    auto* name = reinterpret_cast<sockaddr_in*>(at->ai_addr);
    if (port != 0) name->sin_port = port;
    socklen_t size = at->ai_addrlen;
    if (!server || bind(server.get(), at->ai_addr, size) != 0 ||
        listen(server.get(), SOMAXCONN) != 0 ||
        getsockname(server.get(), at->ai_addr, &size) != 0) {
      const bool taken = errno == EADDRINUSE && listeners.empty();
      failure = opwell::SystemError("cannot listen on " + address);
      if (taken) break;
      continue;
    }
    port = name->sin_port;
    listeners.push_back({std::move(server), true, Text(written, ':', ntohs(port))});
  }
  if (listeners.empty()) return failure;
  return listeners;
}

}  // namespace

void SocketClaims::RemoveFiles() const {
  // A side socket is removed after its listener's, since it keeps another daemon from the path.
  for (auto own = files_.rbegin(); own != files_.rend(); ++own) {
    struct stat made {
    }, found{};
    if (fstat(own->file.get(), &made) == 0 && lstat(own->path.c_str(), &found) == 0 &&
        made.st_dev == found.st_dev && made.st_ino == found.st_ino) {
      unlink(own->path.c_str());
    }
  }
}

void SocketClaims::Remember(const std::string& path) {
  files_.push_back({path, opwell::UniqueFd(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC))});
}

absl::Status SocketClaims::Share(const std::string& path, mode_t mode) const {
  if (!group_ || (chown(path.c_str(), -1, *group_) == 0 && chmod(path.c_str(), mode) == 0)) {
    return absl::OkStatus();
  }
  return opwell::SystemError("cannot set the group of " + path + " to --group");
}

absl::Status SocketClaims::MakeFolder(const std::string& folder) const {
  std::filesystem::path made;
  for (const std::filesystem::path& part : std::filesystem::path(folder)) {
    made /= part;
    if (std::error_code ignored; mkdir(made.c_str(), S_IRWXU) == 0) {
      OPWELL_RETURN_IF_ERROR(Share(made, S_IRWXU | S_IXGRP));
    } else if (const absl::Status why = opwell::SystemError("cannot make " + made.string());
               !std::filesystem::is_directory(made, ignored)) {
      return why;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<opwell::UniqueFd> SocketClaims::Claim(const std::string& path) {
  std::error_code ignored;
  const std::string folder = std::filesystem::absolute(path, ignored).parent_path();
  OPWELL_RETURN_IF_ERROR(MakeFolder(folder));
  OPWELL_RETURN_IF_ERROR(opwell::CheckOwnsDefaultSocket("unix:" + path));

  // If two daemons start at once, the lock makes the second one find the first one's side socket
  // live.
  const opwell::UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock) flock(lock.get(), LOCK_EX);
  const std::string side_path = opwell::RegionSocketPath(path);
  OPWELL_RETURN_IF_ERROR(RemoveIfStale(side_path, SOCK_SEQPACKET));
  OPWELL_RETURN_IF_ERROR(RemoveIfStale(path, SOCK_STREAM));
  OPWELL_ASSIGN_OR_RETURN(opwell::UniqueFd side, opwell::ListenUnix(side_path, SOCK_SEQPACKET));
  Remember(side_path);
  OPWELL_RETURN_IF_ERROR(Share(side_path, kSocketMode));
  return side;
}

absl::StatusOr<std::vector<Listener>> SocketClaims::Listen(const std::string& address) {
  const std::optional<std::string> path = opwell::SocketPathOf(address);
  if (!path) return ListenTcp(address);
  std::vector<Listener> listeners(1);
  OPWELL_ASSIGN_OR_RETURN(listeners[0].socket,
                          opwell::ListenUnix(*path, SOCK_STREAM | SOCK_NONBLOCK));
  Remember(*path);
  OPWELL_RETURN_IF_ERROR(Share(*path, kSocketMode));
  listeners[0].address = address;
  return listeners;
}

absl::StatusOr<std::optional<gid_t>> FindGroup(const std::string& group) {
  if (group.empty()) return std::nullopt;
  if (gid_t number = 0; absl::SimpleAtoi(group, &number)) return number;
  if (const struct group* entry = getgrnam(group.c_str())) return entry->gr_gid;
  return opwell::Invalid("--group is ", opwell::Quoted(group), ", and there is no such group");
}

opwell::UniqueFd AcceptFrom(const opwell::UniqueFd& listener) {
  opwell::UniqueFd socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && errno != EAGAIN && errno != ECONNABORTED) {
    LogWarning(opwell::SystemError("cannot accept a connection").message());
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return socket;
}

bool IsLoopback(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  in_addr ip{};
  constexpr uint32_t kLoopbackNet = 127;
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ip) == 1 && ntohl(ip.s_addr) >> 24 == kLoopbackNet);
}

}  // namespace opwelld
