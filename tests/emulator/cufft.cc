// Stands in for cuFFT on the emulated GPU. It holds callers to the rules in cuFFT's manual, and
// takes the liberties that those allow.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>

#include "kernels/cpu/fft.h"

namespace {

using opwelld::FftKind;

enum Result { kSuccess = 0, kInvalidPlan = 1, kInvalidValue = 4, kNoWorkspace = 13 };

std::mutex mutex;
std::map<int, opwelld::FftBatch> plans;
int last_handle = 0;

bool IsHermitian(const opwelld::FftBatch& plan, const void* in) {
  const opwelld::FftShape& shape = plan.shape;
  // The first bin is its own mirror image.
  for (int64_t i = 0; i < plan.count; ++i) {
    const void* first = static_cast<const char*>(in) + i * shape.in_bytes();
    const double imaginary = shape.is_double ? static_cast<const double*>(first)[1]
                                             : static_cast<const float*>(first)[1];
    if (imaginary != 0) return false;
  }
  return true;
}

int Execute(int handle, void* in, void* out, FftKind kind, bool is_double) {
  const std::scoped_lock lock(mutex);
  if (!plans.contains(handle)) return kInvalidPlan;
  opwelld::FftBatch plan = plans[handle];
  if (kind == FftKind::kInverse && plan.shape.kind == FftKind::kForward) plan.shape.kind = kind;
  if (plan.shape.kind != kind || plan.shape.is_double != is_double) return kInvalidPlan;
  if (plan.work == nullptr) return kNoWorkspace;
  const auto addresses = reinterpret_cast<uintptr_t>(in) | reinterpret_cast<uintptr_t>(out);
  if (addresses % plan.shape.complex_bytes() != 0) return kInvalidValue;
  if (kind == FftKind::kToReal && !IsHermitian(plan, in)) return kInvalidValue;
  plan.in = in;
  plan.out = out;
  std::memset(plan.work, 0xFF, plan.work_bytes);
  opwelld::ThreadPool pool(1);
  RunFfts(pool, {&plan, 1});
  if (kind == FftKind::kToReal) std::memset(in, 0xFF, plan.count * plan.shape.in_bytes());
  return kSuccess;
}

FftKind KindOf(int direction) { return direction == -1 ? FftKind::kForward : FftKind::kInverse; }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int cufftCreate(int* handle) {
  // More than a daemon's caches may hold.
  constexpr size_t kMostPlans = 512;
  const std::scoped_lock lock(mutex);
  plans[*handle = ++last_handle] = {};
  return plans.size() > kMostPlans ? kInvalidPlan : kSuccess;
}

int cufftDestroy(int handle) {
  const std::scoped_lock lock(mutex);
  return plans.erase(handle) == 1 ? kSuccess : kInvalidPlan;
}

int cufftSetAutoAllocation(int /*handle*/, int on) { return on == 0 ? kSuccess : kInvalidValue; }
int cufftSetStream(int /*handle*/, void* /*stream*/) { return kSuccess; }

int cufftSetWorkArea(int handle, void* work) {
  const std::scoped_lock lock(mutex);
  plans.at(handle).work = work;
  return kSuccess;
}

int cufftMakePlanMany(int handle, int rank, const int* lengths, const int* in_layout,
                      int /*in_stride*/, int /*in_distance*/, const int* out_layout,
                      int /*out_stride*/, int /*out_distance*/, int type, int count,
                      size_t* work_bytes) {
  const std::map<int, FftKind> kinds = {
      {0x29, FftKind::kForward}, {0x2A, FftKind::kFromReal}, {0x2C, FftKind::kToReal}};
  if (rank < 1 || rank > 3 || count < 1 || in_layout != nullptr || out_layout != nullptr) {
    return kInvalidValue;
  }
  // For the tests of a transform that the library rejects.
  constexpr int kRejectedLength = 99991;
  if (lengths[0] == kRejectedLength) return kInvalidValue;
  const std::scoped_lock lock(mutex);
  opwelld::FftBatch& plan = plans.at(handle) = {{kinds.at(type & 0x3F), type > 0x40}, count};
  std::copy_n(lengths, rank, plan.shape.lengths.sizes + 3 - rank);
  const int64_t volume = plan.shape.lengths.volume();
  // Length 19 asks for more than the manual's worst case.
  const int times = volume == 19 ? 100 : (opwelld::HasOnlyFactorsUpTo(volume, 7) ? 1 : 8);
  *work_bytes = plan.work_bytes = times * count * volume * plan.shape.complex_bytes();
  return kSuccess;
}

int cufftExecC2C(int handle, void* in, void* out, int direction) {
  return Execute(handle, in, out, KindOf(direction), false);
}
int cufftExecZ2Z(int handle, void* in, void* out, int direction) {
  return Execute(handle, in, out, KindOf(direction), true);
}
int cufftExecR2C(int handle, void* in, void* out) {
  return Execute(handle, in, out, FftKind::kFromReal, false);
}
int cufftExecD2Z(int handle, void* in, void* out) {
  return Execute(handle, in, out, FftKind::kFromReal, true);
}
int cufftExecC2R(int handle, void* in, void* out) {
  return Execute(handle, in, out, FftKind::kToReal, false);
}
int cufftExecZ2D(int handle, void* in, void* out) {
  return Execute(handle, in, out, FftKind::kToReal, true);
}
}
#pragma GCC visibility pop
