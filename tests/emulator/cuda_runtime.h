// Stands in for CUDA's header of this name, so that the host's compiler can build the GPU sources.
// Work is done as it is enqueued. A kernel's fault is the error of its launch, and does not stick.
#pragma once

#include <cstddef>
#include <functional>

#include "tests/emulator/builtins.h"

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidDeviceFunction,
  cudaErrorLaunchFailure,
  cudaErrorNotReady,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum {
  cudaHostRegisterPortable,
  cudaHostRegisterMapped,
  cudaStreamNonBlocking,
  cudaEventBlockingSync,
  cudaEventDisableTiming,
};

using cudaStream_t = struct EmulatedStream*;
using cudaEvent_t = struct EmulatedEvent*;
struct cudaFuncAttributes {};
struct cudaDeviceProp {
  char name[32] = "no GPU, for tests only";
  int major = 0, minor = 0;
};

cudaError_t cudaGetLastError();
// Describes the calling thread's latest error.
const char* cudaGetErrorString(cudaError_t error);

cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaHostRegister(void* host, size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void* host);
cudaError_t cudaHostGetDevicePointer(void** mapped, void* host, unsigned flags);
cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

// There is one device, unless OPWELL_EMULATED_GPUS gives another number.
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaSetDevice(int device);

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp*, int) { return cudaSuccess; }
inline cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, const void*) { return cudaSuccess; }
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, unsigned) { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamQuery(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventElapsedTime(float*, cudaEvent_t, cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }

namespace opwelld::emulator {

void Launch(const std::function<void()>& thread, dim3 grid, dim3 block, size_t shared_bytes);

// Memory that only one device may touch, whereas cudaMalloc's serves them all.
void GrantAccess(int device, const void* memory, size_t bytes);
void RevokeAccess(const void* memory);

}  // namespace opwelld::emulator

// What vendor.cuh says in CUDA's own syntax.
namespace opwelld::gpu {

template <class Argument>
void StartKernel(void (*kernel)(Argument), dim3 grid, dim3 block, size_t shared_bytes,
                 cudaStream_t /*stream*/, const Argument& argument) {
  static_assert(sizeof(Argument) <= 4096);
  emulator::Launch([&] { kernel(argument); }, grid, block, shared_bytes);
}

inline void* DynamicSharedMemory() { return emulator::dynamic_shared_memory; }

}  // namespace opwelld::gpu
