// Building and passing on absl::Status.
#pragma once

#include <new>
#include <ostream>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "opwell/dtype.h"

namespace opwell {

inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << NameOf(dtype); }

template <class... Parts>
std::string Text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return std::move(out).str();
}

// The names of `things`, separated by commas.
template <class Things, class NameOfThing>
std::string Listed(const Things& things, NameOfThing name_of) {
  std::string list;
  for (const auto& thing : things) list += Text(list.empty() ? "" : ", ", name_of(thing));
  return list.empty() ? "none" : list;
}

// A caller's string, escaped and shortened so that it is safe in a message or a log.
std::string Quoted(std::string_view text);

template <class... Parts>
[[gnu::cold]] absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(Text(parts...));
}

// The same error, saying where it arose.
template <class... Parts>
[[gnu::cold]] absl::Status Within(const absl::Status& status, const Parts&... where) {
  return {status.code(), Text(where..., ": ", status.message())};
}

// What `work` returns, or RESOURCE_EXHAUSTED if an allocation in it fails.
template <class Work>
auto UnlessOutOfMemory(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("the daemon's host is out of memory");
  }
}

// `what` failed for the reason in errno.
absl::Status SystemError(std::string_view what);

}  // namespace opwell

#define OPWELL_RETURN_IF_ERROR(...)                                        \
  do {                                                                     \
    if (absl::Status opwell_status = (__VA_ARGS__); !opwell_status.ok()) { \
      return opwell_status;                                                \
    }                                                                      \
  } while (false)

#define OPWELL_PASTE_TOKENS(a, b) a##b
#define OPWELL_PASTE(a, b) OPWELL_PASTE_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define OPWELL_ASSIGN_OR_RETURN(target, ...)                                                  \
  auto OPWELL_PASTE(result_, __LINE__) = (__VA_ARGS__);                                       \
  if (!OPWELL_PASTE(result_, __LINE__).ok()) return OPWELL_PASTE(result_, __LINE__).status(); \
  target = *std::move(OPWELL_PASTE(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
