// Runs colour programs. A block copies a tile of pixels to shared memory, runs the per-pixel
// instructions there, and stores the tile through the tables, so that global memory is read and
// written in wide, consecutive pieces whatever the output's layout.
#include <type_traits>
#include <vector>

#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/color/bytes_gpu.cuh"
#include "kernels/ops/color/packed.cuh"
#include "kernels/ops/color/program.h"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::color {
namespace {

using gpu::kGroupLanes;

// A thread makes one level's table entries.
constexpr int kThreads = kByteLevels;
constexpr int kTileChunks = 3 * kThreads;
// A thread runs each instruction on this many pixels at a time.
constexpr int kQuad = 4;

template <class T>
constexpr int kTilePixels = kThreads* kChunkBytes / sizeof(T);

struct ProgramWork {
  Program program;
  const void* in;
  void* out;
  Statistics* statistics;
  gpu::Divider width;
};

// Consecutive RGB pixels of the output, in shared memory.
template <class T>
struct PixelTile {
  static constexpr bool kBytes = std::is_same_v<T, uint8_t>;

  uint4* chunks;
  int first, count;

  OPWELL_DEVICE PixelTile(uint4* memory, const Program& program, int index)
      : chunks(memory),
        first(index * kTilePixels<T>),
        count(min(kTilePixels<T>, program.pixels() - first)) {}

  // Fills the whole tile, with zeros past the image's end.
  OPWELL_DEVICE void Load(const ProgramWork& work, bool flips) const {
    const T* in = static_cast<const T*>(work.in);
    const int thread = threadIdx.x, channels = work.program.input_channels;
    if (channels == 3 && !flips) {
      Packed<T> loaded[3];
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        const int at = (i * kThreads + thread) * Packed<T>::kElements;
        loaded[i] = Packed<T>::Load(in + 3 * first + at, 3 * count - at);
      }
#pragma unroll
      for (int i = 0; i < 3; ++i) chunks[i * kThreads + thread] = BitCast<uint4>(loaded[i]);
      return;
    }
    const Epilogue& epilogue = work.program.epilogue;
    const int height = epilogue.height, width = epilogue.width;
    const bool flips_rows = flips && epilogue.flips_rows;
    const bool flips_columns = flips && epilogue.flips_columns;
    const gpu::Divider by_width = work.width;
#pragma unroll 4
    for (int pixel = thread; pixel < kTilePixels<T>; pixel += kThreads) {
      const int at = first + min(pixel, count - 1);
      const int y = static_cast<int>(by_width.Divide(at)), x = at - y * width;
      const T* source =
          in + ((flips_rows ? height - 1 - y : y) * width + (flips_columns ? width - 1 - x : x)) *
                   channels;
#pragma unroll
      for (int c = 0; c < 3; ++c) {
        const T value = gpu::LoadReadOnly(source + (channels == 3 ? c : 0));
        reinterpret_cast<T*>(chunks)[3 * pixel + c] = pixel < count ? value : T{0};
      }
    }
  }

  // The kCount elements that start at element kCount * index.
  template <int kCount>
  OPWELL_DEVICE Packed<T, kCount> Read(int index) const {
    using Access = typename Packed<T, kCount>::Access;
    return BitCast<Packed<T, kCount>>(reinterpret_cast<const Access*>(chunks)[index]);
  }

  OPWELL_DEVICE void ReadQuad(int quad, Rgb (&pixels)[kQuad]) const {
    const Packed<T, kQuad> parts[] = {Read<kQuad>(3 * quad), Read<kQuad>(3 * quad + 1),
                                      Read<kQuad>(3 * quad + 2)};
    const auto value = [&](int i) -> float {
      return kBytes ? FloatOfByte(parts[i / kQuad].words[0], i % kQuad)
                    : parts[i / kQuad][i % kQuad];
    };
#pragma unroll
    for (int i = 0; i < kQuad; ++i) pixels[i] = {value(3 * i), value(3 * i + 1), value(3 * i + 2)};
  }

  OPWELL_DEVICE void WriteQuad(int quad, const Rgb (&pixels)[kQuad]) const {
#pragma unroll
    for (int part = 0; part < 3; ++part) {
      uint32_t bits[kQuad];
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        const float value = pixels[(part * kQuad + i) / 3][(part * kQuad + i) % 3];
        bits[i] = kBytes ? gpu::TruncateIntoLowByte(value) : __float_as_uint(value);
      }
      if constexpr (kBytes) {
        reinterpret_cast<uint32_t*>(chunks)[3 * quad + part] = Pack(bits);
      } else {
        chunks[3 * quad + part] = {bits[0], bits[1], bits[2], bits[3]};
      }
    }
  }

  // Calls use(quad, pixels) with the result of the first `instructions`, for this thread's quads.
  template <class Use>
  OPWELL_DEVICE void Execute(const Program& program, int instructions, const Measured& measured,
                             Use use) const {
#pragma unroll 1
    for (int quad = threadIdx.x; quad * kQuad < count; quad += kThreads) {
      Rgb pixels[kQuad];
      ReadQuad(quad, pixels);
#pragma unroll 1
      for (int next = 0; next < instructions; ++next) {
        VisitInstruction<T, !kBytes>(program.instructions[next], measured, [&](auto apply) {
#pragma unroll
          for (Rgb& pixel : pixels) pixel = apply(pixel);
        });
      }
      use(quad, pixels);
    }
  }

  // Stores convert(value, channel) for each element.
  template <class Out, class Convert>
  OPWELL_DEVICE void Store(const EpilogueTarget& target, Convert convert) const {
    Out* out = gpu::AsGlobal(static_cast<Out*>(target.out));
    if (target.pixel_stride() == 1) {
      for (int quad = threadIdx.x; quad * kQuad < count; quad += kThreads) {
        const Packed<T, kQuad> parts[] = {Read<kQuad>(3 * quad), Read<kQuad>(3 * quad + 1),
                                          Read<kQuad>(3 * quad + 2)};
#pragma unroll
        for (int c = 0; c < 3; ++c) {
          if (c >= target.channels) continue;
          Packed<Out, kQuad> plane = {};
#pragma unroll
          for (int i = 0; i < kQuad; ++i)
            plane.Put(i, convert(parts[(3 * i + c) / kQuad][(3 * i + c) % kQuad], c));
          plane.Store(out + (c * target.channel_stride() + first + quad * kQuad),
                      count - quad * kQuad);
        }
      }
      return;
    }
    constexpr int kCount = kChunkBytes / (sizeof(T) > sizeof(Out) ? sizeof(T) : sizeof(Out));
    for (int index = threadIdx.x; index * kCount < 3 * count; index += kThreads) {
      const Packed<T, kCount> values = Read<kCount>(index);
      const int at = index * kCount, channels[] = {at % 3, (at + 1) % 3, (at + 2) % 3};
      Packed<Out, kCount> results = {};
#pragma unroll
      for (int i = 0; i < kCount; ++i) results.Put(i, convert(values[i], channels[i % 3]));
      results.Store(out + (3 * first + at), 3 * count - at);
    }
  }
};

// ---- The first pass.

// Every thread of a group gets the result.
template <class Combine>
OPWELL_DEVICE uint32_t ReduceInGroup(uint32_t value, Combine combine) {
  const int lane = static_cast<int>(threadIdx.x) % kGroupLanes;
#pragma unroll
  for (int reach = 1; reach < kGroupLanes; reach *= 2)
    value = combine(value, gpu::GroupShuffle(static_cast<int>(value), lane ^ reach));
  return value;
}

// What one thread has seen, except for a histogram.
template <class T>
struct Tally {
  using Math = Arithmetic<T>;

  // A summand is split, so that the sums of a group fit 32 bits.
  int32_t high_sum = 0, low_sum = 0;
  bool has_nan = false;
  uint32_t greatest[3] = {}, least[3] = {~0U, ~0U, ~0U};

  OPWELL_DEVICE void AddToSum(float value) {
    const int32_t summand = Math::Summand(value);
    low_sum += summand & 0xFFFF;
    if constexpr (!Math::kBytes) {
      high_sum += summand >> 16;
      has_nan = has_nan || IsNan(value);
    }
  }

  OPWELL_DEVICE void AddToRange(const Rgb& pixel) {
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      greatest[c] = max(greatest[c], Math::Key(pixel[c]));
      least[c] = min(least[c], Math::Key(pixel[c]));
    }
  }

  OPWELL_DEVICE void MergeSum(Statistics& image) const {
    const auto plus = [](uint32_t a, uint32_t b) { return a + b; };
    int64_t sum = ReduceInGroup(low_sum, plus);
    if constexpr (!Math::kBytes)
      sum += int64_t{static_cast<int32_t>(ReduceInGroup(high_sum, plus))} * 0x10000;
    if (threadIdx.x % kGroupLanes == 0)
      atomicAdd(&image.sum, static_cast<decltype(image.sum)>(sum));
    if (has_nan) atomicOr(&image.has_nan, 1U);
  }

  OPWELL_DEVICE void MergeRange(Statistics& image) const {
    const auto greater = [](uint32_t a, uint32_t b) { return a > b ? a : b; };
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      const uint32_t high = ReduceInGroup(greatest[c], greater);
      const uint32_t complement = ReduceInGroup(~least[c], greater);
      if (threadIdx.x % kGroupLanes != 0) continue;
      atomicMax(&image.greatest[c], high);
      atomicMax(&image.greatest_complement[c], complement);
    }
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    MeasureKernel(const gpu::Tiled<ProgramWork>* __restrict__ items) {
  using Math = Arithmetic<T>;
  __shared__ uint4 memory[kTileChunks];
  __shared__ int32_t counts[3][kByteLevels];
  // No instruction of this pass reads it.
  __shared__ Measured unmeasured;
  const auto block = gpu::TileOfBlock(items);
  if (block.y > 0) return;
  const Program& program = block.work.program;
  const Measure measure = program.measure;
  const PixelTile<T> tile(memory, program, block.x);
  tile.Load(block.work, /*flips=*/false);
  for (auto& channel : counts) channel[threadIdx.x] = 0;
  __syncthreads();

  Tally<T> tally;
  tile.Execute(program, program.measured_after, unmeasured, [&](int quad, const Rgb* pixels) {
    const auto each_pixel = [&](auto add) {
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        if (quad * kQuad + i < tile.count) add(pixels[i]);
      }
    };
    if (measure == Measure::kHistogram) {
      each_pixel([&](const Rgb& pixel) {
#pragma unroll
        for (int c = 0; c < 3; ++c) atomicAdd(&counts[c][Math::Level(pixel[c])], 1);
      });
    } else if (measure == Measure::kRange) {
      each_pixel([&](const Rgb& pixel) { tally.AddToRange(pixel); });
    } else {
      each_pixel([&](const Rgb& pixel) {
        tally.AddToSum(measure == Measure::kMeanOfRed ? pixel.red : Math::Gray(pixel));
      });
    }
  });

  Statistics& image = *gpu::AsGlobal(block.work.statistics);
  if (measure == Measure::kRange) return tally.MergeRange(image);
  if (measure != Measure::kHistogram) return tally.MergeSum(image);
  __syncthreads();
  for (int c = 0; c < 3; ++c) {
    const int32_t count = counts[c][threadIdx.x];
    if (count != 0) atomicAdd(&image.counts[c][threadIdx.x], count);
  }
}

struct ClearStatistics {
  OPWELL_HOST_DEVICE static int Count(uint32_t*) { return sizeof(Statistics) / sizeof(uint32_t); }
  OPWELL_HOST_DEVICE static void Apply(uint32_t* words, int i) { words[i] = 0; }
};

// ---- The second pass.

// A group of threads reads each channel's statistics.
template <class T>
OPWELL_DEVICE void ReadStatistics(const ProgramWork& work, Measured& measured) {
  const Measure measure = work.program.measure;
  const int c = static_cast<int>(threadIdx.x) / kGroupLanes, pixels = work.program.pixels();
  if (measure == Measure::kNothing || c >= 3) return;
  const Statistics& statistics = *gpu::AsGlobal(work.statistics);
  if (measure == Measure::kHistogram)
    return MakeByteTable(statistics.counts[c], pixels, measured.equalized[c]);
  if (threadIdx.x % kGroupLanes != 0) return;
  if (measure == Measure::kRange) return Arithmetic<T>::ReadRange(statistics, c, measured);
  if (c == 0) measured.mean = Arithmetic<T>::Mean(statistics, pixels);
}

// `tables` has room for three tables of any output type.
OPWELL_DEVICE void MakeLevelTables(const Program& program, const Measured& measured,
                                   const EpilogueTarget& target, uint32_t* tables) {
  const auto level = static_cast<float>(threadIdx.x);
  Rgb entry{level, level, level};
#pragma unroll 1
  for (int next = program.per_pixel; next < program.count; ++next) {
    VisitInstruction<uint8_t, true>(program.instructions[next], measured,
                                    [&](auto apply) { entry = apply(entry); });
  }
#pragma unroll
  for (int c = 0; c < 3; ++c) {
    if (c >= target.channels) continue;
    const float value = target.Normalized(entry[c], c);
    VisitEpilogueType(target.out_dtype, [&](auto type) {
      using Out = decltype(type);
      reinterpret_cast<Out*>(tables)[c * kByteLevels + threadIdx.x] = Narrow<Out>(value);
    });
  }
}

template <class T>
__global__ void OPWELL_LAUNCH_BOUNDS(kThreads, (sizeof(T) == 1 ? 48 : 64))
    ProgramKernel(const gpu::Tiled<ProgramWork>* __restrict__ items) {
  constexpr bool kBytes = std::is_same_v<T, uint8_t>;
  __shared__ uint4 memory[kTileChunks];
  __shared__ uint32_t tables[kBytes ? 3 * kByteLevels : 1];
  __shared__ Measured measured;
  const auto block = gpu::TileOfBlock(items);
  if (block.y > 0) return;
  const Program& program = block.work.program;
  const PixelTile<T> tile(memory, program, block.x);
  tile.Load(block.work, program.flips());
  ReadStatistics<T>(block.work, measured);
  __syncthreads();

  if (program.per_pixel > 0) {
    tile.Execute(program, program.per_pixel, measured,
                 [&](int quad, const Rgb(&pixels)[kQuad]) { tile.WriteQuad(quad, pixels); });
  }
  const EpilogueTarget target{program.epilogue, program.moments, block.work.out};
  if constexpr (kBytes) MakeLevelTables(program, measured, target, tables);
  __syncthreads();

  VisitEpilogueType(target.out_dtype, [&](auto type) {
    using Out = decltype(type);
    tile.template Store<Out>(target, [&](T value, int c) {
      if constexpr (kBytes) {
        return reinterpret_cast<const Out*>(tables)[c * kByteLevels + value];
      } else {
        return Narrow<Out>(target.Normalized(value, c));
      }
    });
  });
}

template <class T>
void EnqueuePrograms(gpu::Launcher& launcher, const Launch& launch) {
  std::vector<gpu::Tiled<ProgramWork>> items, measuring;
  std::vector<uint32_t*> statistics;
  items.reserve(launch.count);
  for (int i = 0; i < launch.count; ++i) {
    const Item& item = launch.items[i];
    const auto& program = *static_cast<const Program*>(item.params);
    if (program.pixels() == 0) continue;
    const ProgramWork work{program, item.inputs[0].data, item.outputs[0].data,
                           static_cast<Statistics*>(item.scratch),
                           gpu::Divider(program.epilogue.width)};
    items.push_back(gpu::Cover(work, {program.pixels()}, {kTilePixels<T>}));
    if (program.measure == Measure::kNothing) continue;
    measuring.push_back(items.back());
    statistics.push_back(static_cast<uint32_t*>(item.scratch));
  }
  gpu::GpuRunner(launcher).Run<ClearStatistics>(statistics);
  launcher.Run(MeasureKernel<T>, measuring, kThreads);
  launcher.Run(ProgramKernel<T>, items, kThreads);
}

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  const auto dtype = static_cast<DType>(launch.variant);
  if (dtype == DType::kUint8) return EnqueuePrograms<uint8_t>(launcher, launch);
  if (dtype == DType::kFloat32) return EnqueuePrograms<float>(launcher, launch);
  launcher.FailUnknownVariant();
}

}  // namespace

gpu::GpuKernel ProgramKernelForGpu() { return {kProgramKernelName, Enqueue}; }

}  // namespace opwelld::color
