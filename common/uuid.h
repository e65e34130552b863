#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace opwell {

inline constexpr size_t kUuidBytes = 16;

// Formats a GPU's UUID in the 8-4-4-4-12 groups that nvidia-smi prints.
inline std::string UuidText(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    const auto byte = static_cast<unsigned char>(bytes[i]);
    text += {kDigits[byte / 16], kDigits[byte % 16]};
  }
  return text;
}

}  // namespace opwell
