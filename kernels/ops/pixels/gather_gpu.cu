// Everything in which an output element comes from one source element: crops, flips, padding,
// nearest resizing, changes of layout and of dtype, and normalization. A thread finds its quad's
// source columns once, and then has the loads of several rows in flight together.
#include <cstring>

#include "kernels/ops/pixels/convert.h"
#include "kernels/ops/pixels/gpu_kernels.cuh"
#include "kernels/ops/pixels/gpu_parts.cuh"
#include "kernels/ops/pixels/pad.h"

namespace opwelld::pixels {
namespace {

constexpr int kMostFills = 4;

// Where the output's rows, or its columns, come from.
struct Lookup {
  enum class Kind : uint8_t { kShift, kNearest, kPad };

  // For kPad, `start` and `size` are those of a PadAxis.
  Axis axis;
  Kind kind;
  Method method;
  uint8_t pad_mode;

  Lookup(const Axis& resized, Method resize_method)
      : axis(resized),
        kind(axis.size == axis.resized ? Kind::kShift : Kind::kNearest),
        method(resize_method),
        pad_mode(0) {}

  Lookup(const PadAxis& padded, PadMode mode)
      : axis{static_cast<int>(padded.start), padded.size, padded.length, 0},
        kind(Kind::kPad),
        method(Method::kNone),
        pad_mode(static_cast<uint8_t>(mode)) {}

  // Whether neighbours stay neighbours, with at most a fill around them.
  bool IsRun() const {
    return kind == Kind::kShift ||
           (kind == Kind::kPad && static_cast<PadMode>(pad_mode) == PadMode::kConstant);
  }

  // The source of output index `i`, or -1 for the fill.
  template <bool kMayPad>
  OPWELL_DEVICE int Source(int i) const {
    if (kind == Kind::kShift) return i + axis.start + axis.offset;
    if (!kMayPad || kind == Kind::kNearest) return axis.Nearest(i, method);
    return PadAxis{axis.start, axis.resized, axis.size}.Source(i, static_cast<PadMode>(pad_mode));
  }
};

// What is read, and how.
struct Source {
  const void* in;
  Lookup down, across;
  int width;
};

struct GatherJob {
  EpilogueTarget target;
  Stack stack;
  Bands bands;
  Source source;
};

// Where a row starts in the source, or -1 for the fill, and where in the output.
struct alignas(8) RowEntry {
  int in;
  uint32_t out;
};

template <class T, bool kMoves>
inline constexpr int kRowsAtOnce = kMoves && sizeof(T) == 1 ? 8 : 4;

// A move has no colour matrix, and that field holds the fill of each of the first channels.
constexpr int kFillBytes = kMostFills * sizeof(uint32_t);
static_assert(sizeof(EpilogueTarget::matrix) >= kFillBytes);

// If kMoves, T is the unsigned type of an element's size, and otherwise the source's type.
template <class T, bool kMoves>
__global__ void OPWELL_LAUNCH_BOUNDS(Bands::kThreads, kMoves && sizeof(T) == 1 ? 80 : 64)
    GatherKernel(const gpu::Tiled<GatherJob>* __restrict__ items) {
  constexpr int kRows = kRowsAtOnce<T, kMoves>;
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const GatherJob& job = tile.work;
  const int channels = job.target.channels;
  const auto band = job.bands.Tabulate<RowEntry>(tile.x, [&](int image, int y) {
    const int row = job.source.down.Source<kMoves>(y);
    const auto start = static_cast<int>(image * job.stack.in_step / sizeof(T));
    return RowEntry{row < 0 ? -1 : start + row * job.source.width * channels,
                    OutputRow(job.target, job.stack, image, y)};
  });
  const Quad quad(job.target, job.bands.layout, 0, band.quad);
  const auto fill_of = [&](int i) {
    return reinterpret_cast<const T*>(&job.target.matrix) + min(quad[i].channel, kMostFills - 1);
  };
  // An element is at its start, plus its row's place times its scale. That is zero for the fill.
  const T* starts[4];
  uint32_t scales[4];
  OPWELL_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int column = job.source.across.Source<kMoves>(quad[i].x);
    const bool fills = kMoves && column < 0;
    starts[i] = fills
                    ? fill_of(i)
                    : static_cast<const T*>(job.source.in) + (column * channels + quad[i].channel);
    scales[i] = fills ? 0 : sizeof(T);
  }
  __syncthreads();

#pragma unroll 1
  for (const RowEntry* entries = band.begin; entries < band.end; entries += kRows) {
    std::conditional_t<kMoves, uint32_t, float> values[kRows][4];
    const auto load = [&](int i, uint32_t row) {
      const auto* start = reinterpret_cast<const char*>(starts[i]);
      return gpu::LoadReadOnly(reinterpret_cast<const T*>(start + uint64_t{row} * scales[i]));
    };
    int any_row = 0;
    OPWELL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      any_row |= entries[r].in;
      OPWELL_UNROLL
      for (int i = 0; i < 4; ++i) {
        if constexpr (kMoves) {
          values[r][i] = load(i, max(entries[r].in, 0));
        } else {
          values[r][i] = Widen(load(i, entries[r].in));
        }
      }
    }
    uint32_t rows[kRows];
    OPWELL_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = entries[r].out;
    if constexpr (kMoves) {
      if (any_row < 0) {
        OPWELL_UNROLL
        for (int i = 0; i < 4; ++i) {
          const T fill = gpu::LoadReadOnly(fill_of(i));
          OPWELL_UNROLL
          for (int r = 0; r < kRows; ++r) values[r][i] = entries[r].in < 0 ? fill : values[r][i];
        }
      }
      quad.Write<T>(rows, values);
    } else {
      quad.Store(rows, values, job.source.down.method != Method::kNone);
    }
  }
}

// Collects a launch's stacks, by the kernel that each needs.
class Gatherer {
 public:
  explicit Gatherer(int items) : items_(items) {}

  // Copies elements of the target's dtype, which has at most four bytes.
  void Move(EpilogueTarget target, Stack stack, Source source, const void* fills = nullptr,
            int fill_count = 0) {
    int bytes = SizeOf(target.out_dtype);
    for (int c = 0; fill_count > 0 && c * bytes < kFillBytes; ++c) {
      memcpy(reinterpret_cast<char*>(&target.matrix) + c * bytes,
             static_cast<const char*>(fills) + c % fill_count * bytes, bytes);
    }
    // Channels that stay together move as one wider element, and so do the pixels of a whole run.
    const uintptr_t addresses = reinterpret_cast<uintptr_t>(source.in) | stack.in_step |
                                reinterpret_cast<uintptr_t>(target.out) | stack.out_step;
    if (target.channels == 1) target.channels_first = false;
    Axis& across = source.across.axis;
    const bool is_run = source.across.IsRun() && fill_count <= 1 && !target.flips_columns;
    while (bytes < 4 && !target.channels_first && addresses % (2 * bytes) == 0) {
      if (target.channels % 2 == 0) {
        target.channels /= 2;
      } else if (is_run &&
                 ((across.start + across.offset) | target.width | source.width) % 2 == 0) {
        across = {(across.start + across.offset) / 2, source.width / 2, target.width / 2, 0};
        target.width /= 2;
        source.width /= 2;
      } else {
        break;
      }
      bytes *= 2;
      ++stack.out_shift;
    }
    target.out_dtype = bytes == 1 ? DType::kUint8 : (bytes == 2 ? DType::kUint16 : DType::kUint32);
    const int rows = bytes == 1 ? kRowsAtOnce<uint8_t, true> : kRowsAtOnce<uint32_t, true>;
    tiles_[bytes / 2].AddBands({target, stack, Bands(target, stack, rows, items_), source},
                               sizeof(RowEntry), items_);
  }

  // Applies the target's epilogue. False if the source's dtype has no kernel here.
  bool Convert(const EpilogueTarget& target, const Stack& stack, const Source& source,
               DType dtype) {
    const int kernel = IndexOfTuned(dtype);
    if (kernel < 0) return false;
    const Bands bands(target, stack, kRowsAtOnce<float, false>, items_);
    tiles_[3 + kernel].AddBands({target, stack, bands, source}, sizeof(RowEntry), items_);
    return true;
  }

  void Enqueue(gpu::Launcher& launcher) {
    void (*const kernels[kKernels])(const gpu::Tiled<GatherJob>*) = {
        GatherKernel<uint8_t, true>,  GatherKernel<uint16_t, true>, GatherKernel<uint32_t, true>,
        GatherKernel<uint8_t, false>, GatherKernel<Float16, false>, GatherKernel<float, false>};
    for (int i = 0; i < kKernels; ++i) tiles_[i].Run(launcher, kernels[i], Bands::kThreads);
  }

 private:
  static constexpr int kKernels = 6;

  int items_;
  Tiles<GatherJob> tiles_[kKernels];
};

// The epilogue that stores an item's output as it is.
EpilogueTarget PlainTarget(const Item& item) {
  const TensorSpec& spec = *item.outputs[0].spec;
  EpilogueTarget target{};
  target.height = static_cast<int>(spec.dims[0]);
  target.width = static_cast<int>(spec.dims[1]);
  target.channels = static_cast<int>(spec.dims[2]);
  target.dtype = target.out_dtype = spec.dtype;
  target.out = item.outputs[0].data;
  return target;
}

void EnqueuePad(gpu::Launcher& launcher, const Launch& launch) {
  gpu::GpuRunner runner(launcher);
  Gatherer gatherer(launch.count);
  std::vector<PadWork> others;
  for (int i = 0; i < launch.count;) {
    const Item& item = launch.items[i];
    const auto& params = *static_cast<const PadParams*>(item.params);
    const auto suits = [](const PadAxis& axis) {
      return axis.size > 0 && axis.start == static_cast<int>(axis.start);
    };
    if (!suits(params.down) || !suits(params.across) || params.channels == 0 ||
        params.element_bytes > 4 || params.fill_count > kMostFills) {
      others.push_back(PadWorkOf(runner, launch.items[i++]));
      continue;
    }
    const Source source{item.inputs[0].data,
                        {params.down, params.mode},
                        {params.across, params.mode},
                        params.across.size};
    const Stack stack = StackAt(launch, i);
    gatherer.Move(PlainTarget(item), stack, source, &params + 1, params.fill_count);
    i += stack.count;
  }
  gatherer.Enqueue(launcher);
  runner.Run<PadPixels>(others);
}

void EnqueueConvert(gpu::Launcher& launcher, const Launch& launch) {
  static constexpr Moments kUnchanged{0, 1};
  gpu::GpuRunner runner(launcher);
  Gatherer gatherer(launch.count);
  std::vector<ConvertWork> others;
  for (int i = 0; i < launch.count;) {
    const ConvertWork work = ConvertWorkOf(launch.items[i]);
    if (work.count == 0 || (work.from != DType::kFloat32 && work.from != DType::kFloat16) ||
        (work.to != DType::kUint8 && work.to != DType::kUint16)) {
      others.push_back(work);
      ++i;
      continue;
    }
    // A float becomes a narrow integer as a normalized value would.
    EpilogueTarget target = PlainTarget(launch.items[i]);
    target.scale = static_cast<float>(work.factor);
    target.moment_count = 1;
    target.moments = static_cast<const Moments*>(runner.Stage(&kUnchanged, sizeof(Moments)));
    const auto whole = [](int size) { return Lookup(Axis{0, size, size, 0}, Method::kNone); };
    const Stack stack = StackAt(launch, i);
    gatherer.Convert(target, stack,
                     {work.in, whole(target.height), whole(target.width), target.width}, work.from);
    i += stack.count;
  }
  gatherer.Enqueue(launcher);
  runner.Run<ConvertElements>(others);
}

}  // namespace

std::vector<Work> EnqueueGather(gpu::Launcher& launcher, const Variant& variant,
                                const Works& works) {
  Gatherer gatherer(works.items());
  std::vector<Work> others;
  for (const Works::Stacked& stacked : works.stacks) {
    const Geometry& geometry = stacked.work.geometry;
    const EpilogueTarget& target = stacked.work.target;
    if (IsEmpty(target)) continue;
    const Source source{stacked.work.in,
                        {geometry.down, geometry.method},
                        {geometry.across, geometry.method},
                        geometry.source_width};
    if (variant.mode == Mode::kCopy && variant.dtype <= 4) {
      gatherer.Move(target, stacked.stack, source);
    } else if (!gatherer.Convert(target, stacked.stack, source, geometry.source_dtype)) {
      works.Unstack(stacked, others);
    }
  }
  gatherer.Enqueue(launcher);
  return others;
}

gpu::GpuKernel PadKernelForGpu() { return {kPadKernelName, EnqueuePad}; }
gpu::GpuKernel ConvertKernelForGpu() { return {kConvertKernelName, EnqueueConvert}; }

}  // namespace opwelld::pixels
