#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "common/posix.h"
#include "server/regions.h"

namespace opwelld {

// Answers RegionRequests on the side sockets, on a thread of its own.
class RegionServer {
 public:
  // Takes over a connection that has asked to be a direct one, and answers that request.
  using MakeDirect = std::function<void(opwell::UniqueFd socket, std::string client)>;

  RegionServer(RegionTable& regions, std::vector<opwell::UniqueFd> listeners, int most_connections,
               MakeDirect make_direct = nullptr);
  ~RegionServer();

 private:
  struct Connection {
    opwell::UniqueFd socket;
    // A connection has at most one region.
    SharedRegion region;
    // The connection is closed if it has not asked for a region by this time.
    std::chrono::steady_clock::time_point expiry;
  };

  void Serve();
  // Returns false if the connection has ended, or has been handed over.
  bool Answer(Connection& connection);

  RegionTable& regions_;
  std::vector<opwell::UniqueFd> listeners_;
  int most_connections_;
  MakeDirect make_direct_;
  opwell::UniqueFd stop_;
  std::jthread thread_;
};

}  // namespace opwelld
