// Host-side conveniences for TensorSpec.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <ostream>
#include <span>

#include "common/shape.h"
#include "common/status.h"
#include "kernels/core/launch.h"

namespace opwelld {

using opwell::BytesText;
using opwell::DivideRoundingUp;
using opwell::Invalid;
using opwell::kGiB;
using opwell::kKiB;
using opwell::kMiB;
using opwell::Listed;
using opwell::Quoted;
using opwell::RoundUp;
using opwell::ShapeText;
using opwell::Text;
using opwell::UnlessOutOfMemory;
using opwell::Within;

// `shape` has at most kMaxRank sizes.
inline TensorSpec MakeSpec(DType dtype, std::span<const int64_t> shape) {
  TensorSpec spec{dtype, static_cast<int32_t>(shape.size())};
  std::copy(shape.begin(), shape.end(), spec.dims);
  return spec;
}

inline TensorSpec MakeSpec(DType dtype, std::initializer_list<int64_t> shape) {
  return MakeSpec(dtype, std::span(shape.begin(), shape.size()));
}

inline std::span<const int64_t> ShapeOf(const TensorSpec& spec) {
  return {spec.dims, static_cast<size_t>(spec.rank)};
}

inline absl::StatusOr<int64_t> CheckedBytes(const TensorSpec& spec) {
  return opwell::CheckedBytes(spec.dtype, ShapeOf(spec));
}

inline bool operator==(const TensorSpec& a, const TensorSpec& b) {
  return a.dtype == b.dtype && a.rank == b.rank && std::equal(a.dims, a.dims + a.rank, b.dims);
}

inline std::ostream& operator<<(std::ostream& out, const TensorSpec& spec) {
  return out << spec.dtype << ShapeText(ShapeOf(spec));
}

}  // namespace opwelld
