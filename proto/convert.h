// Between wire messages and plain types, for the daemon and the C++ client alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "opwell/daemon_info.h"
#include "opwell/schema.h"

namespace opwell {

namespace v1 {
class AttrValue;
class GetInfoResponse;
class OpSchema;
}  // namespace v1

// The metadata key under which a process names itself.
inline constexpr char kClientIdKey[] = "opwell-client";
// Longer ones are cut short.
inline constexpr size_t kLongestClientId = 64;
// In either direction.
inline constexpr int kMaxMessageBytes = 1 << 30;

void ToProto(const AttrValue& value, v1::AttrValue& message);
void ToProto(const OpSchema& schema, v1::OpSchema& message);
void ToProto(const DaemonInfo& info, v1::GetInfoResponse& message);

// Empty if the message holds no value.
std::optional<AttrValue> FromProto(const v1::AttrValue& message);
OpSchema FromProto(const v1::OpSchema& message);
DaemonInfo FromProto(const v1::GetInfoResponse& message);

}  // namespace opwell
