// decode_image's plan, and its host stage.
#pragma once

#include <span>

#include "codecs/picture.h"
#include "kernels/core/op.h"

namespace opwelld::pixels {

absl::StatusOr<Plan> PlanDecode(const PlanRequest& request);

// Stages the pixels, where the host decodes.
struct DecodeStage {
  opwell::codecs::PictureInfo wanted;
  bool upright;
  // Whether a crop that follows may shrink the window.
  bool narrows;
  opwell::codecs::Window window;

  absl::Status operator()(std::span<const TensorView> inputs, const TensorView& staged) const;
};

}  // namespace opwelld::pixels
