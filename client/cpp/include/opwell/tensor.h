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

  // Zeros on the heap. Client::Allocate gives memory that needs no copy on its way to the daemon.
  static absl::StatusOr<Tensor> Create(DType dtype, Shape shape);
  // Memory that the caller keeps alive, by `owner` or otherwise. The client never writes to it.
  static absl::StatusOr<Tensor> Wrap(DType dtype, Shape shape, const void* data,
                                     std::shared_ptr<const void> owner = nullptr);
  // The items of tensors that agree in dtype and item shape. A single tensor is not copied.
  static absl::StatusOr<Tensor> Concatenate(std::span<const Tensor> tensors);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t bytes() const { return bytes_; }
  std::byte* data() const { return data_; }

  // T must be of the dtype's size.
  template <class T>
  std::span<T> As() const {
    return {reinterpret_cast<T*>(data_), static_cast<size_t>(bytes_) / sizeof(T)};
  }

  // Items [begin, end), which must exist, in the same memory.
  Tensor Slice(int64_t begin, int64_t end) const;
  // The same memory under a shape of the same size.
  absl::StatusOr<Tensor> Reshape(Shape shape) const;

 private:
  DType dtype_ = DType::kUint8;
  Shape shape_ = {0};
  int64_t bytes_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

// Items in order, of any mix of shapes.
using TensorList = std::vector<Tensor>;

}  // namespace opwell
