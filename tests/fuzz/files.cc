// The .npy parser and the picture decoders.
#include "client/cli/files.h"

#include <cstdlib>
#include <vector>

#include "codecs/baseline.h"
#include "codecs/picture.h"

namespace {

// What a JPEG engine is given must be the picture that libjpeg finds in the whole file.
void CheckBare(std::string_view file, const opwell::codecs::PictureInfo& stored) {
  const std::optional<std::string> bare = opwell::codecs::BareBaselineJpeg(file);
  if (!bare) return;
  std::vector<uint8_t> pixels(stored.bytes()), bare_pixels(stored.bytes());
  if (bare->size() > file.size() + 2 ||
      !opwell::codecs::Decode(*bare, stored, /*upright=*/false, bare_pixels.data()).ok() ||
      !opwell::codecs::Decode(file, stored, /*upright=*/false, pixels.data()).ok() ||
      pixels != bare_pixels) {
    std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  if (file.starts_with("\x93NUMPY")) {
    opwell::cli::DecodeNpy(file).IgnoreError();
    return 0;
  }
  const auto stored = opwell::codecs::ReadHeader(file);
  if (!stored.ok() || stored->height * stored->width > 1 << 16) return 0;
  CheckBare(file, *stored);
  opwell::codecs::PictureInfo wanted = stored->Upright();
  wanted.channels = 1 + static_cast<int>(size % 4);
  wanted.deep = size % 8 >= 4;
  std::vector<uint8_t> pixels(wanted.bytes());
  opwell::codecs::Decode(file, wanted, /*upright=*/true, pixels.data()).IgnoreError();
  return 0;
}
