// Decoding JPEG with a GPU's engines: what a host stage leaves for the module, in host memory.
#pragma once

#include <cstdint>

namespace opwelld {

// For Device::LoadLibrary.
inline constexpr char kJpegLibrary[] = "jpeg";

// The file follows it. It decodes to RGB.
struct StagedJpeg {
  int64_t file_bytes;
  int32_t height, width;
  // Every code in it has been checked. No other file may reach the library.
  bool is_sound;
  // For a file that the library does not get, or refuses. False if memory runs out.
  bool (*decode_on_host)(const StagedJpeg& jpeg, uint8_t* pixels);

  const uint8_t* file() const { return reinterpret_cast<const uint8_t*>(this + 1); }
  int64_t decoded_bytes() const { return int64_t{3} * height * width; }
};

}  // namespace opwelld
