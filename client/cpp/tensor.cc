#include "opwell/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "common/shape.h"
#include "common/status.h"

namespace opwell {

absl::StatusOr<Tensor> Tensor::Create(DType dtype, Shape shape) {
  OPWELL_ASSIGN_OR_RETURN(const int64_t bytes, CheckedBytes(dtype, shape));
  const std::shared_ptr<void> memory(std::calloc(std::max<int64_t>(bytes, 1), 1), std::free);
  if (memory == nullptr) return absl::ResourceExhaustedError("cannot allocate " + BytesText(bytes));
  return Wrap(dtype, std::move(shape), memory.get(), memory);
}

absl::StatusOr<Tensor> Tensor::Wrap(DType dtype, Shape shape, const void* data,
                                    std::shared_ptr<const void> owner) {
  Tensor tensor;
  OPWELL_ASSIGN_OR_RETURN(tensor.bytes_, CheckedBytes(dtype, shape));
  if (data == nullptr && tensor.bytes_ > 0) return Invalid("the tensor's data is null");
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.owner_ = std::move(owner);
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Concatenate(std::span<const Tensor> tensors) {
  if (tensors.size() == 1) return tensors.front();
  if (tensors.empty() || tensors.front().shape_.empty())
    return Invalid("there are no items to join");
  const Tensor& first = tensors.front();
  Shape shape = first.shape_;
  shape[0] = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.dtype_ != first.dtype_ || tensor.shape_.size() != shape.size() ||
        !std::equal(shape.begin() + 1, shape.end(), tensor.shape_.begin() + 1)) {
      return Invalid("cannot make one batch of ", first.dtype_, ShapeText(first.shape_), " and ",
                     tensor.dtype_, ShapeText(tensor.shape_));
    }
    shape[0] += tensor.shape_[0];
  }
  OPWELL_ASSIGN_OR_RETURN(Tensor joined, Create(first.dtype_, std::move(shape)));
  std::byte* to = joined.data_;
  for (const Tensor& tensor : tensors) to = std::copy_n(tensor.data_, tensor.bytes_, to);
  return joined;
}

Tensor Tensor::Slice(int64_t begin, int64_t end) const {
  const int64_t item_bytes = shape_[0] > 0 ? bytes_ / shape_[0] : 0;
  Tensor slice = *this;
  slice.shape_[0] = end - begin;
  slice.bytes_ = (end - begin) * item_bytes;
  slice.data_ += begin * item_bytes;
  return slice;
}

absl::StatusOr<Tensor> Tensor::Reshape(Shape shape) const {
  OPWELL_ASSIGN_OR_RETURN(Tensor reshaped, Wrap(dtype_, std::move(shape), data_, owner_));
  if (reshaped.bytes_ == bytes_) return reshaped;
  return Invalid("cannot reshape ", ShapeText(shape_), " to ", ShapeText(reshaped.shape_));
}

}  // namespace opwell
