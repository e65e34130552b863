// Pinned memory for the tensors of large messages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "kernels/core/device.h"

namespace opwelld {

// A device copies from and to this memory directly, while a tensor in a message's own string is
// copied once more on the host. The pool grows when it is needed, and never shrinks. Thread-safe.
class TensorPool {
 public:
  // For this value of --message-memory.
  static int64_t LimitFor(int64_t message_memory_bytes);

  TensorPool(Device& pinner, int64_t limit_bytes) : pinner_(pinner), limit_bytes_(limit_bytes) {}

  // The memory is uninitialized, and may outlive the pool. It is null if the pool is full, or if
  // `bytes` is too small to gain from it or too large for it.
  std::shared_ptr<std::byte> Allocate(int64_t bytes);

 private:
  struct Chunk;

  Device& pinner_;
  std::mutex mutex_;
  int64_t limit_bytes_;
  std::vector<std::shared_ptr<Chunk>> chunks_;
  std::vector<PinnedRange> pins_;
};

// The data of a message's first tensors, which the message itself then lacks.
struct PooledData {
  // Each tensor starts at a multiple of this, which suits every dtype.
  static constexpr int64_t kAlignment = 16;

  std::shared_ptr<std::byte> block;
  std::vector<std::span<std::byte>> tensors;
};

// For one Run call.
struct PooledTensors {
  // Without a pool, the outputs are in the response.
  TensorPool* pool = nullptr;
  PooledData inputs, outputs;
};

}  // namespace opwelld
