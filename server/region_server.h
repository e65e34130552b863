#pragma once

#include <thread>
#include <vector>

#include "common/posix.h"
#include "server/regions.h"

namespace opwelld {

// Answers RegionRequests on the side sockets, on a thread of its own.
class RegionServer {
 public:
  RegionServer(RegionTable& regions, std::vector<opwell::UniqueFd> listeners);
  ~RegionServer();

 private:
  struct Connection {
    opwell::UniqueFd socket;
    // One at the most.
    SharedRegion region;
  };

  void Serve();
  // False if the connection is over.
  bool Answer(Connection& connection);

  RegionTable& regions_;
  std::vector<opwell::UniqueFd> listeners_;
  opwell::UniqueFd stop_;
  std::jthread thread_;
};

}  // namespace opwelld
