// Kernels with the faults that the emulator is there to catch, beside sound ones.
#include <algorithm>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/core/element.h"
#include "kernels/gpu/vendor.cuh"

namespace opwelld::gpu {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int kThreads = 64;
constexpr int kJunk = static_cast<int>(0xCDCDCDCD);

class EmulatorTest : public ::testing::Test {
 protected:
  EmulatorTest() { cudaMalloc(reinterpret_cast<void**>(&memory_), kThreads * sizeof(int)); }
  ~EmulatorTest() override { cudaFree(memory_); }

  // Returns the launch's error, if any.
  std::string Run(void (*kernel)(int*), dim3 grid = 1, dim3 block = kThreads, size_t shared = 0) {
    StartKernel(kernel, grid, block, shared, nullptr, memory_);
    const cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? "" : cudaGetErrorString(error);
  }

  std::vector<int> ResultOf(void (*kernel)(int*), dim3 grid = 1, dim3 block = kThreads,
                            size_t shared = 0) {
    EXPECT_EQ(Run(kernel, grid, block, shared), "");
    return {memory_, memory_ + kThreads};
  }

  int* memory_ = nullptr;
};

template <bool kFirstBarrier, bool kSecondBarrier>
__global__ void PassAlong(int* out) {
  __shared__ int values[kThreads];
  out[threadIdx.x] = 0;
  for (int round = 1; round <= 2; ++round) {
    values[threadIdx.x] = round;
    if (kFirstBarrier) __syncthreads();
    out[threadIdx.x] += values[(threadIdx.x + 1) % kThreads] == round;
    if (kSecondBarrier) __syncthreads();
  }
}

TEST_F(EmulatorTest, AMissingBarrierChangesTheResult) {
  EXPECT_THAT(ResultOf(PassAlong<true, true>), Each(2));
  EXPECT_THAT(ResultOf(PassAlong<false, true>), Contains(testing::Ne(2)));
  EXPECT_THAT(ResultOf(PassAlong<true, false>), Contains(testing::Ne(2)));
}

TEST_F(EmulatorTest, ThreadsAndBlocksRunOutOfOrderButRepeatably) {
  static int turn;
  const auto note_turn = [](int* out) { out[blockIdx.x + threadIdx.x] = turn++ % kThreads; };
  for (const int blocks : {1, kThreads}) {
    const std::vector<int> turns = ResultOf(note_turn, blocks, kThreads / blocks);
    EXPECT_FALSE(std::ranges::is_sorted(turns));
    EXPECT_EQ(ResultOf(note_turn, blocks, kThreads / blocks), turns);
  }
}

TEST_F(EmulatorTest, GroupsBallotAndShuffleApart) {
  const auto kernel = [](int* out) {
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    out[thread] = GroupShuffle(thread, thread ^ 1) + 100 * GroupBallot(thread % 33 == 0);
  };
  const std::vector<int> result = ResultOf(kernel, 1, dim3(16, 4));
  for (int i = 0; i < kThreads; ++i) EXPECT_EQ(result[i], (i ^ 1) + (i < 32 ? 100 : 200));
}

TEST_F(EmulatorTest, EveryThreadMustReachTheSameBarrier) {
  const auto one_leaves = [](int*) {
    if (threadIdx.x != 5) __syncthreads();
  };
  EXPECT_THAT(Run(one_leaves), HasSubstr("not every thread reached the barrier"));
  const auto two_barriers = [](int*) {
    if (threadIdx.x < 32) __syncthreads();
    if (threadIdx.x >= 32) __syncthreads();
  };
  EXPECT_THAT(Run(two_barriers), HasSubstr("threads wait in different places"));
  EXPECT_THAT(ResultOf(PassAlong<true, true>), Each(2)) << "a fault must not outlast its launch";
}

TEST_F(EmulatorTest, EveryLaneMustReachTheSameGroupCall) {
  const auto one_leaves = [](int*) {
    if (threadIdx.x != 5) GroupBallot(true);
  };
  EXPECT_THAT(Run(one_leaves), HasSubstr("not every lane"));
  const auto two_calls = [](int*) {
    threadIdx.x < 5 ? GroupBallot(true) : GroupShuffle(0, 0) + 0U;
  };
  EXPECT_THAT(Run(two_calls), HasSubstr("threads wait in different places"));
  const auto a_group_leaves = [](int*) {
    if (threadIdx.x < 32) GroupBallot(true);
  };
  EXPECT_EQ(Run(a_group_leaves), "");
}

TEST_F(EmulatorTest, ALaunchMustFitACard) {
  const auto idle = [](int*) {};
  EXPECT_EQ(Run(idle, dim3(1, 65535), 1), "");
  EXPECT_EQ(Run(idle, 1, 1024, 48 << 10), "");
  for (const std::string& error : {Run(idle, 0), Run(idle, 1, 0), Run(idle, dim3(1, 65536)),
                                   Run(idle, 1, dim3(32, 33)), Run(idle, 1, 1, (48 << 10) + 1)}) {
    EXPECT_THAT(error, HasSubstr("cannot launch"));
  }
}

TEST_F(EmulatorTest, UnwrittenMemoryHoldsJunk) {
  EXPECT_THAT(ResultOf([](int*) {}), Each(kJunk));
  const auto read_then_clear = [](int* out) {
    __shared__ int fixed[kThreads / 2];
    int* values = threadIdx.x % 2 == 0 ? fixed : static_cast<int*>(DynamicSharedMemory());
    out[threadIdx.x] = values[threadIdx.x / 2];
    values[threadIdx.x / 2] = 0;
  };
  for (int launch = 0; launch < 2; ++launch) {
    cudaMemsetAsync(memory_, 0, kThreads * sizeof(int), nullptr);
    EXPECT_THAT(ResultOf(read_then_clear, 1, kThreads, kThreads / 2 * sizeof(int)), Each(kJunk));
  }
}

TEST_F(EmulatorTest, HostMemoryMustBePinned) {
  static int on_host;
  const auto load = [](int* out) { *out = LoadReadOnly(&on_host); };
  const auto store = [](int*) { *AsGlobal(&on_host) = 1; };
  const auto add = [](int*) { atomicAdd(&on_host, 1); };
  void* mapped = nullptr;
  cudaHostRegister(&on_host, sizeof(on_host), 0);
  EXPECT_THAT((std::vector{Run(load), Run(store), Run(add)}), Each(""));
  cudaHostUnregister(&on_host);
  EXPECT_THAT(Run(load), HasSubstr("a load is outside"));
  EXPECT_THAT(Run(store), HasSubstr("__isGlobal"));
  EXPECT_THAT(Run(add), HasSubstr("an atomic is outside"));
  EXPECT_NE(cudaHostGetDevicePointer(&mapped, &on_host, 0), cudaSuccess);
  EXPECT_NE(cudaGetLastError(), cudaSuccess);
}

TEST_F(EmulatorTest, LoadsAndCopiesMustStayInTheirAllocation) {
  EXPECT_THAT(Run([](int* out) { *out = LoadReadOnly(out + threadIdx.x + 1); }),
              HasSubstr("a load is outside device and pinned memory, in thread (63, 0, 0)"));
  const int source[2] = {};
  cudaMemcpyAsync(memory_ + kThreads - 1, source, sizeof(source), cudaMemcpyHostToDevice, nullptr);
  EXPECT_NE(cudaGetLastError(), cudaSuccess);
}

TEST_F(EmulatorTest, AtomicsAreSometimesOvertaken) {
  const auto count_with_retries = [](int* out) {
    for (int seen = out[0]; atomicCAS(out, seen, seen + 1) != seen; seen = out[0]) out[1] = 1;
  };
  cudaMemsetAsync(memory_, 0, 2 * sizeof(int), nullptr);
  const std::vector<int> result = ResultOf(count_with_retries);
  EXPECT_THAT((std::vector{result[0], result[1]}), ElementsAre(kThreads, 1));
}

#ifdef __SANITIZE_ADDRESS__
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

TEST_F(EmulatorTest, VectorsMustBeAligned) {
  const auto load = [](int* out) { *out = LoadReadOnly(reinterpret_cast<uint4*>(out + 2)).x; };
  const auto store = [](int* out) { *reinterpret_cast<uint2*>(out + 1) = {1, 2}; };
  for (void (*kernel)(int*) : {+load, +store}) {
    if (kSanitized) {
      EXPECT_DEATH(Run(kernel), "misaligned address");
    } else {
      EXPECT_THAT(Run(kernel), HasSubstr("misaligned address"));
    }
  }
}

TEST_F(EmulatorTest, TheSanitizerSeesEveryAccessOutOfBounds) {
  if (!kSanitized) GTEST_SKIP() << "it needs the asan preset";
  EXPECT_DEATH(Run([](int* out) { out[threadIdx.x + 1] = 0; }), "heap-buffer-overflow");
  const auto dynamic = [](int*) { static_cast<int*>(DynamicSharedMemory())[threadIdx.x] = 0; };
  EXPECT_DEATH(Run(dynamic, 1, kThreads, (kThreads - 1) * sizeof(int)), "heap-buffer-overflow");
  const auto fixed = [](int*) {
    __shared__ int values[kThreads - 1];
    int* volatile of_unknown_size = values;
    of_unknown_size[threadIdx.x] = 0;
  };
  EXPECT_DEATH(Run(fixed), "global-buffer-overflow");
}

TEST(BuiltinsTest, RoundAsCudaDoes) {
  EXPECT_EQ(__fadd_rz(2.75F, 0x1p23F), 0x1p23F + 2);
  EXPECT_EQ(__fadd_rz(-2.75F, -0x1p23F), -0x1p23F - 2);
  EXPECT_EQ(__fadd_rz(1, -0x1p-60F), 1 - 0x1p-24F);
  for (const auto& [value, bits] : {std::pair{1 + 0x1p-11F, 0x3C00},
                                    {1 + 0x3p-11F, 0x3C02},
                                    {-0x3p-25F, 0x8002},
                                    {65519, 0x7BFF},
                                    {65520, 0x7C00}}) {
    EXPECT_EQ(ToFloat16(value).bits, bits) << value;
  }
}

}  // namespace
}  // namespace opwelld::gpu
