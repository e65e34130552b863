// Typed steps for an input pipeline. A list of parameters has one entry for each image, or a single
// entry that all images share.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "opwell/steps.h"

namespace opwell {

using ops::BoxUnits;
using ops::Fit;
using ops::JpegDecoder;
using ops::ResizeConvention;
using ops::ResizeMethod;

struct Decoding {
  // 1 is grey, 3 RGB and 4 RGBA; 0 keeps the file's channels.
  int64_t channels = 0;
  // uint8 or uint16.
  DType dtype = DType::kUint8;
  // If true, the image is turned as its EXIF orientation says.
  bool upright = false;
  // kAuto decodes baseline files on the GPU, if there is one, and kLibjpeg decodes on the host.
  // Both give the same pixels.
  JpegDecoder decoder = JpegDecoder::kAuto;
  // If true, a damaged file that would be decoded with a warning is rejected.
  bool strict = false;
  // If given, a JPEG is decoded on the host at 1/2, 1/4 or 1/8 of its size, whichever is the
  // smallest that is at least this large.
  std::optional<ImageSize> min_size;
};

// BoxUnits says what the members mean:
//   kPixels      All four are in pixels.
//   kFractions   All four are fractions of the image's height and width.
//   kPlaced      `height` and `width` are in pixels. `top` and `left` go from 0, at the image's top
//                or left edge, to 1, where the box touches the opposite edge.
//   kArea        `top` and `left` are as for kPlaced. `height` is the fraction of the image's area,
//                and `width` is the aspect ratio.
struct Box {
  float top, left, height, width;
};

struct Resizing {
  ResizeMethod method = ResizeMethod::kBilinear;
  bool antialias = false;
  // kInside and kCover keep the aspect ratio. They give the largest image that fits inside the
  // size, and the smallest image that covers it.
  Fit fit = Fit::kStretch;
  // The default is float32, or the input's dtype with a nearest method or with kTorchvision.
  std::optional<DType> dtype;
  // Whose pixels to give: those of tf.image.resize, or of torchvision's v2 transforms on the CPU.
  ResizeConvention convention = ResizeConvention::kTensorflow;
};

// The ranges from which RandomResizedCrop draws a box.
struct BoxRanges {
  // The box's area, as fractions of the image's.
  std::array<float, 2> scale = {0.08F, 1};
  // Its width / height.
  std::array<float, 2> ratio = {3.0F / 4, 4.0F / 3};
};

// The result is (pixel * scale - mean) / deviation. `mean` and `deviation` have one value, or one
// for each channel.
struct Normalization {
  std::vector<double> mean = {0}, deviation = {1};
  double scale = 1;
  DType dtype = DType::kFloat32;
  bool channels_first = false;
};

// Wraps the contents of files as the inputs of a chain that starts with DecodeImage.
TensorList EncodedFiles(std::vector<std::string> files);

namespace steps {

Step DecodeImage(const Decoding& decoding = {});
Step Crop(std::vector<Box> boxes, BoxUnits units = BoxUnits::kPixels);
Step Resize(ImageSize size, const Resizing& resizing = {});
Step Flip(const std::vector<bool>& left_right = {true}, const std::vector<bool>& up_down = {false});
Step Normalize(Normalization normalization);

// A crop for each of `images` images, sampled as in torchvision, and then a resize.
std::vector<Step> RandomResizedCrop(int64_t images, std::mt19937_64& random, ImageSize size,
                                    const Resizing& resizing = {}, const BoxRanges& ranges = {});
// Resizes each image to fit inside `size`, and pads it evenly to that size. It keeps the dtype.
std::vector<Step> Letterbox(ImageSize size, std::vector<double> fill = {114},
                            ResizeMethod method = ResizeMethod::kBilinear, bool antialias = true);

}  // namespace steps
}  // namespace opwell
