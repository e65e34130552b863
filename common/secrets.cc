#include "common/secrets.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "common/posix.h"
#include "common/status.h"

namespace opwell {

absl::StatusOr<std::string> ReadSecret(const std::string& path) {
  if (path.empty()) return "";
  absl::StatusOr<std::string> bytes = ReadFile(path);
  if (bytes.ok() && bytes->empty()) return Invalid(path, " is empty");
  return bytes.ok() ? bytes : Within(bytes.status(), path);
}

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  OPWELL_ASSIGN_OR_RETURN(std::string token, ReadSecret(path));
  if (path.empty()) token = Environment("OPWELL_TOKEN");
  absl::StripAsciiWhitespace(&token);
  if (std::ranges::all_of(token, absl::ascii_isgraph) && (path.empty() || !token.empty()))
    return token;
  return Invalid("the token must be one word of printable ASCII");
}

}  // namespace opwell
