// The run-length coding of a BMP's palette indices, RLE8 and RLE4.
#pragma once

#include "codecs/formats.h"

namespace opwell::codecs {

struct RunLengthLayout {
  int64_t height, width;
  // 4 or 8.
  int bits;
  bool is_top_down;
};

// Puts every pixel, and allocates one row. A pixel that the codes skip has index 0.
absl::Status DecodeRuns(std::string_view codes, const RunLengthLayout& layout, Canvas& canvas);

}  // namespace opwell::codecs
