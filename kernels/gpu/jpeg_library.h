// The part of nvJPEG's interface that is used.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opwelld::gpu::jpeg {

inline constexpr int kHardwareBackend = 3, kInterleavedRgb = 5, kWrongArchitecture = 7;
// Between chroma samples, as libjpeg does.
inline constexpr unsigned kInterpolate = 1 << 5;

struct Image {
  uint8_t* channel[4];
  size_t pitch[4];
};

// Each returns zero on success.
struct Library {
  int (*CreateEx)(int backend, void* device_allocator, void* pinned_allocator, unsigned flags,
                  void** handle);
  int (*Destroy)(void* handle);
  int (*JpegStateCreate)(void* handle, void** state);
  int (*JpegStateDestroy)(void* state);
  int (*DecodeBatchedInitialize)(void* handle, void* state, int count, int threads, int format);
  int (*DecodeBatched)(void* handle, void* state, const uint8_t* const* files, const size_t* sizes,
                       Image* images, void* stream);

  template <class Visit>
  void ForEach(Visit visit) {
    visit(CreateEx, "CreateEx");
    visit(Destroy, "Destroy");
    visit(JpegStateCreate, "JpegStateCreate");
    visit(JpegStateDestroy, "JpegStateDestroy");
    visit(DecodeBatchedInitialize, "DecodeBatchedInitialize");
    visit(DecodeBatched, "DecodeBatched");
  }
};

}  // namespace opwelld::gpu::jpeg
