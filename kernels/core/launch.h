// The arguments of a kernel launch. These structs are passed to the GPU modules, which another
// compiler may have built, so they must stay plain data.
#pragma once

#include <cstdint>

#include "opwell/dtype.h"

namespace opwelld {

using opwell::DType;

// The highest rank of one item. A batch has one more axis.
inline constexpr int kMaxRank = 7;

// The type and shape of a dense, row-major tensor. Unused dimensions are zero.
struct TensorSpec {
  DType dtype = DType::kUint8;
  int32_t rank = 1;
  int64_t dims[kMaxRank] = {};
};

inline int64_t ElementsOf(const TensorSpec& spec) {
  int64_t elements = 1;
  for (int axis = 0; axis < spec.rank; ++axis) elements *= spec.dims[axis];
  return elements;
}

inline int64_t BytesOf(const TensorSpec& spec) { return ElementsOf(spec) * SizeOf(spec.dtype); }

// `data` is aligned only to its element size. On the CPU it may be shared memory that the caller
// can change, so a kernel must not use a value read back from an output as an index or a loop
// bound.
struct TensorView {
  void* data;
  const TensorSpec* spec;
};

// One image of a launch, with its own tensors, parameters and scratch memory.
struct Item {
  // The step's input, its data arguments in schema order, then the host stage's result.
  const TensorView* inputs;
  const TensorView* outputs;
  int32_t input_count;
  int32_t output_count;
  // Plan::params, in host memory.
  const void* params;
  int64_t params_bytes;
  // Uninitialized device memory, aligned to 256 bytes.
  void* scratch;
  int64_t scratch_bytes;
  // A flag in device memory, initially zero. A kernel with a KernelDef::failure sets it to fail
  // only this item. A kernel with a KernelDef::fallback sets it to have the fallback run the item.
  int32_t* failed;
  // How many items, starting with this one, form a stack: they have the same params and shapes, and
  // each operand, and any scratch, is evenly spaced. Describing an item to a card takes longer than
  // the card takes over a small image, so a kernel may describe a stack as one.
  int32_t stack = 1;
};

// In bytes, modulo 2^64.
inline uint64_t Distance(const void* from, const void* to) {
  return reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from);
}

// Launch::table has this many bytes for each item, plus the item's params rounded up to 16 bytes.
inline constexpr int64_t kTableBytesPerItem = 256;

// Asks a long launch to stop early. The launch's outputs are then undefined, and its stream runs
// nothing more until it has been waited for.
struct Interrupt {
  // Any thread may call this. Once it has returned true, it always does.
  bool (*poll)(void* context) = nullptr;
  void* context = nullptr;

  bool IsRequested() const { return poll != nullptr && poll(context); }
};

// Items that share a kernel and a variant. Their sizes and parameters may all differ.
struct Launch {
  const Item* items;
  int32_t count;
  uint32_t variant;
  // Device memory to which a GPU kernel uploads its per-item descriptors.
  void* table;
  Interrupt interrupt;
};

// One transfer between host and device memory.
struct Copy {
  void* host;
  void* device;
  int64_t bytes;
  bool pinned;
};

}  // namespace opwelld
