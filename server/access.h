// Who may call over TCP.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

namespace grpc {
class ServerCredentials;
}

namespace opwelld {

struct AccessOptions {
  bool insecure = false;
  // Paths. Without a token file, OPWELL_TOKEN is looked at.
  std::string certificate, key, client_authority, token_file;
};

// For every TCP listener. Refuses settings that would leave one beyond loopback open to anyone.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> TcpCredentials(
    const AccessOptions& options, const std::string& address);

}  // namespace opwelld
