#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace opwelld {

struct Backend;

// The gRPC services: Opwell, health and reflection.
class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Backend& backend,
                                                          const std::vector<std::string>& addresses,
                                                          int threads);
  virtual ~RpcServer() = default;

  // With the real port in place of a 0.
  virtual const std::vector<std::string>& addresses() const = 0;

  // Reports NOT_SERVING, takes no more calls, and cancels those that outlast `grace`. Returns when
  // the backend has none of them left. Call it before destroying the server.
  virtual void Stop(std::chrono::seconds grace) = 0;
};

}  // namespace opwelld
