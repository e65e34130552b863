// Ops on a pixel's colour, and ops that erase or mix images.
#pragma once

#include <span>

#include "kernels/core/op.h"

namespace opwelld::color {

void AddOps(OpList& ops);
// AddOps calls these.
void AddProgramOps(OpList& ops);
void AddMixOps(OpList& ops);

inline DType StoredAs(DType dtype) { return dtype == DType::kBool ? DType::kUint8 : dtype; }

struct PixelBox {
  int top = 0, left = 0, height = 0, width = 0;
};

// The box must lie in the image, and the fill must have one value, or one for each channel.
Plan PlanFilledBox(const TensorSpec& image, bool channels_first, const PixelBox& box,
                   std::span<const double> fill);

void RunOnCpu(ThreadPool& pool, const Launch& launch);
void RunProgramOnCpu(ThreadPool& pool, const Launch& launch);
void RunMixOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::color
