// Colour programs of one instruction and no epilogue.
#pragma once

#include <vector>

#include "kernels/ops/color/measure.cuh"

namespace opwelld::color {

// The image is RGB, or folded if it is not measured. No histogram is measured. Only a conversion to
// one grey channel is planar.
struct LoneWork : MeasuredWork {
  // Each has its own kernel.
  enum class Kind { kElements, kMixing, kHue, kGray, kMeasuring };

  Instruction instruction;

  Kind kind() const {
    if (measure != Measure::kNothing) return Kind::kMeasuring;
    if (!instruction.mixes_channels()) return Kind::kElements;
    return is_planar ? Kind::kGray : (instruction.code == Code::kHue ? Kind::kHue : Kind::kMixing);
  }
};

// The works are all of one kind.
void EnqueueLone(gpu::Batch batch, DType dtype, std::vector<LoneWork> works);

}  // namespace opwelld::color
