#pragma once

#include <cstdint>
#include <span>

#include <absl/status/status.h>

namespace opwell::codecs {

// An error if Little CMS was not found at build time.
absl::Status CheckCielabIsSupported();

// Converts pixels of L*, and of a* and b* as signed bytes, to sRGB in place, as Pillow does.
void CielabToRgb(std::span<uint8_t> samples);

}  // namespace opwell::codecs
