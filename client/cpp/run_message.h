#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "opwell/tensor.h"
#include "opwell/v1/opwell.pb.h"

namespace opwell::internal {

// A RunRequest whose inline inputs stay where they are. Protobuf would copy them twice.
struct RunMessage {
  // gRPC may hold a chunk after its call has been cancelled, so each one owns its bytes.
  struct Chunk {
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
  };

  v1::RunRequest head;
  // If there are any, `head` has no inputs.
  TensorList inputs;

  // The size on the wire, or slightly more.
  int64_t bytes() const;
  std::vector<Chunk> Serialize() const;
};

}  // namespace opwell::internal
