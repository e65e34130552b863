// What the family's GPU kernels share.
#pragma once

#include <vector>

#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/pixels/pixel_access.h"
#include "kernels/ops/pixels/quads.cuh"

namespace opwelld::pixels {

// A launch's items, as stacks.
class Works {
 public:
  struct Stacked {
    // Of the first item.
    Work work;
    Stack stack;
    int first;
  };

  Works(gpu::GpuRunner& runner, const Launch& launch, bool makes_stacks) : launch_(launch) {
    for (int first = 0; first < launch.count; first += stacks.back().stack.count) {
      if (first == 1) stacks.reserve(launch.count);
      const Work work = WorkOf(runner, launch.items[first]);
      Stack stack{1};
      if (makes_stacks) stack = StackAt(launch, first, work.geometry.staged ? 1 : 0);
      // An item that is not an image is stored as bytes, whatever its own dtype.
      stack.out_shift = ShiftOf(work.target.out_dtype);
      stacks.push_back(Stacked{work, stack, first});
    }
  }

  int items() const { return launch_.count; }

  // Empty unless every item reads most of its input. An output row reads at most `reach` rows.
  gpu::Streamed Input(float reach = INFINITY) const {
    const gpu::Streamed whole = gpu::Streamed::Input(launch_);
    const bool reads_most =
        whole.bytes > 0 && std::all_of(stacks.begin(), stacks.end(), [&](const Stacked& stacked) {
          const Geometry& geometry = stacked.work.geometry;
          const EpilogueTarget& target = stacked.work.target;
          const TensorView& input = launch_.items[stacked.first].inputs[0];
          const float read = target.height * std::min(geometry.down.scale(), reach) * target.width *
                             geometry.across.scale() * target.channels;
          return stacked.work.in == input.data && read >= 0.8F * ElementsOf(*input.spec);
        });
    return reads_most ? whole : gpu::Streamed{};
  }

  // Appends a Work for each item of the stack.
  void Unstack(const Stacked& stacked, std::vector<Work>& works) const {
    works.push_back(stacked.work);
    for (int i = 1; i < stacked.stack.count; ++i) {
      Work& work = works.emplace_back(stacked.work);
      const Item& item = launch_.items[stacked.first + i];
      work.in = item.inputs[work.geometry.staged ? 1 : 0].data;
      work.target.out = item.outputs[0].data;
      work.taps = static_cast<int32_t*>(item.scratch);
    }
  }

  std::vector<Stacked> stacks;

 private:
  const Launch& launch_;
};

// The tuned kernels. Each enqueues the stacks that suit it, and returns the other items.
std::vector<Work> EnqueueGather(gpu::Launcher& launcher, const Variant& variant,
                                const Works& works);
std::vector<Work> EnqueueBilinear(gpu::Launcher& launcher, const Works& works);
std::vector<Work> EnqueueTiledTaps(gpu::Launcher& launcher, const Variant& variant,
                                   const Works& works);
// It takes them all.
void EnqueueFixedPoint(gpu::Launcher& launcher, const Works& works);

// They are compiled for sources of uint8, float16 and float32, in that order. Otherwise it is -1.
inline int IndexOfTuned(DType source) {
  if (source == DType::kUint8) return 0;
  return source == DType::kFloat16 ? 1 : (source == DType::kFloat32 ? 2 : -1);
}

inline bool IsEmpty(const Epilogue& target) {
  return target.height == 0 || target.width == 0 || target.channels == 0;
}

// A byte, read as a float's bits, is its value times 2^-149, and needs no conversion. The two steps
// of a resize scale by these, which brings values back without changing how they round.
inline constexpr float kFirstScale = 0x1p100F, kSecondScale = 0x1p49F;

OPWELL_DEVICE float ByteOf(uint32_t word, int index) {
  return BitCast<float>(__byte_perm(word, 0, 0x4440 + index));
}

OPWELL_DEVICE TapsEntry InGlobal(TapsEntry entry) {
  return {gpu::AsGlobal(entry.words), entry.stride};
}

// A stack that is cut into tiles, whose images all use the first one's taps.
struct TiledWork : Work {
  Stack stack;
  QuadLayout layout;
  gpu::Divider tiles_down;
  int tile_height;

  TiledWork(const Works::Stacked& stacked, int width, int height)
      : Work(stacked.work),
        stack(stacked.stack),
        layout(target, stack, width),
        tiles_down((target.height - 1) / height + 1),
        tile_height(height) {}

  template <class Job>
  static gpu::Tiled<Job> Cover(const Job& job) {
    const int64_t rows = int64_t{job.stack.count} * ((job.target.height - 1) / job.tile_height + 1);
    return gpu::Cover(job, {job.target.width, rows}, {job.layout.strip_width, 1});
  }

  struct Place {
    // A block with nothing to do gets an image past the stack's last.
    int image, top, left;
    const void* in;
  };
  OPWELL_DEVICE Place PlaceOf(int x, int y) const {
    const uint32_t image = tiles_down.Divide(y);
    return {static_cast<int>(image),
            static_cast<int>(y - image * tiles_down.divisor()) * tile_height,
            x * layout.strip_width, static_cast<const char*>(in) + image * stack.in_step};
  }

  // Where four rows start in the output, from row `y` down.
  OPWELL_DEVICE void FindRows(int image, int y, uint32_t (&rows)[4]) const {
    OPWELL_UNROLL
    for (int r = 0; r < 4; ++r)
      rows[r] = OutputRow(target, stack, image, min(y + r, target.height - 1));
  }
};

// Reads a window of bytes, four neighbours to a thread, whatever the alignment of its rows. A lane
// loads an aligned word, and takes the rest from the next lane, so a group's last lane only helps.
class ByteColumns {
 public:
  static constexpr int kPerGroup = 4 * (gpu::kGroupLanes - 1);

  // These count bytes from `in`: the first of a row of the window, and the window's last.
  OPWELL_DEVICE ByteColumns(const void* in, int first, int last) {
    const auto address = reinterpret_cast<uintptr_t>(in);
    words_ = reinterpret_cast<const char*>(address & ~uintptr_t{3});
    own_ = address % 4 + first + Column();
    last_ = address % 4 + last;
  }

  // The first of this thread's bytes, in a row of the window.
  static OPWELL_DEVICE int Column() {
    return static_cast<int>(4 * (threadIdx.x - threadIdx.x / gpu::kGroupLanes));
  }
  static OPWELL_DEVICE bool OnlyHelps() { return (threadIdx.x + 1) % gpu::kGroupLanes == 0; }
  static OPWELL_DEVICE bool GroupHasAny(int span) {
    return static_cast<int>(threadIdx.x / gpu::kGroupLanes) * kPerGroup < span;
  }

  // For the row that is `offset` bytes further on. Bytes past the window's last are arbitrary.
  OPWELL_DEVICE uint32_t Load(uint32_t offset) const {
    return gpu::LoadReadOnly(
        reinterpret_cast<const uint32_t*>(words_ + (min(own_ + offset, last_) & ~3U)));
  }
  // By a whole group, with what Load gave.
  OPWELL_DEVICE uint32_t Align(uint32_t loaded, uint32_t offset) const {
    const uint32_t next = gpu::GroupShuffle(static_cast<int>(loaded),
                                            static_cast<int>((threadIdx.x + 1) % gpu::kGroupLanes));
    return __funnelshift_r(loaded, next, 8 * (own_ + offset));
  }

 private:
  const char* words_;
  uint32_t own_, last_;
};

// A vector in shared memory for each element of a source row. Threads store four neighbours each,
// and the gaps spread them over the banks.
OPWELL_HOST_DEVICE constexpr uint32_t Spaced(uint32_t element) { return element + element / 8; }

}  // namespace opwelld::pixels
