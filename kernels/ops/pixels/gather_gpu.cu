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

  static Source Whole(const void* in, int height, int width, Method method = Method::kNone) {
    return {in, {{0, height, height, 0}, method}, {{0, width, width, 0}, method}, width};
  }
};

// Whether a stack's images follow one another without gaps, and no pixel moves.
bool IsOneRunOfPixels(const EpilogueTarget& target, const Stack& stack, const Source& source,
                      DType dtype) {
  const int64_t elements = int64_t{target.height} * target.width * target.channels;
  const auto is_whole = [](const Axis& axis, int size) { return axis == Axis{0, size, size, 0}; };
  return stack.in_step == elements * SizeOf(dtype) &&
         stack.out_step == elements * SizeOf(target.out_dtype) &&
         is_whole(source.down.axis, target.height) && is_whole(source.across.axis, target.width) &&
         !target.flips_rows && !target.flips_columns && !target.channels_first;
}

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

// For bytes, whose loads are too small to keep memory busy, where only a part of the source is
// read.
OPWELL_DEVICE void PrefetchLongRows(const GatherJob& job, int block) {
  constexpr int kShortestRow = 2048;
  const Lookup& across = job.source.across;
  if (across.kind == Lookup::Kind::kPad || across.axis.size * job.target.channels < kShortestRow)
    return;
  const int left = across.Source<false>(0),
            columns = across.Source<false>(job.target.width - 1) + 1 - left;
  const int channels = job.target.channels, bytes = columns * channels;
  if (bytes < kShortestRow || columns / 4 > job.target.width) return;
  job.bands.ForEachStartingRow(block, [&](int image, int y) {
    const int row = job.source.down.Source<false>(y);
    gpu::PrefetchInside(static_cast<const char*>(job.source.in) + image * job.stack.in_step +
                            (row * job.source.width + left) * channels,
                        bytes);
  });
}

// If kMoves, T is the unsigned type of an element's size, and otherwise the source's type.
template <class T, bool kMoves>
__global__ void OPWELL_LAUNCH_BOUNDS(Bands::kThreads, kMoves && sizeof(T) == 1 ? 80 : 64)
    GatherKernel(const gpu::Table<GatherJob> table) {
  __shared__ uint4 item[gpu::Table<GatherJob>::kChunks];
  constexpr int kRows = kRowsAtOnce<T, kMoves>;
  const auto tile = gpu::TileOfBlock(table.Share(item));
  if (tile.y > 0) return;
  const GatherJob& job = tile.work;
  const int channels = job.target.channels;
  const auto band = job.bands.Tabulate<RowEntry>(tile.x, [&](int image, int y) {
    const int row = job.source.down.Source<kMoves>(y);
    const auto start = static_cast<int>(image * job.stack.in_step / sizeof(T));
    return RowEntry{row < 0 ? -1 : start + row * job.source.width * channels,
                    OutputRow(job.target, job.stack, image, y)};
  });
  if (sizeof(T) == 1 && table.ahead[0].is_off()) PrefetchLongRows(job, tile.x);
  const Quad quad(job.target, job.bands.layout, 0, band.quad);
  // An element is at its start, plus its row's place times its scale. That is zero for the fill, in
  // place of which any element is loaded.
  const T* starts[4];
  // `fills` has a byte for each element: which of the fills is its channel's.
  uint32_t scales[4], fills = 0;
  OPWELL_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int column = job.source.across.Source<kMoves>(quad[i].x);
    starts[i] =
        static_cast<const T*>(job.source.in) + (max(column, 0) * channels + quad[i].channel);
    scales[i] = kMoves && column < 0 ? 0 : sizeof(T);
    fills |= min(quad[i].channel, kMostFills - 1) << 8 * i;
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
      if (any_row < 0 || (scales[0] & scales[1] & scales[2] & scales[3]) == 0) {
        OPWELL_UNROLL
        for (int i = 0; i < 4; ++i) {
          const T fill = reinterpret_cast<const T*>(&job.target.matrix)[fills >> 8 * i & 0xFF];
          OPWELL_UNROLL
          for (int r = 0; r < kRows; ++r) {
            if (entries[r].in < 0 || scales[i] == 0) values[r][i] = fill;
          }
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
  Gatherer(int items, gpu::Streamed input) : items_(items), input_(input) {}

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
    tiles_[bytes / 2].AddBands({target, stack, BandsFor(target, stack, rows, items_), source},
                               sizeof(RowEntry), items_);
  }

  // Applies the target's epilogue. False if the source's dtype has no kernel here.
  bool Convert(const EpilogueTarget& target, const Stack& stack, const Source& source,
               DType dtype) {
    const int kernel = IndexOfTuned(dtype);
    if (kernel < 0) return false;
    const auto add = [&](const EpilogueTarget& part, const Stack& images, const Source& from,
                         int items) {
      const Bands bands = BandsFor(part, images, kRowsAtOnce<float, false>, items);
      tiles_[3 + kernel].AddBands({part, images, bands, from}, sizeof(RowEntry), items_);
    };
    if (!IsOneRunOfPixels(target, stack, source, dtype)) {
      add(target, stack, source, items_);
      return true;
    }
    // Rows of this width are aligned, whatever the images' own width is.
    constexpr int kWidth = 256;
    const int pixels = stack.count * target.height * target.width, rest = pixels % kWidth;
    const auto add_rows = [&](int first, int height, int width) {
      if (height == 0 || width == 0) return;
      const int64_t skipped = int64_t{first} * target.channels;
      EpilogueTarget part = target;
      part.height = height, part.width = width;
      part.out = static_cast<char*>(target.out) + skipped * SizeOf(target.out_dtype);
      const void* in = static_cast<const char*>(source.in) + skipped * SizeOf(dtype);
      add(part, {1, 0, 0, stack.out_shift}, Source::Whole(in, height, width, source.down.method),
          items_ / stack.count);
    };
    add_rows(0, pixels / kWidth, kWidth);
    add_rows(pixels - rest, 1, rest);
    return true;
  }

  void Enqueue(gpu::Launcher& launcher) {
    void (*const kernels[kKernels])(gpu::Table<GatherJob>) = {
        GatherKernel<uint8_t, true>,  GatherKernel<uint16_t, true>, GatherKernel<uint32_t, true>,
        GatherKernel<uint8_t, false>, GatherKernel<Float16, false>, GatherKernel<float, false>};
    for (int i = 0; i < kKernels; ++i) tiles_[i].Run(launcher, kernels[i], Bands::kThreads, input_);
  }

 private:
  static constexpr int kKernels = 6;

  Bands BandsFor(const EpilogueTarget& target, const Stack& stack, int fewest_rows,
                 int items) const {
    int most_rows = 16 >> stack.out_shift;
    if (stack.out_shift == 0 && input_.bytes == 0) {
      // Only reading ahead needs bands of bytes to be short.
      most_rows *= 2;
    } else if (stack.out_shift == 0 && target.width * target.pixel_stride() % 4 != 0) {
      // Bytes that are stored one by one take twice as long.
      most_rows /= 2;
    }
    return {target, stack, fewest_rows, most_rows, items};
  }

  int items_;
  gpu::Streamed input_;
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
  const auto covers = [](const PadAxis& axis) {
    return axis.start <= 0 && axis.start + axis.length >= axis.size;
  };
  const auto& first = *static_cast<const PadParams*>(launch.items[0].params);
  const bool reads_all = covers(first.down) && covers(first.across);
  Gatherer gatherer(launch.count, reads_all ? gpu::Streamed::Input(launch) : gpu::Streamed{});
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
  Gatherer gatherer(launch.count, gpu::Streamed::Input(launch));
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
    const Stack stack = StackAt(launch, i);
    gatherer.Convert(target, stack, Source::Whole(work.in, target.height, target.width), work.from);
    i += stack.count;
  }
  gatherer.Enqueue(launcher);
  runner.Run<ConvertElements>(others);
}

}  // namespace

std::vector<Work> EnqueueGather(gpu::Launcher& launcher, const Variant& variant,
                                const Works& works) {
  Gatherer gatherer(works.items(), works.Input(1));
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
