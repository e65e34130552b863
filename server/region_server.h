#pragma once

#include <chrono>
#include <thread>
#include <vector>

#include "common/posix.h"
#include "server/regions.h"

namespace opwelld {

// Answers RegionRequests on the side sockets, on a thread of its own.
class RegionServer {
 public:
  RegionServer(RegionTable& regions, std::vector<opwell::UniqueFd> listeners, int most_connections);
  ~RegionServer();

 private:
  struct Connection {
    opwell::UniqueFd socket;
    // One at the most.
    SharedRegion region;
    // It is dropped if it has not asked by then.
    std::chrono::steady_clock::time_point expiry;
  };

  void Serve();
  // False if the connection is over.
  bool Answer(Connection& connection);

  RegionTable& regions_;
  std::vector<opwell::UniqueFd> listeners_;
  int most_connections_;
  opwell::UniqueFd stop_;
  std::jthread thread_;
};

}  // namespace opwelld
