#pragma once

#include <memory>

#include "server/health.h"

namespace grpc {
class Service;
}

namespace opwelld {

// grpc.health.v1.Health. gRPC's own version starts a thread for every two cores, and those take
// turns at the sockets, adding a hop to most calls.
std::shared_ptr<grpc::Service> MakeHealthService(const Health& health);

}  // namespace opwelld
