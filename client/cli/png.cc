#include <spng.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <vector>

#include "client/cli/files.h"
#include "common/status.h"

namespace opwell::cli {
namespace {

using Context = std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)>;

// By channel count, from 1.
constexpr std::array<uint8_t, 4> kColourTypes = {
    SPNG_COLOR_TYPE_GRAYSCALE, SPNG_COLOR_TYPE_GRAYSCALE_ALPHA, SPNG_COLOR_TYPE_TRUECOLOR,
    SPNG_COLOR_TYPE_TRUECOLOR_ALPHA};

absl::Status Check(int error) {
  return error == 0 ? absl::OkStatus() : Invalid("bad PNG: ", spng_strerror(error));
}

struct Layout {
  spng_format format;
  int channels;
};

// The file's own channels, with alpha if it names a transparent colour.
Layout LayoutOf(const spng_ihdr& header, bool transparent) {
  const bool deep = header.bit_depth == 16;
  const bool grey = header.color_type == SPNG_COLOR_TYPE_GRAYSCALE;
  if (transparent && grey) return {deep ? SPNG_FMT_GA16 : SPNG_FMT_GA8, 2};
  if (transparent) return {deep ? SPNG_FMT_RGBA16 : SPNG_FMT_RGBA8, 4};
  if (header.color_type == SPNG_COLOR_TYPE_INDEXED) return {SPNG_FMT_RGB8, 3};
  if (grey && !deep) return {SPNG_FMT_G8, 1};
  const auto* type = std::find(kColourTypes.begin(), kColourTypes.end(), header.color_type);
  return {SPNG_FMT_PNG, static_cast<int>(type - kColourTypes.begin()) + 1};
}

}  // namespace

absl::StatusOr<Tensor> DecodePng(std::string_view bytes) {
  const Context context(spng_ctx_new(0), spng_ctx_free);
  OPWELL_RETURN_IF_ERROR(Check(spng_set_png_buffer(context.get(), bytes.data(), bytes.size())));
  spng_ihdr header{};
  OPWELL_RETURN_IF_ERROR(Check(spng_get_ihdr(context.get(), &header)));
  spng_trns transparency{};
  const int no_transparency = spng_get_trns(context.get(), &transparency);
  if (no_transparency != SPNG_ECHUNKAVAIL) OPWELL_RETURN_IF_ERROR(Check(no_transparency));
  const Layout layout = LayoutOf(header, no_transparency == 0);

  const bool deep = header.bit_depth == 16;
  OPWELL_ASSIGN_OR_RETURN(const Tensor samples,
                          CreatePicture(deep ? DType::kUint16 : DType::kUint8, header.height,
                                        header.width, layout.channels));
  OPWELL_RETURN_IF_ERROR(Check(spng_decode_image(context.get(), samples.data(), samples.bytes(),
                                                 layout.format, SPNG_DECODE_TRNS)));
  if (!deep) return samples;
  OPWELL_ASSIGN_OR_RETURN(Tensor wide, Tensor::Create(DType::kInt32, samples.shape()));
  std::ranges::copy(samples.As<uint16_t>(), wide.As<int32_t>().begin());
  return wide;
}

absl::StatusOr<std::string> EncodePng(const Tensor& image) {
  const int64_t channels = image.shape()[2];
  if (channels > std::ssize(kColourTypes)) {
    return Invalid("PNG cannot hold ", channels, " channels; write a .npy file");
  }
  Tensor samples = image;
  const auto fits = [](int32_t value) { return value >= 0 && value <= UINT16_MAX; };
  if (image.dtype() == DType::kInt32 && std::ranges::all_of(image.As<int32_t>(), fits)) {
    OPWELL_ASSIGN_OR_RETURN(samples, Tensor::Create(DType::kUint16, image.shape()));
    std::ranges::copy(image.As<int32_t>(), samples.As<uint16_t>().begin());
  } else if (image.dtype() != DType::kUint8) {
    return Invalid("PNG holds uint8, or int32 from 0 to 65535, and not this ", image.dtype(),
                   " picture; write a .npy file");
  }

  const Context context(spng_ctx_new(SPNG_CTX_ENCODER), spng_ctx_free);
  spng_ihdr header{.width = static_cast<uint32_t>(image.shape()[1]),
                   .height = static_cast<uint32_t>(image.shape()[0]),
                   .bit_depth = static_cast<uint8_t>(8 * SizeOf(samples.dtype())),
                   .color_type = kColourTypes[channels - 1]};
  OPWELL_RETURN_IF_ERROR(Check(spng_set_option(context.get(), SPNG_ENCODE_TO_BUFFER, 1)));
  OPWELL_RETURN_IF_ERROR(Check(spng_set_ihdr(context.get(), &header)));
  OPWELL_RETURN_IF_ERROR(Check(spng_encode_image(context.get(), samples.data(), samples.bytes(),
                                                 SPNG_FMT_PNG, SPNG_ENCODE_FINALIZE)));
  size_t size = 0;
  int error = 0;
  const std::unique_ptr<void, decltype(&std::free)> bytes(
      spng_get_png_buffer(context.get(), &size, &error), std::free);
  OPWELL_RETURN_IF_ERROR(Check(error));
  return std::string(static_cast<const char*>(bytes.get()), size);
}

}  // namespace opwell::cli
