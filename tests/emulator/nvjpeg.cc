// Stands in for nvJPEG's hardware decoder on the emulated GPU. Its pixels are one level off
// libjpeg's, and it refuses a batch that has a picture 99 pixels wide. It aborts where a card would
// corrupt memory or leak it.
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

#include "codecs/picture.h"
#include "kernels/gpu/jpeg_library.h"
#include "tests/emulator/stream.h"

namespace {

namespace jpeg = opwelld::gpu::jpeg;

constexpr int kNotSupported = 4, kRefusedWidth = 99;

struct State {
  int count = 0;
};

void Require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "nvJPEG needs %s\n", rule);
  std::abort();
}

bool Decode(std::string_view file, const jpeg::Image& image) {
  const auto info = opwell::codecs::ReadHeader(file);
  Require(info.ok() && file.ends_with("\xFF\xD9"), "a whole file");
  Require(image.pitch[0] == static_cast<size_t>(3 * info->width), "a row's bytes as the pitch");
  if (info->width == kRefusedWidth) return false;
  Require(opwell::codecs::Decode(file, *info, false, image.channel[0]).ok(), "a sound file");
  for (uint8_t& sample : std::span(image.channel[0], info->bytes())) sample ^= 1;
  return true;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are nvJPEG's.
#pragma GCC visibility push(default)
extern "C" {

int nvjpegCreateEx(int backend, void* /*device*/, void* /*pinned*/, unsigned /*flags*/,
                   void** handle) {
  Require(backend == jpeg::kHardwareBackend, "the hardware back end");
  if (std::getenv("OPWELL_TEST_NO_JPEG_ENGINES") != nullptr) return jpeg::kWrongArchitecture;
  *handle = new char;
  return 0;
}

int nvjpegDestroy(const char* handle) {
  delete handle;
  return 0;
}

int nvjpegJpegStateCreate(void* /*handle*/, State** state) {
  *state = new State;
  return 0;
}

int nvjpegJpegStateDestroy(State* state) {
  delete state;
  return 0;
}

int nvjpegDecodeBatchedInitialize(void* /*handle*/, State* state, int count, int threads,
                                  int format) {
  Require(count > 0 && threads > 0 && format == jpeg::kInterleavedRgb, "valid settings");
  state->count = count;
  return 0;
}

int nvjpegDecodeBatched(void* /*handle*/, State* state, const char* const* files,
                        const size_t* sizes, jpeg::Image* images,
                        opwelld::emulator::Stream* stream) {
  Require(!stream->may_be_busy, "the host to wait for the stream first");
  Require(state->count > 0, "its state set up, and again after a failure");
  opwelld::emulator::NoteWork(stream);
  for (int i = 0; i < state->count; ++i) {
    if (Decode({files[i], sizes[i]}, images[i])) continue;
    state->count = 0;
    return kNotSupported;
  }
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
