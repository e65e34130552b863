#include "tests/emulator/cuda.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <string_view>

#include "tests/emulator/cuda_runtime.h"

namespace {

namespace emulator = opwelld::emulator;
using Handle = CUmemGenericAllocationHandle;

constexpr size_t kGranularity = 2 << 20;

void* PointerTo(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

CUresult SuccessIf(bool condition) { return condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

CUresult GetUuid(void* uuid, int device) {
  std::string text = "emulated gpu " + std::to_string(device);
  text.resize(16);
  std::memcpy(uuid, text.data(), text.size());
  return CUDA_SUCCESS;
}

CUresult GetAttribute(int* value, CUdevice_attribute /*attribute*/, int /*device*/) {
  *value = 1;
  return CUDA_SUCCESS;
}

CUresult GetGranularity(size_t* bytes, const CUmemAllocationProp* /*properties*/,
                        CUmemAllocationGranularity_flags /*option*/) {
  *bytes = kGranularity;
  return CUDA_SUCCESS;
}

CUresult Create(Handle* handle, size_t bytes, const CUmemAllocationProp* properties,
                unsigned long long /*flags*/) {
  if (bytes == 0 || bytes % kGranularity != 0 ||
      properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const int file = memfd_create("emulated-gpu", MFD_CLOEXEC);
  *handle = file;
  return ftruncate(file, static_cast<off_t>(bytes)) == 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult Release(Handle handle) { return SuccessIf(close(static_cast<int>(handle)) == 0); }

CUresult Reserve(CUdeviceptr* address, size_t bytes, size_t /*alignment*/, CUdeviceptr /*hint*/,
                 unsigned long long /*flags*/) {
  void* reserved = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *address = reinterpret_cast<CUdeviceptr>(reserved);
  return SuccessIf(reserved != MAP_FAILED);
}

CUresult FreeAddress(CUdeviceptr address, size_t bytes) {
  return SuccessIf(munmap(PointerTo(address), bytes) == 0);
}

CUresult Map(CUdeviceptr address, size_t bytes, size_t /*offset*/, Handle handle,
             unsigned long long /*flags*/) {
  void* mapped = mmap(PointerTo(address), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                      static_cast<int>(handle), 0);
  // The driver does not promise zeros.
  if (mapped != MAP_FAILED) std::memset(mapped, emulator::kJunk, kGranularity);
  return SuccessIf(mapped != MAP_FAILED);
}

CUresult Unmap(CUdeviceptr address, size_t bytes) {
  emulator::RevokeAccess(PointerTo(address));
  return SuccessIf(mprotect(PointerTo(address), bytes, PROT_NONE) == 0);
}

CUresult SetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* access, size_t count) {
  emulator::GrantAccess(access->location.id, PointerTo(address), bytes);
  return SuccessIf(count == 1 && access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

CUresult Export(void* exported, Handle handle, CUmemAllocationHandleType /*type*/,
                unsigned long long /*flags*/) {
  const int file = *static_cast<int*>(exported) = dup(static_cast<int>(handle));
  return SuccessIf(file >= 0);
}

template <class Function>
void* Untyped(Function* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

void* opwelld::gpu::FindDriverFunction(const char* name) {
  const std::map<std::string_view, void*> functions = {
      {"cuDeviceGetUuid_v2", Untyped(GetUuid)},
      {"cuDeviceGetAttribute", Untyped(GetAttribute)},
      {"cuMemGetAllocationGranularity", Untyped(GetGranularity)},
      {"cuMemCreate", Untyped(Create)},
      {"cuMemRelease", Untyped(Release)},
      {"cuMemAddressReserve", Untyped(Reserve)},
      {"cuMemAddressFree", Untyped(FreeAddress)},
      {"cuMemMap", Untyped(Map)},
      {"cuMemUnmap", Untyped(Unmap)},
      {"cuMemSetAccess", Untyped(SetAccess)},
      {"cuMemExportToShareableHandle", Untyped(Export)}};
  const char* lacking = std::getenv("OPWELL_EMULATED_DRIVER_LACKS");
  const auto found = functions.find(name);
  if (found == functions.end() || (lacking != nullptr && found->first == lacking)) return nullptr;
  return found->second;
}
