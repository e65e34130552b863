#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "opwell/dtype.h"

namespace opwell {

using Shape = std::vector<int64_t>;

// A dense, row-major array. Copies share its memory. In a request, axis 0 counts items.
class Tensor {
 public:
  Tensor() = default;

  // Allocates a zeroed tensor on the heap. For zero-copy calls, use Client::Allocate instead.
  static absl::StatusOr<Tensor> Create(DType dtype, Shape shape);
  // Wraps memory that the caller keeps alive, through `owner` or otherwise. The client never writes
  // to that memory. Over TCP, a tensor with an owner is sent zero-copy.
  static absl::StatusOr<Tensor> Wrap(DType dtype, Shape shape, const void* data,
                                     std::shared_ptr<const void> owner = nullptr);
  // Joins tensors that have the same dtype and item shape. A single tensor is not copied.
  static absl::StatusOr<Tensor> Concatenate(std::span<const Tensor> tensors);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t bytes() const { return bytes_; }
  std::byte* data() const { return data_; }
  // Keeps the memory alive. It is null if the tensor was wrapped without one.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  // sizeof(T) must equal the dtype's size.
  template <class T>
  std::span<T> As() const {
    return {reinterpret_cast<T*>(data_), static_cast<size_t>(bytes_) / sizeof(T)};
  }

  // Returns a zero-copy view of items [begin, end), which must exist.
  Tensor Slice(int64_t begin, int64_t end) const;
  // Returns a zero-copy view with another shape, which must have the same number of elements.
  absl::StatusOr<Tensor> Reshape(Shape shape) const;

 private:
  DType dtype_ = DType::kUint8;
  Shape shape_ = {0};
  int64_t bytes_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

// A sequence of items, which may differ in shape.
using TensorList = std::vector<Tensor>;

}  // namespace opwell
