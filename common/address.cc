#include "common/address.h"

#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include "common/status.h"

namespace opwell {
namespace {

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::string DefaultAddress() {
  const std::string runtime = Environment("XDG_RUNTIME_DIR");
  return runtime.empty() ? Text("unix:/tmp/opwell-", getuid(), "/opwelld.sock")
                         : Text("unix:", runtime, "/opwell/opwelld.sock");
}

std::string ChooseAddress(const std::string& given) {
  const std::string address = given.empty() ? Environment("OPWELL_ADDRESS") : given;
  return address.empty() ? DefaultAddress() : address;
}

absl::Status CheckAddress(const std::string& address) {
  bool valid = false;
  if (const std::optional<std::string> path = SocketPathOf(address)) {
    valid = !path->empty();
  } else if (const size_t colon = address.rfind(':'); colon != std::string::npos && colon > 0) {
    uint32_t port = 0;
    valid = absl::SimpleAtoi(address.substr(colon + 1), &port) && port <= UINT16_MAX;
  }
  if (valid) return absl::OkStatus();
  return Invalid("address ", Quoted(address), " is not unix:PATH, HOST:PORT or dns:///NAME:PORT");
}

std::optional<std::string> SocketPathOf(const std::string& address) {
  for (const std::string_view scheme : {"unix://", "unix:"}) {
    if (address.starts_with(scheme)) return address.substr(scheme.size());
  }
  return std::nullopt;
}

std::string GrpcTarget(const std::string& address) {
  const std::optional<std::string> path = SocketPathOf(address);
  if (!path) return address;
  return "unix:" + absl::StrReplaceAll(*path, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
}

}  // namespace opwell
