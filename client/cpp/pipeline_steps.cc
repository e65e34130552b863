#include "opwell/pipeline_steps.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "client/cpp/step_args.h"

namespace opwell {

TensorList EncodedFiles(std::vector<std::string> files) {
  const auto owner = std::make_shared<std::vector<std::string>>(std::move(files));
  TensorList tensors;
  for (const std::string& file : *owner) {
    tensors.push_back(*Tensor::Wrap(DType::kUint8, {1, std::ssize(file)}, file.data(), owner));
  }
  if (tensors.empty()) tensors.push_back(*Tensor::Create(DType::kUint8, {0, 0}));
  return tensors;
}

namespace steps {

Step DecodeImage(const Decoding& decoding) {
  std::optional<std::array<int64_t, 2>> min_size;
  if (decoding.min_size) min_size = {decoding.min_size->height, decoding.min_size->width};
  return ops::DecodeImage({.channels = decoding.channels,
                           .dtype = decoding.dtype,
                           .upright = decoding.upright,
                           .decoder = decoding.decoder,
                           .strict = decoding.strict,
                           .min_size = min_size});
}

Step Crop(std::vector<Box> boxes, BoxUnits units) {
  return ops::Crop(internal::ToArrays<float>(std::move(boxes)), {.units = units});
}

Step Resize(ImageSize size, const Resizing& resizing) {
  return ops::Resize({size.height, size.width}, {.method = resizing.method,
                                                 .antialias = resizing.antialias,
                                                 .fit = resizing.fit,
                                                 .dtype = resizing.dtype,
                                                 .convention = resizing.convention});
}

Step Flip(const std::vector<bool>& left_right, const std::vector<bool>& up_down) {
  return ops::Flip({.left_right = {left_right.begin(), left_right.end()},
                    .up_down = {up_down.begin(), up_down.end()}});
}

Step Normalize(Normalization normalization) {
  return ops::Normalize({.mean = std::move(normalization.mean),
                         .std = std::move(normalization.deviation),
                         .scale = normalization.scale,
                         .dtype = normalization.dtype,
                         .channels_first = normalization.channels_first});
}

std::vector<Step> RandomResizedCrop(int64_t images, std::mt19937_64& random, ImageSize size,
                                    const Resizing& resizing, const BoxRanges& ranges) {
  // The daemon derives the other draws from one. The standard's distributions differ by library.
  std::vector<double> draws(std::max<int64_t>(images, 0));
  for (double& draw : draws) draw = static_cast<double>(random() >> 11) * 0x1p-53;
  const Shape shape = {std::ssize(draws), 1};
  return {ops::RandomAreaCrop(internal::OwningTensor(DType::kFloat64, shape, std::move(draws)),
                              {.scale = {ranges.scale}, .ratio = {ranges.ratio}}),
          Resize(size, resizing)};
}

std::vector<Step> Letterbox(ImageSize size, std::vector<double> fill, ResizeMethod method,
                            bool antialias) {
  return {
      Resize(size, {.method = method,
                    .antialias = antialias,
                    .fit = Fit::kInside,
                    .convention = ResizeConvention::kTorchvision}),
      ops::CenterCrop({size.height, size.width}, {.fill = std::move(fill), .pad_if_needed = true})};
}

}  // namespace steps
}  // namespace opwell
