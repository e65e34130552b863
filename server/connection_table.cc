#include "server/connection_table.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include <absl/strings/str_replace.h>
#include <grpcpp/version_info.h>

#include "common/posix.h"
#include "server/log.h"

namespace opwelld {
namespace {

using opwell::Text;

ino_t InodeOf(int socket) {
  struct stat file {};
  return fstat(socket, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

// A socket's name, as PlainPeer gives it.
std::string PeerOf(int socket, bool is_tcp) {
  if (!is_tcp) return Text(socket);
  sockaddr_storage address{};
  auto* name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getpeername(socket, name, &size) != 0 ||
      getnameinfo(name, size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return "";
  }
  std::string_view ip = host.data();
  // gRPC names an IPv4 caller of an IPv6 listener by its IPv4 address.
  constexpr std::string_view kMapped = "::ffff:";
  if (ip.starts_with(kMapped) && ip.find('.') != std::string_view::npos) {
    ip.remove_prefix(kMapped.size());
  }
  return Text(ip, ':', port.data());
}

// gRPC's names are like "fd:7", "ipv4:10.0.0.1:4000" and "ipv6:%5B::1%5D:4000".
std::string PlainPeer(const std::string& peer) {
  return absl::StrReplaceAll(peer.substr(peer.find(':') + 1),
                             {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
}

}  // namespace

void NameUnixPeers() {
#if GRPC_CPP_VERSION_MAJOR > 1 || GRPC_CPP_VERSION_MINOR >= 71
  // With this on, every such peer is just "unix:".
  const char* others = std::getenv("GRPC_EXPERIMENTS");
  const std::string list =
      Text(others != nullptr ? others : "", ",-event_engine_for_all_other_endpoints");
  setenv("GRPC_EXPERIMENTS", list.c_str(), /*overwrite=*/1);
#endif
}

void ConnectionTable::Add(int socket, bool is_tcp) {
  const std::scoped_lock lock(mutex_);
  const bool is_spare = Refresh() >= limit_;
  if (is_spare && std::has_single_bit(++refused_)) {
    LogWarning("refused a connection, except for health probes (", refused_, " so far), because ",
               limit_, " are open (--max-connections)");
  }
  connections_.push_back({socket, InodeOf(socket), PeerOf(socket, is_tcp),
                          std::chrono::steady_clock::now(), is_spare});
  if (!is_spare || ++spares_ <= kMostSpares) return;
  Shut(*std::ranges::find_if(
      connections_, [](const Connection& each) { return each.is_spare && !each.is_shut; }));
}

void ConnectionTable::ExpireSpares() {
  const std::scoped_lock lock(mutex_);
  Refresh();
  const Time now = std::chrono::steady_clock::now();
  for (Connection& connection : connections_) {
    if (connection.is_spare && now - connection.opened > kSpareTime) Shut(connection);
  }
}

absl::Status ConnectionTable::CheckPlace(const std::string& peer) {
  const std::string name = PlainPeer(peer);
  const auto is_spare = [&](const Connection& each) { return each.is_spare && each.peer == name; };
  const std::scoped_lock lock(mutex_);
  if (std::ranges::none_of(connections_, is_spare)) return absl::OkStatus();
  Refresh();
  if (std::ranges::none_of(connections_, is_spare)) return absl::OkStatus();
  return absl::UnavailableError(
      Text("the daemon already has ", limit_, " connections (--max-connections)"));
}

void ConnectionTable::Close(const std::string& peer, Time open_at) {
  const std::string name = PlainPeer(peer);
  const std::scoped_lock lock(mutex_);
  Refresh();
  for (Connection& connection : connections_) {
    if (connection.peer != name || connection.opened > open_at || connection.is_shut) continue;
    LogWarning("closed the connection of ", peer,
               ", which does not read its replies (--transfer-timeout, --message-memory)");
    Shut(connection);
  }
}

int ConnectionTable::Count() {
  const std::scoped_lock lock(mutex_);
  return Refresh();
}

int ConnectionTable::Refresh() {
  std::erase_if(connections_,
                [](const Connection& each) { return InodeOf(each.socket) != each.inode; });
  auto count = static_cast<int>(std::ranges::count(connections_, false, &Connection::is_spare));
  int spares = 0;
  for (Connection& connection : connections_) {
    if (!connection.is_spare) continue;
    connection.is_spare = count >= limit_ || connection.is_shut;
    ++(connection.is_spare ? spares : count);
  }
  spares_ = spares;
  return count;
}

void ConnectionTable::Shut(Connection& connection) {
  connection.is_shut = true;
  // gRPC may close the descriptor at any moment, so the check and the shutdown use a duplicate.
  const opwell::UniqueFd own(fcntl(connection.socket, F_DUPFD_CLOEXEC, 0));
  if (own && InodeOf(own.get()) == connection.inode) shutdown(own.get(), SHUT_RDWR);
}

}  // namespace opwelld
