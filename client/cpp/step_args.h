// Parameters for the typed steps.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "opwell/tensor.h"

namespace opwell::steps {

template <class Value>
TensorList Owning(DType dtype, const Shape& shape, std::vector<Value> values) {
  const auto owner = std::make_shared<std::vector<Value>>(std::move(values));
  return {*Tensor::Wrap(dtype, shape, owner->data(), owner)};
}

// A parameter whose items are floats, or structs of them.
template <class Value>
TensorList Floats(std::vector<Value> items) {
  Shape shape = {std::ssize(items)};
  if constexpr (!std::is_same_v<Value, float>) {
    shape.push_back(sizeof(Value) / SizeOf(DType::kFloat32));
  }
  return Owning(DType::kFloat32, shape, std::move(items));
}

// One list that all items share.
inline TensorList Shared(std::vector<double> values) {
  const Shape shape = {1, std::ssize(values)};
  return Owning(DType::kFloat64, shape, std::move(values));
}

}  // namespace opwell::steps
