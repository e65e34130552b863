// torchvision's matrices for affine and perspective warps.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include <absl/status/statusor.h>

#include "kernels/core/op.h"
#include "kernels/ops/grid/params.h"

namespace opwelld::grid {

// Horizontal, then vertical.
using Pair = std::array<double, 2>;

struct Geometry {
  Grid grid;
  int64_t out_height, out_width;
  std::optional<Motion> motion;
};

// In degrees and pixels. The centre is relative to the middle of the image.
struct Affine {
  double angle = 0, scale = 1;
  Pair translate = {}, shear = {}, center = {};
  bool expands = false;
};

absl::StatusOr<Geometry> AffineGeometry(const TensorSpec& image, const Affine& affine);

// Moves the corners inwards by `insets` pixels, clockwise from the top left. Returns nullopt if
// three of the corners lie on a line, before or after.
std::optional<Geometry> PerspectiveGeometry(const TensorSpec& image,
                                            const std::array<Pair, 4>& insets);

}  // namespace opwelld::grid
