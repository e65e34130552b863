#include <algorithm>
#include <cstdint>

#include "kernels/ops/compress/compress.h"
#include "kernels/ops/compress/passes.h"

namespace opwelld::compress {
namespace {

constexpr KernelDef kKernel{kKernelName, RunOnCpu};

// libjpeg's limit.
constexpr int64_t kMaxSide = 65500;

// Tables K.1 and K.2 of the JPEG standard, which are those of quality 50.
constexpr Block kLumaSteps = {
    {16, 11, 10, 16, 24, 40, 51, 61},     {12, 12, 14, 19, 26, 58, 60, 55},
    {14, 13, 16, 24, 40, 57, 69, 56},     {14, 17, 22, 29, 51, 87, 80, 62},
    {18, 22, 37, 56, 68, 109, 103, 77},   {24, 35, 55, 64, 81, 104, 113, 92},
    {49, 64, 78, 87, 103, 121, 120, 101}, {72, 92, 95, 98, 112, 100, 103, 99}};
constexpr Block kChromaSteps = {{17, 18, 24, 47, 99, 99, 99, 99}, {18, 21, 26, 66, 99, 99, 99, 99},
                                {24, 26, 56, 99, 99, 99, 99, 99}, {47, 66, 99, 99, 99, 99, 99, 99},
                                {99, 99, 99, 99, 99, 99, 99, 99}, {99, 99, 99, 99, 99, 99, 99, 99},
                                {99, 99, 99, 99, 99, 99, 99, 99}, {99, 99, 99, 99, 99, 99, 99, 99}};

Quantizer Scaled(const Block& steps, int quality) {
  const int percent = quality < 50 ? 5000 / quality : 200 - 2 * quality;
  Quantizer quantizer;
  for (int y = 0; y < 8; ++y) {
    for (int x = 0; x < 8; ++x) {
      const int step = std::clamp((steps[y][x] * percent + 50) / 100, 1, 255);
      quantizer.steps[y][x] = step;
      quantizer.reciprocals[y][x] = ((1 << Quantizer::kReciprocalBits) + step - 1) / step;
    }
  }
  return quantizer;
}

absl::StatusOr<Plan> PlanJpeg(const PlanRequest& request) {
  const TensorSpec& image = request.input;
  const double given = request.args[0].numbers[0];
  if (!(given >= 1 && given <= 100)) {
    return Invalid("quality is ", given, "; it must be from 1 to 100");
  }
  if (image.dims[2] != 1 && image.dims[2] != 3) {
    return Invalid("the image is ", image, "; it must have 1 or 3 channels");
  }
  if (image.dims[0] > kMaxSide || image.dims[1] > kMaxSide) {
    return Invalid("the image is ", image, "; its height and width must be at most ", kMaxSide);
  }
  Plan plan{.kernel = &kKernel, .outputs = {image}, .scratch_bytes = PlanesOf(image).bytes()};
  if (plan.scratch_bytes > kItemTensorByteLimit) {
    return Invalid("the image is ", image, "; padded to whole blocks, it is over the limit of ",
                   BytesText(kItemTensorByteLimit));
  }
  const auto quality = static_cast<int>(given);
  plan.params.Append(Params{Scaled(kLumaSteps, quality), Scaled(kChromaSteps, quality)});
  return plan;
}

}  // namespace

void AddOps(OpList& ops) {
  ops.push_back(
      {{.name = "jpeg_compress",
        .doc = "Gives grey or RGB images the distortion of JPEG compression. The pixels are those "
               "of encoding with libjpeg-turbo, with 4:2:0 chroma, and decoding again.",
        .input_axes = {"height", "width", "channels"},
        .dtypes = {DType::kUint8},
        .args = {{.name = "quality", .doc = "The JPEG quality, from 1 to 100.", .integer = true}},
        .outputs = {{"images", "The distorted images."}}},
       PlanJpeg});
}

}  // namespace opwelld::compress
