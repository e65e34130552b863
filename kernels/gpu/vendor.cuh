// What CUDA and HIP call by different names in device code. driver.cuh has the same for host code.
#pragma once

#include <cstdint>
#include <cstdio>
#include <type_traits>

// HIP's calls also work on NVIDIA's cards, with nvcc. __HIP__ is for AMD's.
#if defined(__HIP__) || defined(__HIP_PLATFORM_NVIDIA__)
#include <hip/hip_runtime.h>
#define OPWELL_USES_HIP 1
// GPU(Malloc) is hipMalloc or cudaMalloc.
#define GPU(name) hip##name
#else
#include <cuda_runtime.h>
#define OPWELL_USES_HIP 0
#define GPU(name) cuda##name
#endif

#define OPWELL_DEVICE __device__ __forceinline__

// A block size, and the registers that a thread should keep to on cards that hold 2048 threads in
// a multiprocessor. Other NVIDIA cards have registers to spare, and on AMD the bound means another
// thing.
#if defined(__CUDA_ARCH__) && \
    (__CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000)
#define OPWELL_LAUNCH_BOUNDS(threads, registers) \
  __launch_bounds__(threads, 65536 / (threads) / (registers))
#else
#define OPWELL_LAUNCH_BOUNDS(threads, registers) __launch_bounds__(threads)
#endif

namespace opwelld::gpu {

using Error = GPU(Error_t);
inline constexpr Error kSuccess = GPU(Success);

// Threads cooperate in groups of this many consecutive ones on both vendors, though an AMD wave may
// hold two groups. Every thread of a group must make a Group call together.
inline constexpr int kGroupLanes = 32;

// The floor of a number, both ways.
struct Whole {
  int index;
  float value;
};

inline constexpr Error kUnknownKernel = GPU(ErrorInvalidDeviceFunction);
#if OPWELL_USES_HIP
using DeviceProperties = hipDeviceProp_t;
#else
using DeviceProperties = cudaDeviceProp;
#endif

#if defined(__HIP__)

#define OPWELL_SPELL(...) #__VA_ARGS__
#define OPWELL_SPELLED(...) OPWELL_SPELL(__VA_ARGS__)
inline constexpr char kArchitectures[] = OPWELL_SPELLED(OPWELL_ARCHITECTURES);
inline constexpr char kArchitectureOption[] = "OPWELL_HIP_ARCHITECTURES";

// Before ROCm 4.1, hipFFT was part of rocFFT.
inline constexpr const char* kFftLibraryNames[] = {"libhipfft.so.0", "libhipfft.so",
                                                   "/opt/rocm/lib/libhipfft.so", "librocfft.so.0"};
inline constexpr char kFftPrefix[] = "hipfft";
using FftHandle = void*;

inline void NameArchitecture(const DeviceProperties& device, char* name, size_t size) {
  snprintf(name, size, "%.48s", device.gcnArchName);
}

// Byte i of the result is the byte of {low, high} that nibble i of kSelector names.
template <uint32_t kSelector>
OPWELL_DEVICE uint32_t PickBytes(uint32_t low, uint32_t high) {
  constexpr uint32_t kBytes = (kSelector & 7) | (kSelector & 0x70) << 4 | (kSelector & 0x700) << 8 |
                              (kSelector & 0x7000) << 12;
  return __builtin_amdgcn_perm(high, low, kBytes);
}

// The low byte of the result is `value`, from [0, 256), truncated.
OPWELL_DEVICE uint32_t TruncateIntoLowByte(float value) { return static_cast<uint32_t>(value); }

// The lesser, or the greater, in each 16-bit half. The halves are below 256.
using Halves = uint16_t __attribute__((ext_vector_type(2)));
OPWELL_DEVICE uint32_t LeastHalves(uint32_t a, uint32_t b) {
  return __builtin_bit_cast(uint32_t, __builtin_elementwise_min(__builtin_bit_cast(Halves, a),
                                                                __builtin_bit_cast(Halves, b)));
}
OPWELL_DEVICE uint32_t GreatestHalves(uint32_t a, uint32_t b) {
  return __builtin_bit_cast(uint32_t, __builtin_elementwise_max(__builtin_bit_cast(Halves, a),
                                                                __builtin_bit_cast(Halves, b)));
}

// Bit i is lane i's `predicate`.
OPWELL_DEVICE uint32_t GroupBallot(bool predicate) {
  return static_cast<uint32_t>(__ballot(predicate) >> (__lane_id() & kGroupLanes));
}

OPWELL_DEVICE int GroupShuffle(int value, int from_lane) {
  return __shfl(value, from_lane, kGroupLanes);
}

// For `value` in [0, 2^23).
OPWELL_DEVICE Whole FloorOfSmall(float value) { return {static_cast<int>(value), floorf(value)}; }

// Tells the compiler that a pointer out of a table is to global memory.
template <class T>
OPWELL_DEVICE T* AsGlobal(T* pointer) {
  return pointer;
}

#else

// The driver itself says whether it can run the code.
inline constexpr char kArchitectures[] = "";
inline constexpr char kArchitectureOption[] = "CMAKE_CUDA_ARCHITECTURES";

inline constexpr const char* kFftLibraryNames[] = {
    "libcufft.so.12", "/usr/local/cuda/lib64/libcufft.so.12", "libcufft.so.11", "libcufft.so"};
inline constexpr char kFftPrefix[] = "cufft";
using FftHandle = int;

inline void NameArchitecture(const DeviceProperties& device, char* name, size_t size) {
  snprintf(name, size, "sm_%d%d", device.major, device.minor);
}

template <uint32_t kSelector>
OPWELL_DEVICE uint32_t PickBytes(uint32_t low, uint32_t high) {
  return __byte_perm(low, high, kSelector);
}

// An add runs at several times the rate of a conversion.
OPWELL_DEVICE uint32_t TruncateIntoLowByte(float value) {
  return __float_as_uint(__fadd_rz(value, 0x1p23F));
}

#if __CUDA_ARCH__ >= 900
OPWELL_DEVICE uint32_t LeastHalves(uint32_t a, uint32_t b) { return __vminu2(a, b); }
OPWELL_DEVICE uint32_t GreatestHalves(uint32_t a, uint32_t b) { return __vmaxu2(a, b); }
#else
// Older cards take several instructions over those. As float16s, the halves sort the same way.
OPWELL_DEVICE uint32_t PickHalves(uint32_t a, uint32_t b, uint32_t if_less, uint32_t otherwise) {
  uint32_t less, picked;
  asm("set.lt.u32.f16x2 %0, %1, %2;" : "=r"(less) : "r"(a), "r"(b));
  asm("lop3.b32 %0, %1, %2, %3, 0xCA;" : "=r"(picked) : "r"(less), "r"(if_less), "r"(otherwise));
  return picked;
}
OPWELL_DEVICE uint32_t LeastHalves(uint32_t a, uint32_t b) { return PickHalves(a, b, a, b); }
OPWELL_DEVICE uint32_t GreatestHalves(uint32_t a, uint32_t b) { return PickHalves(a, b, b, a); }
#endif

OPWELL_DEVICE uint32_t GroupBallot(bool predicate) { return __ballot_sync(~0U, predicate); }

OPWELL_DEVICE int GroupShuffle(int value, int from_lane) {
  return __shfl_sync(~0U, value, from_lane);
}

OPWELL_DEVICE Whole FloorOfSmall(float value) {
  const float biased = __fadd_rz(value, 0x1p23F);
  return {__float_as_int(biased) - __float_as_int(0x1p23F), biased - 0x1p23F};
}

template <class T>
OPWELL_DEVICE T* AsGlobal(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

#endif

// These two are not C++. The tests' stand-in for the runtime has its own.
#if defined(__CUDACC__) || defined(__HIPCC__)

template <class Argument>
void StartKernel(void (*kernel)(Argument), dim3 grid, dim3 block, size_t shared_bytes,
                 GPU(Stream_t) stream, const Argument& argument) {
  kernel<<<grid, block, shared_bytes, stream>>>(argument);
}

// The `shared_bytes` of the launch, aligned to 16.
OPWELL_DEVICE void* DynamicSharedMemory() {
  extern __shared__ uint4 dynamic_shared_memory[];
  return dynamic_shared_memory;
}

#endif

// Every thread of a group gets the result.
template <class Combine>
OPWELL_DEVICE uint32_t GroupReduce(uint32_t value, Combine combine) {
  const int lane = static_cast<int>(threadIdx.x) % kGroupLanes;
#pragma unroll
  for (int reach = 1; reach < kGroupLanes; reach *= 2) {
    value = combine(value, GroupShuffle(static_cast<int>(value), lane ^ reach));
  }
  return value;
}

#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
OPWELL_DEVICE uint32_t GroupSum(uint32_t value) { return __reduce_add_sync(~0U, value); }
OPWELL_DEVICE uint32_t GroupMax(uint32_t value) { return __reduce_max_sync(~0U, value); }
#else
OPWELL_DEVICE uint32_t GroupSum(uint32_t value) {
  return GroupReduce(value, [](uint32_t a, uint32_t b) { return a + b; });
}
OPWELL_DEVICE uint32_t GroupMax(uint32_t value) {
  return GroupReduce(value, [](uint32_t a, uint32_t b) { return a > b ? a : b; });
}
#endif

// Of both of the arguments below.
inline constexpr int kPrefetchAlignment = 16;

// Only a hint, and only to the cards that can take it in one instruction.
OPWELL_DEVICE void PrefetchToL2([[maybe_unused]] const void* memory,
                                [[maybe_unused]] uint32_t bytes) {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(memory), "r"(bytes));
#endif
}

// A load from global memory that the kernel does not write. Pointers that come out of a table are
// of no known address space, and a plain load through one is slower.
template <class T>
OPWELL_DEVICE T LoadReadOnly(const T* address) {
  if constexpr (sizeof(T) == alignof(T) && sizeof(T) <= 8) {
    using Word =
        std::conditional_t<sizeof(T) <= 2,
                           std::conditional_t<sizeof(T) == 1, unsigned char, unsigned short>,
                           std::conditional_t<sizeof(T) == 4, unsigned int, unsigned long long>>;
    const Word word = __ldg(reinterpret_cast<const Word*>(address));
    T value;
    __builtin_memcpy(&value, &word, sizeof(T));
    return value;
  } else {
    return __ldg(address);
  }
}

// The same, for loads that are scattered now but whose neighbours will be wanted soon: a miss
// brings the whole line into the L2 cache.
template <class T>
OPWELL_DEVICE T LoadWithItsLine(const T* address) {
#if defined(__CUDACC__) && __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 8 && alignof(T) == 8) {
    unsigned long long word;
    asm("ld.global.nc.L2::128B.b64 %0, [%1];" : "=l"(word) : "l"(address));
    T value;
    __builtin_memcpy(&value, &word, sizeof(T));
    return value;
  } else
#endif
    return LoadReadOnly(address);
}

// The aligned word that holds an element of an array, found with 32-bit arithmetic.
template <class Word, class T = uint8_t>
struct WordAt {
  static constexpr uint32_t kElements = sizeof(Word) / sizeof(T);
  // Of the element, counted from the word in which the array starts.
  uint32_t index;
  const Word* word;

  OPWELL_DEVICE WordAt(const T* array, uint32_t element) {
    const auto address = reinterpret_cast<uintptr_t>(array);
    index = element + static_cast<uint32_t>(address / sizeof(T) % kElements);
    word =
        reinterpret_cast<const Word*>(address & ~uintptr_t{sizeof(Word) - 1}) + index / kElements;
  }

  // The elements before it in the word.
  OPWELL_DEVICE uint32_t skew() const { return index % kElements; }
};

}  // namespace opwelld::gpu
