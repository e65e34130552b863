#include "server/region_server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <chrono>
#include <utility>

#include "opwell/v1/opwell.pb.h"
#include "server/log.h"

namespace opwelld {

RegionServer::RegionServer(RegionTable& regions, std::vector<opwell::UniqueFd> listeners)
    : regions_(regions),
      listeners_(std::move(listeners)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      thread_([this] { Serve(); }) {}

RegionServer::~RegionServer() { eventfd_write(stop_.get(), 1); }

void RegionServer::Serve() {
  std::vector<Connection> connections;
  std::vector<pollfd> polled;
  while (true) {
    polled.clear();
    for (const Connection& connection : connections)
      polled.push_back({connection.socket.get(), POLLIN});
    for (const opwell::UniqueFd& listener : listeners_) polled.push_back({listener.get(), POLLIN});
    polled.push_back({stop_.get(), POLLIN});
    if (poll(polled.data(), polled.size(), -1) < 0) continue;
    if (polled.back().revents != 0) return;

    // Oldest first, so that a client that gives up one region to ask for another finds room.
    auto event = polled.begin();
    for (Connection& connection : connections) {
      if ((event++)->revents != 0 && !Answer(connection)) connection = {};
    }
    std::erase_if(connections, [](const Connection& connection) { return !connection.socket; });

    for (const opwell::UniqueFd& listener : listeners_) {
      if ((event++)->revents == 0) continue;
      opwell::UniqueFd socket(
          accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (socket) {
        connections.push_back({std::move(socket)});
      } else {
        // Probably out of descriptors, in which case the listener stays readable.
        LogWarning(opwell::SystemError("cannot accept a shared memory client").message());
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
      }
    }
  }
}

bool RegionServer::Answer(Connection& connection) {
  const absl::StatusOr<opwell::Packet> packet = opwell::ReceivePacket(connection.socket);
  if (!packet.ok() || connection.region != nullptr) return false;

  opwell::v1::RegionRequest request;
  absl::StatusOr<RegionTable::Created> created =
      request.ParseFromString(packet->bytes)
          ? regions_.Create(request.size(), request.preferred_size())
          : Invalid("the packet is not a RegionRequest");
  opwell::v1::RegionResponse response;
  opwell::UniqueFd file;
  if (created.ok()) {
    connection.region = std::move(created->region);
    file = std::move(created->file);
    response.set_region(connection.region->handle);
    response.set_size(connection.region->size);
    LogDebug("granted a region of ", BytesText(connection.region->size));
  } else {
    response.set_refusal(std::string(created.status().message()));
    LogDebug("refused a region: ", response.refusal());
  }
  return SendPacket(connection.socket, {response.SerializeAsString(), std::move(file)}).ok() &&
         created.ok();
}

}  // namespace opwelld
