#include <turbojpeg.h>

#include <memory>

#include "client/cli/files.h"
#include "common/status.h"

namespace opwell::cli {
namespace {

constexpr int kQuality = 95;

using Codec = std::unique_ptr<void, decltype(&tjDestroy)>;

}  // namespace

absl::StatusOr<std::string> EncodeJpeg(const Tensor& image) {
  const int64_t channels = image.shape()[2];
  if (image.dtype() != DType::kUint8 || (channels != 1 && channels != 3)) {
    return Invalid("JPEG holds 1 or 3 channels of uint8, not ", channels, " of ", image.dtype(),
                   "; write a .png or .npy file");
  }
  const Codec codec(tjInitCompress(), tjDestroy);
  uint8_t* bytes = nullptr;
  unsigned long size = 0;
  const int result =
      tjCompress2(codec.get(), image.As<uint8_t>().data(), static_cast<int>(image.shape()[1]), 0,
                  static_cast<int>(image.shape()[0]), channels == 1 ? TJPF_GRAY : TJPF_RGB, &bytes,
                  &size, channels == 1 ? TJSAMP_GRAY : TJSAMP_444, kQuality, TJFLAG_ACCURATEDCT);
  const std::unique_ptr<uint8_t, decltype(&tjFree)> owner(bytes, tjFree);
  if (result != 0) return Invalid("cannot encode JPEG: ", tjGetErrorStr2(codec.get()));
  return std::string(reinterpret_cast<const char*>(bytes), size);
}

}  // namespace opwell::cli
