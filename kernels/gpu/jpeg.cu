#include <utility>

#include "kernels/gpu/jpeg.cuh"
#include "kernels/gpu/jpeg_library.h"
#include "kernels/gpu/library.cuh"

namespace opwelld::gpu {
namespace {

// For one call. The library's own buffers grow with it, and lie outside the arena.
constexpr int64_t kMostDecodedBytes = 64 << 20;

const LoadedLibrary<jpeg::Library>& TheJpegLibrary() {
  static const auto loaded = OpenLibrary<jpeg::Library>(
      "nvjpeg", {"libnvjpeg.so.13", "libnvjpeg.so.12", "/usr/local/cuda/lib64/libnvjpeg.so"},
      "OPWELL_JPEG_LIBRARY");
  return loaded;
}

}  // namespace

// A handle and a state on the current device.
class JpegDecoder {
 public:
  JpegDecoder() {
    status_ =
        library_.CreateEx(jpeg::kHardwareBackend, nullptr, nullptr, jpeg::kInterpolate, &handle_);
    if (status_ != 0) handle_ = nullptr;
    if (status_ == 0) status_ = library_.JpegStateCreate(handle_, &state_);
    (void)GPU(GetLastError)();
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() {
    if (status_ == 0) library_.JpegStateDestroy(state_);
    if (handle_ != nullptr) library_.Destroy(handle_);
  }

  int status() const { return status_; }

  bool Enqueue(const std::vector<JpegJob>& jobs, GPU(Stream_t) stream) {
    // The engines write without waiting for the stream, so only a wait on the host orders them. It
    // also ends the last call's use of the state and of these lists.
    if (status_ != 0 || GPU(StreamSynchronize)(stream) != kSuccess) return false;
    files_.clear();
    sizes_.clear();
    images_.clear();
    for (const JpegJob& job : jobs) {
      files_.push_back(job.jpeg->file());
      sizes_.push_back(job.jpeg->file_bytes);
      images_.push_back({{job.pixels}, {size_t{3} * job.jpeg->width}});
    }
    const auto count = static_cast<int>(jobs.size());
    if ((std::exchange(ready_for_, count) == count ||
         library_.DecodeBatchedInitialize(handle_, state_, count, 1, jpeg::kInterleavedRgb) == 0) &&
        library_.DecodeBatched(handle_, state_, files_.data(), sizes_.data(), images_.data(),
                               stream) == 0) {
      return true;
    }
    ready_for_ = 0;
    (void)GPU(GetLastError)();
    return false;
  }

 private:
  const jpeg::Library& library_ = TheJpegLibrary().functions;
  void *handle_ = nullptr, *state_ = nullptr;
  int status_;
  // The size of batch that the state is set up for.
  int ready_for_ = 0;
  std::vector<const uint8_t*> files_;
  std::vector<size_t> sizes_;
  std::vector<jpeg::Image> images_;
};

const char* LoadJpegLibrary() {
  static const std::string failure = []() -> std::string {
    if (OPWELL_USES_HIP) return "nvJPEG needs the CUDA device";
    if (!TheJpegLibrary().failure.empty()) return TheJpegLibrary().failure;
    const int status = JpegDecoder().status();
    if (status == 0) return "";
    if (status == jpeg::kWrongArchitecture) return "nvJPEG finds no JPEG engine on this card";
    return "nvJPEG cannot start its hardware decoder: status " + std::to_string(status);
  }();
  return failure.empty() ? nullptr : failure.c_str();
}

StreamJpegs::StreamJpegs(GPU(Stream_t) stream) : stream_(stream) {}
StreamJpegs::~StreamJpegs() = default;

std::string StreamJpegs::Enqueue(const std::vector<JpegJob>& jobs) {
  std::vector<JpegJob> together;
  int64_t bytes = 0;
  std::string failure;
  for (size_t i = 0; i < jobs.size() && failure.empty(); ++i) {
    if (!jobs[i].jpeg->is_sound) {
      failure = DecodeOnHost(jobs[i]);
      continue;
    }
    if (!together.empty() && bytes + jobs[i].jpeg->decoded_bytes() > kMostDecodedBytes) {
      failure = EnqueueTogether(std::exchange(together, {}));
      bytes = 0;
    }
    together.push_back(jobs[i]);
    bytes += jobs[i].jpeg->decoded_bytes();
  }
  return failure.empty() && !together.empty() ? EnqueueTogether(together) : failure;
}

std::string StreamJpegs::EnqueueTogether(const std::vector<JpegJob>& jobs) {
  // One that failed to start may only have lacked memory.
  if (decoder_ == nullptr || decoder_->status() != 0) decoder_ = std::make_unique<JpegDecoder>();
  if (decoder_->Enqueue(jobs, stream_)) return "";
  // It does not say which file it refused, and the others must get the pixels that they get alone.
  for (const JpegJob& job : jobs) {
    if (jobs.size() > 1 && decoder_->Enqueue({job}, stream_)) continue;
    if (std::string failure = DecodeOnHost(job); !failure.empty()) return failure;
  }
  return "";
}

std::string StreamJpegs::DecodeOnHost(const JpegJob& job) {
  std::vector<uint8_t> pixels(job.jpeg->decoded_bytes());
  if (!job.jpeg->decode_on_host(*job.jpeg, pixels.data())) return "no memory to decode a JPEG";
  Error error =
      GPU(MemcpyAsync)(job.pixels, pixels.data(), pixels.size(), GPU(MemcpyHostToDevice), stream_);
  if (error == kSuccess) error = GPU(StreamSynchronize)(stream_);
  return error == kSuccess ? "" : GPU(GetErrorString)(error);
}

}  // namespace opwelld::gpu
