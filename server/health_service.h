#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace opwelld {

// grpc.health.v1.Health, for the whole server and for the Opwell service. gRPC's own version starts
// a thread for every two cores, and those take turns at the sockets, adding a hop to most calls.
class HealthService {
 public:
  HealthService();
  ~HealthService();

  grpc::Service& service();
  // For good. Watchers are told, and their calls end.
  void StopServing();

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace opwelld
