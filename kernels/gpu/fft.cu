#include <algorithm>
#include <iterator>
#include <vector>

#include "kernels/gpu/fft.cuh"
#include "kernels/gpu/fft_library.cuh"
#include "kernels/gpu/library.cuh"

namespace opwelld::gpu {
namespace {

constexpr size_t kMostPlans = 64;
constexpr int64_t kMostPlanBytes = 32 << 20;

const LoadedLibrary<fft::Library>& TheLibrary() {
  static const auto loaded = OpenLibrary<fft::Library>(
      kFftPrefix, {std::begin(kFftLibraryNames), std::end(kFftLibraryNames)}, "OPWELL_FFT_LIBRARY");
  return loaded;
}

// Few counts get a plan: those with three significant bits. All but the last piece of a batch are
// even, which keeps real transforms of an odd length aligned.
int PlannedCount(int count, int left) {
  const int dropped = std::max(HighestBit(count) - 2, 0);
  count = count >> dropped << dropped;
  return count == left ? count : std::max(count & ~1, 2);
}

}  // namespace

const char* LoadFftLibrary() {
  return TheLibrary().failure.empty() ? nullptr : TheLibrary().failure.c_str();
}

class StreamFfts::Plan {
 public:
  Plan(const Key& key, GPU(Stream_t) stream) : shape_(key.shape), stream_(stream) {
    Box3 box = shape_.lengths;
    int rank = 3;
    while (rank > 1 && box.sizes[3 - rank] == 1) --rank;
    int type = shape_.reads_real() ? fft::kFromReal : fft::kComplex;
    if (shape_.writes_real()) type = fft::kToReal;
    created_ = Check("Create", library_.Create(&handle_));
    if (!created_ || !Check("SetAutoAllocation", library_.SetAutoAllocation(handle_, 0))) return;
    if (shape_.is_double) type += fft::kDouble;
    const int made = library_.MakePlanMany(handle_, rank, box.sizes + 3 - rank, nullptr, 1, 0,
                                           nullptr, 1, 0, type, key.count, &work_bytes_);
    if (Check("MakePlanMany", made)) Check("SetStream", library_.SetStream(handle_, stream));
  }

  ~Plan() {
    // Its kernels may still be waiting to run.
    (void)GPU(StreamSynchronize)(stream_);
    if (created_) library_.Destroy(handle_);
    if (own_work_ != nullptr) (void)GPU(Free)(own_work_);
  }

  const std::string& failure() const { return failure_; }
  int64_t work_bytes() const { return static_cast<int64_t>(work_bytes_); }

  // The libraries do not say what their tables take; Bluestein's are the largest.
  int64_t bytes() const {
    int64_t bytes = own_work_ != nullptr ? work_bytes() : 0;
    for (const int length : shape_.lengths.sizes) {
      bytes += (HasOnlyFactorsUpTo(length, 7) ? 1 : 8) * shape_.complex_bytes() * length;
    }
    return bytes;
  }

  bool Enqueue(const FftBatch& batch) {
    // Only if a library wants more than its manual allows for.
    if (work_bytes() > batch.work_bytes && own_work_ == nullptr &&
        !Check("'s work area", GPU(Malloc)(&own_work_, work_bytes_))) {
      return false;
    }
    void* work = own_work_ != nullptr ? own_work_ : batch.work;
    if (work_bytes_ > 0 && !Check("SetWorkArea", library_.SetWorkArea(handle_, work))) return false;
    const fft::Library& f = library_;
    const bool wide = shape_.is_double;
    if (shape_.reads_real() || shape_.writes_real()) {
      const auto run =
          shape_.reads_real() ? (wide ? f.ExecD2Z : f.ExecR2C) : (wide ? f.ExecZ2D : f.ExecC2R);
      return Check("Exec", run(handle_, batch.in, batch.out));
    }
    const int direction = shape_.kind == FftKind::kForward ? fft::kForward : fft::kInverse;
    return Check("Exec", (wide ? f.ExecZ2Z : f.ExecC2C)(handle_, batch.in, batch.out, direction));
  }

 private:
  bool Check(const char* call, int result) {
    if (result == 0) return true;
    failure_ = kFftPrefix + (call + (" failed with error " + std::to_string(result)));
    return false;
  }

  const fft::Library& library_ = TheLibrary().functions;
  FftShape shape_;
  GPU(Stream_t) stream_;
  FftHandle handle_{};
  bool created_ = false;
  size_t work_bytes_ = 0;
  void* own_work_ = nullptr;
  std::string failure_;
};

StreamFfts::StreamFfts(GPU(Stream_t) stream)
    : stream_(stream), idle_plans_(kMostPlans, kMostPlanBytes) {}

StreamFfts::~StreamFfts() = default;

std::unique_ptr<StreamFfts::Plan> StreamFfts::PlanFor(const Key& key) {
  std::unique_ptr<Plan> plan = idle_plans_.Take(key);
  return plan != nullptr ? std::move(plan) : std::make_unique<Plan>(key, stream_);
}

std::string StreamFfts::Enqueue(FftBatch batch) {
  if (const char* failure = LoadFftLibrary()) return failure;
  for (int most = batch.count; batch.count > 0;) {
    const Key key{batch.shape, PlannedCount(std::min(most, batch.count), batch.count)};
    std::unique_ptr<Plan> plan = PlanFor(key);
    if (!plan->failure().empty()) return plan->failure();
    if (plan->work_bytes() > batch.work_bytes && key.count > 2) {
      most =
          static_cast<int>(std::max<int64_t>(key.count * batch.work_bytes / plan->work_bytes(), 2));
    } else if (plan->Enqueue(batch)) {
      batch.in = static_cast<char*>(batch.in) + key.count * batch.shape.in_bytes();
      batch.out = static_cast<char*>(batch.out) + key.count * batch.shape.out_bytes();
      batch.count -= key.count;
    } else {
      return plan->failure();
    }
    idle_plans_.Put(key, std::move(plan));
  }
  return {};
}

}  // namespace opwelld::gpu
