#include "server/tensor_pool.h"

#include <sys/mman.h>

#include <optional>
#include <utility>

#include "common/posix.h"
#include "common/range_allocator.h"
#include "server/log.h"

namespace opwelld {
namespace {

constexpr int64_t kChunkBytes = 32 * kMiB;
constexpr int64_t kSmallestBlock = 256 * kKiB;

}  // namespace

struct TensorPool::Chunk {
  explicit Chunk(opwell::Mapping mapped) : memory(std::move(mapped)) {}

  static std::shared_ptr<std::byte> Allocate(const std::shared_ptr<Chunk>& chunk, int64_t bytes) {
    std::unique_lock lock(chunk->mutex);
    const std::optional<int64_t> offset = chunk->ranges.Allocate(bytes);
    lock.unlock();
    if (!offset) return nullptr;
    return {chunk->memory.get() + *offset, [chunk, bytes](const std::byte* block) {
              const std::scoped_lock relock(chunk->mutex);
              chunk->ranges.Free(block - chunk->memory.get(), bytes);
            }};
  }

  const opwell::Mapping memory;
  std::mutex mutex;
  opwell::RangeAllocator ranges{kChunkBytes};
};

int64_t TensorPool::LimitFor(int64_t message_memory_bytes) {
  return message_memory_bytes / 12 / kChunkBytes * kChunkBytes;
}

std::shared_ptr<std::byte> TensorPool::Allocate(int64_t bytes) {
  if (bytes < kSmallestBlock || bytes > kChunkBytes) return nullptr;
  const std::scoped_lock lock(mutex_);
  for (const std::shared_ptr<Chunk>& chunk : chunks_) {
    if (std::shared_ptr<std::byte> block = Chunk::Allocate(chunk, bytes)) return block;
  }
  if ((std::ssize(chunks_) + 1) * kChunkBytes > limit_bytes_) return nullptr;
  absl::StatusOr<opwell::Mapping> memory = opwell::MapPrivate(kChunkBytes);
  if (!memory.ok()) return nullptr;
  // Huge pages are much faster to fill and to pin.
  madvise(memory->get(), kChunkBytes, MADV_HUGEPAGE);
  const auto chunk = std::make_shared<Chunk>(*std::move(memory));
  absl::StatusOr<PinnedRange> pin = pinner_.Pin(chunk->memory.get(), kChunkBytes);
  if (!pin.ok()) {
    LogWarning(pin.status().message(), "; large messages will be slower");
    limit_bytes_ = 0;
    return nullptr;
  }
  chunks_.push_back(chunk);
  pins_.push_back(*std::move(pin));
  return Chunk::Allocate(chunk, bytes);
}

}  // namespace opwelld
