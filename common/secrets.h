// Secrets come from files or the environment. No error quotes one.
#pragma once

#include <string>

#include <absl/status/statusor.h>

namespace opwell {

// Empty for an empty path.
absl::StatusOr<std::string> ReadSecret(const std::string& path);

// From the file, else from OPWELL_TOKEN; empty if there is neither.
absl::StatusOr<std::string> ReadToken(const std::string& path);

}  // namespace opwell
