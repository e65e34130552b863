// Holds our declarations of nvJPEG to the library's own header. It needs no card.
#include <nvjpeg.h>

#include <cstddef>

#include "kernels/gpu/jpeg_library.h"
#include "tests/kernels/declarations.h"

namespace jpeg = opwelld::gpu::jpeg;

static_assert(NVJPEG_STATUS_SUCCESS == 0 &&
              NVJPEG_STATUS_ARCH_MISMATCH == jpeg::kWrongArchitecture);
static_assert(NVJPEG_BACKEND_HARDWARE == jpeg::kHardwareBackend);
static_assert(NVJPEG_OUTPUT_RGBI == jpeg::kInterleavedRgb);
static_assert((NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION) == jpeg::kInterpolate);
static_assert(sizeof(nvjpegImage_t) == sizeof(jpeg::Image) &&
              offsetof(nvjpegImage_t, pitch) == offsetof(jpeg::Image, pitch));

#define AGREE(name) Agree(nvjpeg##name, jpeg::Library{}.name)

int main() {
  const bool linked = AGREE(CreateEx) && AGREE(Destroy) && AGREE(JpegStateCreate) &&
                      AGREE(JpegStateDestroy) && AGREE(DecodeBatchedInitialize) &&
                      AGREE(DecodeBatched);
  return linked ? 0 : 1;
}
