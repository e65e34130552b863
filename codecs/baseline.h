// The commonest kind of JPEG, which hardware decodes: one Huffman scan of 8-bit YCbCr, subsampled
// 4:4:4, 4:2:2 or 4:2:0.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace opwell::codecs {

// By its header alone. Quick, and safe while another process changes the bytes.
bool IsBaselineJpeg(std::string_view file);

// The same picture with only its tables and its scan, if every code in those is sound. It is at
// most two bytes longer. Hardware does not report damage, and might leave old pixels in its place.
std::optional<std::string> BareBaselineJpeg(std::string_view file);

}  // namespace opwell::codecs
