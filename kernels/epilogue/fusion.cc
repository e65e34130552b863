#include "kernels/epilogue/fusion.h"

#include <cmath>

namespace opwelld {
namespace {

// Whether the normalization only multiplies by the scale.
bool OnlyScales(const EpilogueBuilder& epilogue) {
  const Moments& first = epilogue.moments[0];
  return epilogue.moment_count == 1 && first.mean == 0 && !std::signbit(first.mean) &&
         first.deviation == 1;
}

// Whether one normalization rounds as these two do. That is so for a conversion to float32 before
// a normalization, and for a conversion from float32 after one.
bool CanMergeNormalizations(const EpilogueBuilder& first, const EpilogueBuilder& second) {
  if (first.out_dtype != DType::kFloat32) return false;
  if (OnlyScales(first)) return first.scale == 1 || second.scale == 1;
  return OnlyScales(second) && second.scale == 1;
}

}  // namespace

bool EpilogueBuilder::Append(const EpilogueBuilder& next) {
  if (channels_first || (changes_values() && next.has_color_matrix) ||
      (moment_count > 0 && next.moment_count > 0 && !CanMergeNormalizations(*this, next))) {
    return false;
  }
  if (next.has_color_matrix) {
    has_color_matrix = true;
    matrix = next.matrix;
  }
  if (next.moment_count > 0 && (moment_count == 0 || OnlyScales(*this))) {
    scale = moment_count == 0 ? next.scale : scale * next.scale;
    moments = next.moments;
    moment_count = next.moment_count;
  }
  flips_rows = flips_rows != next.flips_rows;
  flips_columns = flips_columns != next.flips_columns;
  channels_first = next.channels_first;
  out_dtype = next.out_dtype;
  return true;
}

TensorSpec EpilogueBuilder::Output() const {
  return channels_first ? MakeSpec(out_dtype, {channels, height, width})
                        : MakeSpec(out_dtype, {height, width, channels});
}

int64_t EpilogueBuilder::RowBufferBytes() const {
  const int64_t rows =
      1 + (channels_first ? 1 : 0) + (flips_columns ? 1 : 0) + (moment_count > 0 ? 2 : 0);
  return rows * width * channels * int64_t{sizeof(float)};
}

void EpilogueBuilder::WriteTo(ParamBlock& params) const {
  params.Append<Epilogue>(*this);
  if (moments.empty()) return;
  params.AppendBytes(moments.data(), moment_count * int64_t{sizeof(Moments)});
}

std::optional<Plan> FuseEpilogue(const Plan& first, const Plan& second) {
  if (first.fusible == nullptr || second.fusible == nullptr) return std::nullopt;
  const EpilogueBuilder* next = second.fusible->AsEpilogue();
  if (next == nullptr) return std::nullopt;
  return first.fusible->Absorb(first, *next);
}

}  // namespace opwelld
