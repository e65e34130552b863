// All that the daemon knows of a GPU module: one table of plain functions.
#pragma once

#include <cstdint>

#include "kernels/core/launch.h"

namespace opwelld {

// The daemon and each module have an array of this name, which the build generates: the hash of the
// sources that define the kernels and their params. The daemon loads no module whose hash differs.
inline constexpr char kSourceHashSymbol[] = "opwell_source_hash";

// The module exports `const GpuModule* opwell_gpu_module()`.
inline constexpr char kModuleEntryPoint[] = "opwell_gpu_module";

struct GpuStream;

struct GpuDescription {
  char model[256];
  char architecture[64];
  // All zeros if the driver does not tell.
  char uuid[16];
};

// Memory that another process can import from `descriptor`.
struct GpuShareable {
  void* memory = nullptr;
  int64_t bytes = 0;
  int descriptor = -1;
};

enum class Direction : int32_t { kToDevice, kToHost };

// What `launch` returns if it stopped because of Launch::interrupt.
inline constexpr int kLaunchInterrupted = -2;

// Functions that return int give the vendor's error code, which is zero on success. The text of a
// library's error is known only to the thread that met it.
struct GpuModule {
  // The cards that it has code for, between commas, or empty if `open` will tell; and the CMake
  // option that chooses them.
  const char *architectures, *architecture_option;
  const char* (*error_text)(int error);

  int (*count_devices)(int* count);
  int (*describe)(int device, GpuDescription* description);
  // Fails if the device is taken, or if the module has no code for it.
  int (*open)(int device);

  int (*allocate)(int device, int64_t bytes, void** memory);
  void (*free)(int device, void* memory);
  int (*pin)(int device, void* host, int64_t bytes);
  void (*unpin)(int device, void* host);

  // These two return why they failed, or null. The text lasts until the thread's next call.
  const char* (*shareable_granularity)(int device, int64_t* bytes);
  const char* (*allocate_shareable)(int device, int64_t bytes, GpuShareable* shareable);
  void (*free_shareable)(int device, const GpuShareable* shareable);

  int (*create_stream)(int device, int poll_microseconds, GpuStream** stream);
  void (*destroy_stream)(GpuStream* stream);
  int (*copy)(GpuStream* stream, Direction direction, const Copy* copies, int count);
  int (*zero)(GpuStream* stream, void* memory, int64_t bytes);
  int (*launch)(GpuStream* stream, const char* kernel, const Launch* launch);
  // Polls for as long as the stream was told to, if it may, and then sleeps.
  int (*wait)(GpuStream* stream, bool may_poll);
  // As Stream::Mark, and the time from one mark to the next.
  int (*mark)(GpuStream* stream, int index);
  double (*seconds_after_mark)(GpuStream* stream, int index);

  // As Device::LoadLibrary: why it cannot be used, or null if it can.
  const char* (*load_library)(const char* name);
};

}  // namespace opwelld
