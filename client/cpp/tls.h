#pragma once

#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "opwell/client.h"

namespace opwell::internal {

// The contents of a client's Credentials.
struct Tls {
  std::string authority, certificate, key, token, server_name;
};

// Nothing for a Unix socket, or if there are no credentials.
absl::StatusOr<std::optional<Tls>> LoadTls(const std::string& address, const Credentials& given);

}  // namespace opwell::internal
