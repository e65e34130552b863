// Large copies go to the copy engines. Small ones would reach half the bus rate there, so one
// kernel makes many of them at a time, reading or writing the pinned memory itself.
#include <algorithm>

#include "kernels/gpu/copy.cuh"

namespace opwelld::gpu {
namespace {

constexpr int64_t kCopyEngineBytes = 1 << 20;
constexpr int kThreads = 256;
// Enough loads in flight to fill the bus, and few enough to leave the device to other kernels.
constexpr int kMaxBlocks = 256;

struct Move {
  const char* from;
  char* to;
  uint32_t bytes;
};

constexpr int kFewMoves = 4;
constexpr int kManyMoves = 128;

// Passed by value, so it must fit a kernel's 4 KiB of parameters.
template <int kCount>
struct Moves {
  Move moves[kCount];

  // Given a variable index, nvcc would copy a short list to each thread's stack.
  OPWELL_DEVICE Move At(uint32_t index) const {
    if constexpr (kCount > kFewMoves) return moves[index];
    Move move = moves[0];
#pragma unroll
    for (uint32_t i = 1; i < kFewMoves; ++i) {
      if (index == i) move = moves[i];
    }
    return move;
  }
};

template <int kCount>
__global__ void __launch_bounds__(kThreads) MoveKernel(const Moves<kCount> list) {
  const Move move = list.At(blockIdx.y);
  const uint32_t thread = blockIdx.x * kThreads + threadIdx.x;
  const uint32_t threads = gridDim.x * kThreads;

  const auto from = reinterpret_cast<uintptr_t>(move.from);
  const bool aligned_alike = (from - reinterpret_cast<uintptr_t>(move.to)) % sizeof(uint4) == 0;
  const uint32_t to_boundary = (0 - from) % sizeof(uint4);
  const uint32_t head = aligned_alike && to_boundary < move.bytes ? to_boundary : move.bytes;
  const uint32_t vectors = (move.bytes - head) / sizeof(uint4);
  const uint32_t tail = head + vectors * sizeof(uint4);

  // If a cast is indexed in the same expression, GCC 15's sanitizer checks it without `head`.
  const auto* source = reinterpret_cast<const uint4*>(move.from + head);
  auto* target = reinterpret_cast<uint4*>(move.to + head);
  for (uint32_t i = thread; i < vectors; i += threads) target[i] = source[i];
  for (uint32_t i = thread; i < head; i += threads) move.to[i] = move.from[i];
  for (uint32_t i = tail + thread; i < move.bytes; i += threads) move.to[i] = move.from[i];
}

__global__ void ProbeKernel() {}

template <int kCount>
Error LaunchMoves(GPU(Stream_t) stream, const Move* moves, int count) {
  Moves<kCount> list;
  uint32_t largest = 0;
  for (int i = 0; i < count; ++i) {
    list.moves[i] = moves[i];
    largest = std::max(largest, moves[i].bytes);
  }
  const int wanted = largest / (kThreads * sizeof(uint4)) + 1;
  const dim3 grid(std::min(wanted, kMaxBlocks / count), count);
  StartKernel(MoveKernel<kCount>, grid, kThreads, 0, stream, list);
  return GPU(GetLastError)();
}

}  // namespace

Error EnqueueCopies(GPU(Stream_t) stream, Direction direction, const Copy* copies, int count) {
  const bool up = direction == Direction::kToDevice;
  Move moves[kManyMoves];
  int waiting = 0;
  Error error = kSuccess;
  for (int i = 0; i < count && error == kSuccess; ++i) {
    const Copy& copy = copies[i];
    if (!copy.pinned || copy.bytes >= kCopyEngineBytes) {
      error =
          GPU(MemcpyAsync)(up ? copy.device : copy.host, up ? copy.host : copy.device, copy.bytes,
                           up ? GPU(MemcpyHostToDevice) : GPU(MemcpyDeviceToHost), stream);
    } else {
      void* mapped = nullptr;
      error = GPU(HostGetDevicePointer)(&mapped, copy.host, 0);
      moves[waiting++] = {static_cast<const char*>(up ? mapped : copy.device),
                          static_cast<char*>(up ? copy.device : mapped),
                          static_cast<uint32_t>(copy.bytes)};
    }
    if (error == kSuccess && waiting > 0 && (waiting == kManyMoves || i == count - 1)) {
      error = waiting <= kFewMoves ? LaunchMoves<kFewMoves>(stream, moves, waiting)
                                   : LaunchMoves<kManyMoves>(stream, moves, waiting);
      waiting = 0;
    }
  }
  return error;
}

Error CheckCodeIsLoadable() {
  GPU(FuncAttributes) attributes;
  return GPU(FuncGetAttributes)(&attributes, reinterpret_cast<const void*>(ProbeKernel));
}

}  // namespace opwelld::gpu
