// The vendor's virtual memory functions. They are looked up at run time, so that the module also
// loads where they are missing.
#pragma once

#include <dlfcn.h>

#include <string>

#include "kernels/gpu/vendor.cuh"

#if defined(__HIP__)
#define OPWELL_DRIVER(cuda_name, hip_name) hip_name
#else
#include <cuda.h>
#define OPWELL_DRIVER(cuda_name, hip_name) cuda_name
#endif

namespace opwelld::gpu {

struct Driver {
  using Result = OPWELL_DRIVER(CUresult, hipError_t);
  using Address = OPWELL_DRIVER(CUdeviceptr, void*);
  using Handle = OPWELL_DRIVER(CUmemGenericAllocationHandle, hipMemGenericAllocationHandle_t);
  using HandleType = OPWELL_DRIVER(CUmemAllocationHandleType, hipMemAllocationHandleType);
  using Properties = OPWELL_DRIVER(CUmemAllocationProp, hipMemAllocationProp);
  using Access = OPWELL_DRIVER(CUmemAccessDesc, hipMemAccessDesc);
  using Granularity = OPWELL_DRIVER(CUmemAllocationGranularity_flags,
                                    hipMemAllocationGranularity_flags);
  using Flags = unsigned long long;

  static constexpr auto kDescriptor =
      OPWELL_DRIVER(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, hipMemHandleTypePosixFileDescriptor);
  static constexpr auto kPinned =
      OPWELL_DRIVER(CU_MEM_ALLOCATION_TYPE_PINNED, hipMemAllocationTypePinned);
  static constexpr auto kOnDevice =
      OPWELL_DRIVER(CU_MEM_LOCATION_TYPE_DEVICE, hipMemLocationTypeDevice);
  static constexpr auto kReadWrite =
      OPWELL_DRIVER(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, hipMemAccessFlagsProtReadWrite);
  static constexpr auto kRecommended =
      OPWELL_DRIVER(CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, hipMemAllocationGranularityRecommended);

  Result (*get_uuid)(void* uuid, int device);
  Result (*get_granularity)(size_t* bytes, const Properties*, Granularity);
  Result (*create)(Handle*, size_t bytes, const Properties*, Flags);
  Result (*release)(Handle);
  Result (*reserve)(Address*, size_t bytes, size_t alignment, Address hint, Flags);
  Result (*free_address)(Address, size_t bytes);
  Result (*map)(Address, size_t bytes, size_t offset, Handle, Flags);
  Result (*unmap)(Address, size_t bytes);
  Result (*set_access)(Address, size_t bytes, const Access*, size_t count);
  Result (*export_handle)(void* exported, Handle, HandleType, Flags);

  // Calls visit(pointer, name).
  template <class Visit>
  void ForEach(Visit visit) {
    const std::string prefix = OPWELL_DRIVER("cu", "hip");
    // Only the second version tells the parts of a MIG card apart.
    visit(get_uuid, OPWELL_DRIVER("cuDeviceGetUuid_v2", "hipDeviceGetUuid"));
    visit(get_granularity, prefix + "MemGetAllocationGranularity");
    visit(create, prefix + "MemCreate");
    visit(release, prefix + "MemRelease");
    visit(reserve, prefix + "MemAddressReserve");
    visit(free_address, prefix + "MemAddressFree");
    visit(map, prefix + "MemMap");
    visit(unmap, prefix + "MemUnmap");
    visit(set_access, prefix + "MemSetAccess");
    visit(export_handle, prefix + "MemExportToShareableHandle");
  }
};

// CUDA and ROCm 7 have the plural name, and earlier ROCm the singular.
template <class Properties>
void RequestDescriptor(Properties& properties) {
  if constexpr (requires { properties.requestedHandleTypes; }) {
    properties.requestedHandleTypes = Driver::kDescriptor;
  } else {
    properties.requestedHandleType = Driver::kDescriptor;
  }
}

#if defined(__HIP__)

inline void* FindDriverFunction(const char* name) { return dlsym(RTLD_DEFAULT, name); }

inline std::string DriverErrorText(Driver::Result error) { return hipGetErrorString(error); }

// Returns why the device cannot export memory, or an empty string.
inline std::string CheckExportSupport(int /*device*/) {
  // Earlier versions have the functions, which do not work on Linux.
  constexpr int kMajor = 10000000, kMinor = 100000;
  int version = 0;
  if (hipRuntimeGetVersion(&version) == hipSuccess && version >= 6 * kMajor + 2 * kMinor) return "";
  return "that needs ROCm 6.2 or later, and the daemon has HIP " +
         std::to_string(version / kMajor) + '.' + std::to_string(version % kMajor / kMinor);
}

#else

// The tests' stand-in for the driver has its own.
#if defined(__CUDACC__)
inline void* FindDriverFunction(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  return library != nullptr ? dlsym(library, name) : nullptr;
}
#endif

inline std::string DriverErrorText(Driver::Result error) {
  const auto describe = reinterpret_cast<CUresult (*)(CUresult, const char**)>(
      FindDriverFunction("cuGetErrorString"));
  const char* text = nullptr;
  if (describe != nullptr && describe(error, &text) == CUDA_SUCCESS) return text;
  return "error " + std::to_string(error);
}

inline std::string CheckExportSupport(int device) {
  const auto query = reinterpret_cast<CUresult (*)(int*, CUdevice_attribute, int)>(
      FindDriverFunction("cuDeviceGetAttribute"));
  int supported = 0;
  if (query != nullptr) {
    query(&supported, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, device);
  }
  return supported != 0 ? "" : "its driver cannot export memory as a file descriptor";
}

#endif

}  // namespace opwelld::gpu
