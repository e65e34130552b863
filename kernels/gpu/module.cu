// The GpuModule table, over the vendor's runtime.
#include <chrono>
#include <cstdio>
#include <cstring>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "kernels/gpu/copy.cuh"
#include "kernels/gpu/launcher.cuh"
#include "kernels/gpu/module.h"
#include "kernels/gpu/shareable.cuh"
#include "kernels/gpu/vendor.cuh"

// Also clears the runtime's record of the error, which the next launch would take for its own.
#define OPWELL_GPU_TRY(...)                              \
  do {                                                   \
    if (const gpu::Error error = (__VA_ARGS__); error) { \
      (void)GPU(GetLastError)();                         \
      return error;                                      \
    }                                                    \
  } while (false)

namespace opwelld {

struct GpuStream {
  int device = 0;
  std::chrono::microseconds poll_time{};
  GPU(Stream_t) handle = nullptr;
  GPU(Event_t) sleeping_event = nullptr;
  GPU(Event_t) marks[4] = {};
  std::vector<char> table;
  std::optional<gpu::StreamFfts> ffts;
};

namespace {

constexpr int kLibraryError = -1;
thread_local std::string library_failure;

const char* ErrorText(int error) {
  if (error == kLibraryError) return library_failure.c_str();
  return GPU(GetErrorString)(static_cast<gpu::Error>(error));
}

const char* LoadLibrary(const char* name) {
  return strcmp(name, kFftLibrary) == 0 ? gpu::LoadFftLibrary()
                                        : "the GPU module does not know this library";
}

int CountDevices(int* count) { return GPU(GetDeviceCount)(count); }

int Describe(int device, GpuDescription* description) {
  gpu::DeviceProperties properties;
  OPWELL_GPU_TRY(GPU(GetDeviceProperties)(&properties, device));
  snprintf(description->model, sizeof(description->model), "%s", properties.name);
  gpu::NameArchitecture(properties, description->architecture, sizeof(description->architecture));
  gpu::ReadUuid(device, description->uuid);
  return 0;
}

int Open(int device) {
  OPWELL_GPU_TRY(GPU(SetDevice)(device));
  OPWELL_GPU_TRY(gpu::CheckCodeIsLoadable());
  return 0;
}

int Allocate(int device, int64_t bytes, void** memory) {
  OPWELL_GPU_TRY(GPU(SetDevice)(device));
  OPWELL_GPU_TRY(GPU(Malloc)(memory, bytes));
  return 0;
}

void Free(int device, void* memory) {
  (void)GPU(SetDevice)(device);
  (void)GPU(Free)(memory);
}

int Pin(int device, void* host, int64_t bytes) {
  OPWELL_GPU_TRY(GPU(SetDevice)(device));
  OPWELL_GPU_TRY(
      GPU(HostRegister)(host, bytes, GPU(HostRegisterPortable) | GPU(HostRegisterMapped)));
  return 0;
}

void Unpin(int device, void* host) {
  (void)GPU(SetDevice)(device);
  (void)GPU(HostUnregister)(host);
}

void DestroyStream(GpuStream* stream) {
  (void)GPU(SetDevice)(stream->device);
  stream->ffts.reset();
  if (stream->sleeping_event != nullptr) (void)GPU(EventDestroy)(stream->sleeping_event);
  for (const GPU(Event_t) mark : stream->marks) {
    if (mark != nullptr) (void)GPU(EventDestroy)(mark);
  }
  if (stream->handle != nullptr) (void)GPU(StreamDestroy)(stream->handle);
  delete stream;
}

// The caller destroys the stream even if this fails.
int CreateStream(int device, int poll_microseconds, GpuStream** created) {
  GpuStream* stream = *created = new GpuStream;
  stream->device = device;
  stream->poll_time = std::chrono::microseconds(poll_microseconds);
  OPWELL_GPU_TRY(GPU(SetDevice)(device));
  OPWELL_GPU_TRY(GPU(StreamCreateWithFlags)(&stream->handle, GPU(StreamNonBlocking)));
  OPWELL_GPU_TRY(GPU(EventCreateWithFlags)(&stream->sleeping_event,
                                           GPU(EventBlockingSync) | GPU(EventDisableTiming)));
  for (GPU(Event_t) & mark : stream->marks) OPWELL_GPU_TRY(GPU(EventCreateWithFlags)(&mark, 0));
  stream->ffts.emplace(stream->handle);
  return 0;
}

int CopyAll(GpuStream* stream, Direction direction, const Copy* copies, int count) {
  OPWELL_GPU_TRY(GPU(SetDevice)(stream->device));
  OPWELL_GPU_TRY(gpu::EnqueueCopies(stream->handle, direction, copies, count));
  return 0;
}

int Zero(GpuStream* stream, void* memory, int64_t bytes) {
  OPWELL_GPU_TRY(GPU(SetDevice)(stream->device));
  OPWELL_GPU_TRY(GPU(MemsetAsync)(memory, 0, bytes, stream->handle));
  return 0;
}

int Wait(GpuStream* stream, bool may_poll) {
  using Clock = std::chrono::steady_clock;
  OPWELL_GPU_TRY(GPU(SetDevice)(stream->device));
  const auto stop = Clock::now() + stream->poll_time;
  while (may_poll && Clock::now() < stop) {
    const gpu::Error state = GPU(StreamQuery)(stream->handle);
    if (state != GPU(ErrorNotReady)) {
      // Some runtimes record "not ready" as the last error.
      (void)GPU(GetLastError)();
      return state;
    }
    std::this_thread::yield();
  }
  (void)GPU(GetLastError)();
  OPWELL_GPU_TRY(GPU(EventRecord)(stream->sleeping_event, stream->handle));
  OPWELL_GPU_TRY(GPU(EventSynchronize)(stream->sleeping_event));
  return 0;
}

int LaunchKernel(GpuStream* stream, const char* name, const Launch* launch) {
  OPWELL_GPU_TRY(GPU(SetDevice)(stream->device));
  for (const gpu::GpuKernel& kernel : gpu::ModuleKernels()) {
    if (strcmp(kernel.name, name) != 0) continue;
    gpu::Launcher launcher(stream->handle, launch->table, stream->table, *stream->ffts,
                           launch->interrupt,
                           [stream] { return static_cast<gpu::Error>(Wait(stream, true)); });
    kernel.enqueue(launcher, *launch);
    OPWELL_GPU_TRY(launcher.error());
    if (launcher.is_interrupted()) return kLaunchInterrupted;
    if (launcher.library_failure().empty()) return 0;
    (void)GPU(GetLastError)();
    library_failure = launcher.library_failure();
    return kLibraryError;
  }
  return gpu::kUnknownKernel;
}

int Mark(GpuStream* stream, int index) {
  OPWELL_GPU_TRY(GPU(SetDevice)(stream->device));
  OPWELL_GPU_TRY(GPU(EventRecord)(stream->marks[index], stream->handle));
  return 0;
}

double SecondsAfterMark(GpuStream* stream, int index) {
  float milliseconds = 0;
  if (GPU(EventElapsedTime)(&milliseconds, stream->marks[index], stream->marks[index + 1])) {
    (void)GPU(GetLastError)();
  }
  return milliseconds / 1000;
}

}  // namespace
}  // namespace opwelld

extern "C" __attribute__((visibility("default"))) const opwelld::GpuModule* opwell_gpu_module() {
  using namespace opwelld;
  static const GpuModule table = {.architectures = gpu::kArchitectures,
                                  .architecture_option = gpu::kArchitectureOption,
                                  .error_text = ErrorText,
                                  .count_devices = CountDevices,
                                  .describe = Describe,
                                  .open = Open,
                                  .allocate = Allocate,
                                  .free = Free,
                                  .pin = Pin,
                                  .unpin = Unpin,
                                  .shareable_granularity = gpu::ShareableGranularity,
                                  .allocate_shareable = gpu::AllocateShareable,
                                  .free_shareable = gpu::FreeShareable,
                                  .create_stream = CreateStream,
                                  .destroy_stream = DestroyStream,
                                  .copy = CopyAll,
                                  .zero = Zero,
                                  .launch = LaunchKernel,
                                  .wait = Wait,
                                  .mark = Mark,
                                  .seconds_after_mark = SecondsAfterMark,
                                  .load_library = LoadLibrary};
  return &table;
}
