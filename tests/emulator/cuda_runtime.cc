#include "tests/emulator/cuda_runtime.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <new>
#include <string>
#include <utility>

namespace {

namespace emulator = opwelld::emulator;

constexpr std::align_val_t kAlignment{256};
// Filling all of a daemon's arena would take seconds.
constexpr size_t kMostJunkBytes = 32 << 20;

std::mutex device_mutex;
thread_local cudaError_t last_error = cudaSuccess;
thread_local std::string last_error_text;
thread_local int current_device = 0;

struct Grant {
  int device;
  size_t bytes;
};
std::map<const void*, Grant> grants;
// The device whose grants count as global memory, or -1.
int granted_device = -1;

// Locks the emulator, and lets it touch what the thread's device may.
std::unique_lock<std::mutex> EnterDevice() {
  std::unique_lock lock(device_mutex);
  if (std::exchange(granted_device, current_device) == current_device) return lock;
  for (const auto& [memory, grant] : grants) {
    if (grant.device == current_device) {
      emulator::AddGlobal(memory, grant.bytes);
    } else {
      emulator::RemoveGlobal(memory);
    }
  }
  return lock;
}

cudaError_t Fail(cudaError_t error, std::string text) {
  last_error_text = std::move(text);
  return last_error = error;
}

cudaError_t CheckGlobal(const void* address, size_t bytes) {
  const auto lock = EnterDevice();
  if (emulator::IsGlobal(address, bytes)) return cudaSuccess;
  return Fail(cudaErrorInvalidValue, "the range is outside device and pinned memory");
}

}  // namespace

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInvalidDeviceFunction ? "no such kernel" : last_error_text.c_str();
}

cudaError_t cudaGetDeviceCount(int* count) {
  const char* given = std::getenv("OPWELL_EMULATED_GPUS");
  *count = given != nullptr ? static_cast<int>(std::strtol(given, nullptr, 10)) : 1;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  // From the heap, where AddressSanitizer watches the ends.
  *memory = operator new(bytes, kAlignment, std::nothrow);
  if (*memory == nullptr) return Fail(cudaErrorMemoryAllocation, "out of memory");
  std::memset(*memory, emulator::kJunk, std::min(bytes, kMostJunkBytes));
  return cudaHostRegister(*memory, bytes, 0);
}

cudaError_t cudaFree(void* memory) {
  cudaHostUnregister(memory);
  operator delete(memory, kAlignment);
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void* host, size_t bytes, unsigned /*flags*/) {
  const std::lock_guard lock(device_mutex);
  emulator::AddGlobal(host, bytes);
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void* host) {
  const std::lock_guard lock(device_mutex);
  emulator::RemoveGlobal(host);
  return cudaSuccess;
}

cudaError_t cudaHostGetDevicePointer(void** mapped, void* host, unsigned /*flags*/) {
  *mapped = host;
  return CheckGlobal(host, 1);
}

cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t /*stream*/) {
  if (bytes == 0) return cudaSuccess;
  const cudaError_t error = CheckGlobal(memory, bytes);
  if (error == cudaSuccess) std::memset(memory, value, bytes);
  return error;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t /*stream*/) {
  if (bytes == 0) return cudaSuccess;
  const cudaError_t error = CheckGlobal(kind == cudaMemcpyHostToDevice ? to : from, bytes);
  if (error == cudaSuccess) std::memcpy(to, from, bytes);
  return error;
}

void emulator::GrantAccess(int device, const void* memory, size_t bytes) {
  const std::lock_guard lock(device_mutex);
  grants[memory] = {device, bytes};
  granted_device = -1;
}

void emulator::RevokeAccess(const void* memory) {
  const std::lock_guard lock(device_mutex);
  grants.erase(memory);
  RemoveGlobal(memory);
}

void emulator::Launch(const std::function<void()>& thread, dim3 grid, dim3 block,
                      size_t shared_bytes) {
  const auto lock = EnterDevice();
  std::string fault = RunGrid(thread, grid, block, shared_bytes);
  if (!fault.empty()) Fail(cudaErrorLaunchFailure, std::move(fault));
}
