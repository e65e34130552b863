// nvJPEG's hardware decoder, loaded on first use. Building needs neither its header nor its
// library.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/core/jpeg.h"
#include "kernels/gpu/vendor.cuh"

namespace opwelld::gpu {

// Why the library cannot be used, or null if it can. The current device answers for all.
const char* LoadJpegLibrary();

struct JpegJob {
  // Lasts until the stream is waited for.
  const StagedJpeg* jpeg;
  uint8_t* pixels;
};

class JpegDecoder;

// One stream's decoding.
class StreamJpegs {
 public:
  explicit StreamJpegs(GPU(Stream_t) stream);
  ~StreamJpegs();

  // Waits for the stream first. Returns what went wrong, if anything.
  std::string Enqueue(const std::vector<JpegJob>& jobs);

 private:
  std::string EnqueueTogether(const std::vector<JpegJob>& jobs);
  std::string DecodeOnHost(const JpegJob& job);

  GPU(Stream_t) stream_;
  std::unique_ptr<JpegDecoder> decoder_;
};

}  // namespace opwelld::gpu
