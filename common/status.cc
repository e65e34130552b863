#include "common/status.h"

#include <cerrno>
#include <system_error>

#include <absl/strings/escaping.h>

namespace opwell {

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 64;
  const std::string head(text.substr(0, kLongest));
  return Text('"', absl::CHexEscape(head), text.size() > kLongest ? "..." : "", '"');
}

absl::Status SystemError(std::string_view what) {
  const int error = errno;
  const bool exhausted = error == ENOMEM || error == ENOSPC || error == EMFILE || error == ENFILE;
  return {exhausted ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kFailedPrecondition,
          Text(what, ": ", std::generic_category().message(error))};
}

}  // namespace opwell
