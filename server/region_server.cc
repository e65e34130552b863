#include "server/region_server.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <chrono>
#include <utility>

#include "opwell/v1/opwell.pb.h"
#include "proto/convert.h"
#include "server/listeners.h"
#include "server/log.h"

namespace opwelld {
namespace {

constexpr std::chrono::seconds kTimeToAsk{5};

}  // namespace

RegionServer::RegionServer(RegionTable& regions, std::vector<opwell::UniqueFd> listeners,
                           int most_connections, MakeDirect make_direct)
    : regions_(regions),
      listeners_(std::move(listeners)),
      most_connections_(most_connections),
      make_direct_(std::move(make_direct)),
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
    if (poll(polled.data(), polled.size(), std::chrono::milliseconds(kTimeToAsk).count()) < 0)
      continue;
    const auto now = std::chrono::steady_clock::now();
    if (polled.back().revents != 0) return;

    // The oldest connection goes first, so that a client that releases one region to ask for
    // another finds room.
    auto event = polled.begin();
    for (Connection& connection : connections) {
      const bool silent = (event++)->revents == 0;
      if (silent ? !connection.region && now > connection.expiry : !Answer(connection))
        connection = {};
    }
    std::erase_if(connections, [](const Connection& connection) { return !connection.socket; });

    for (const opwell::UniqueFd& listener : listeners_) {
      if ((event++)->revents == 0) continue;
      opwell::UniqueFd socket = AcceptFrom(listener);
      if (socket && std::ssize(connections) < most_connections_) {
        connections.push_back({std::move(socket), nullptr, now + kTimeToAsk});
      }
    }
  }
}

bool RegionServer::Answer(Connection& connection) {
  const absl::StatusOr<opwell::Packet> packet = opwell::ReceivePacket(connection.socket);
  if (!packet.ok() || connection.region != nullptr) return false;

  opwell::v1::RegionRequest request;
  const bool parsed = request.ParseFromString(packet->bytes);
  const std::string client = request.client().substr(0, opwell::kLongestClientId);
  if (parsed && request.direct() && make_direct_) {
    make_direct_(std::move(connection.socket), client);
    return false;
  }
  absl::StatusOr<RegionTable::Created> created =
      parsed
          ? regions_.Create(client, request.size(), request.preferred_size(), request.device_uuid())
          : Invalid("the packet is not a RegionRequest");
  opwell::v1::RegionResponse response;
  opwell::UniqueFd file;
  if (created.ok()) {
    connection.region = std::move(created->region);
    file = std::move(created->file);
    response.set_region(connection.region->handle);
    response.set_size(connection.region->size);
    response.set_device_uuid(request.device_uuid());
    LogDebug("granted a region of ", BytesText(connection.region->size));
  } else {
    response.set_refusal(std::string(created.status().message()));
    response.set_full(absl::IsResourceExhausted(created.status()));
    LogDebug("refused a region: ", response.refusal());
  }
  return SendPacket(connection.socket, {response.SerializeAsString(), std::move(file)}).ok() &&
         created.ok();
}

}  // namespace opwelld
