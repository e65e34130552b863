// Runs colour programs. A block takes a slice of an image, and each of its groups of threads takes
// strips of the slice through the instructions and the tables.
#include <algorithm>
#include <type_traits>
#include <vector>

#include "kernels/core/passes.h"
#include "kernels/ops/color/hue.cuh"
#include "kernels/ops/color/lone.cuh"
#include "kernels/ops/color/measure.cuh"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::color {
namespace {

struct ProgramWork : MeasuredWork {
  Instruction instructions[kMostInstructions];
  Moments moments[3];
  float scale;
  gpu::Divider width;
  DType out_dtype;
  uint8_t count, per_pixel, measured_after, moment_count, in_channels, out_channels;
  bool flips_rows, flips_columns;
  // False if the per-pixel instructions give the output as it is. Else uint8 goes through tables.
  bool converts;
  bool shares_table;

  OPWELL_DEVICE float Normalized(float value, int c) const {
    EpilogueTarget target = {};
    target.scale = scale;
    target.moment_count = moment_count;
    target.moments = moments;
    return target.Normalized(value, c);
  }
};

struct Shared {
  Statistics statistics;
  Measured measured;
  // Three tables of any output type.
  uint32_t tables[3 * kByteLevels];
};

// Loads a strip pixel by pixel, in Order::kPixels, from a grey or flipped image.
template <class T>
OPWELL_DEVICE void Gather(const ProgramWork& work, int first, bool flips, Strip<T>& strip) {
  constexpr int kPerWord = Strip<T>::kPerWord;
  const T* in = static_cast<const T*>(work.in);
  const gpu::Divider by_width = work.width;
  const int width = by_width.divisor(), pixels = work.pixels, channels = work.in_channels;
  const bool flips_rows = flips && work.flips_rows, flips_columns = flips && work.flips_columns;
#pragma unroll
  for (int t = 0; t < Strip<T>::kTriples; ++t) {
    Packed<T, 3 * kPerWord> triple = {};
#pragma unroll
    for (int i = 0; i < kPerWord; ++i) {
      const int at =
          min(max(first + (t * kGroupLanes + LaneOfThread()) * kPerWord + i, 0), pixels - 1);
      const int row = static_cast<int>(by_width.Divide(at)) * width, x = at - row;
      const T* source =
          in + ((flips_rows ? pixels - width - row : row) + (flips_columns ? width - 1 - x : x)) *
                   channels;
#pragma unroll
      for (int c = 0; c < 3; ++c) {
        triple.Put(3 * i + c, gpu::LoadReadOnly(source + (channels == 3 ? c : 0)));
      }
    }
#pragma unroll
    for (int j = 0; j < 3; ++j) strip.words[t][j] = triple.words[j];
  }
}

// Runs the first `count` instructions on a strip in Order::kPixels. Before the image is measured,
// they are only those that do not read `measured`.
template <bool kIsMeasured, class T>
OPWELL_DEVICE void Execute(const ProgramWork& work, int count, const Measured& measured,
                           Strip<T>& strip) {
  constexpr bool kBytes = Strip<T>::kBytes;
  // Bytes are taken half a strip at a time, since they are four times as large as floats.
  constexpr int kPerWord = Strip<T>::kPerWord, kParts = kBytes ? 2 : 1;
  constexpr int kTriples = Strip<T>::kTriples / kParts;
  if (count == 0) return;
#pragma unroll 1
  for (int part = 0; part < kParts; ++part) {
    Rgb pixels[kTriples * kPerWord];
#pragma unroll
    for (int i = 0; i < kTriples * kPerWord; ++i) {
      const int t = i / kPerWord, red = 3 * (i % kPerWord);
      pixels[i] = {strip.Value(t, red), strip.Value(t, red + 1), strip.Value(t, red + 2)};
    }
#pragma unroll 1
    for (int next = 0; next < count; ++next) {
      const Instruction instruction = work.instructions[next];
      __builtin_assume(kIsMeasured || (instruction.code != Code::kContrast &&
                                       instruction.code != Code::kEqualize &&
                                       instruction.code != Code::kAutocontrast));
      if (kBytes && instruction.code == Code::kHue) {
        ShiftHuesOfBytes(pixels, instruction.a);
        continue;
      }
      VisitInstruction<T, !kBytes>(instruction, measured, [&](auto apply) {
#pragma unroll
        for (Rgb& pixel : pixels) pixel = apply(pixel);
      });
    }
    // The results go to the back, and the next part moves to the front.
#pragma unroll
    for (int t = 0; t < kTriples; ++t) {
      const int back = Strip<T>::kTriples - kTriples + t;
#pragma unroll
      for (int j = 0; j < 3; ++j) strip.words[t][j] = strip.words[back][j];
      strip.Set(back, [&](int i) { return pixels[t * kPerWord + i / 3][i % 3]; });
    }
  }
}

OPWELL_DEVICE void MakeLevelTables(const ProgramWork& work, Shared& shared) {
  for (int level = threadIdx.x; level < kByteLevels; level += blockDim.x) {
    const auto start = static_cast<float>(level);
    Rgb entry{start, start, start};
#pragma unroll 1
    for (int next = work.per_pixel; next < work.count; ++next) {
      const Instruction instruction = work.instructions[next];
      __builtin_assume(instruction.code < Code::kSaturation);
      VisitInstruction<uint8_t, true>(instruction, shared.measured,
                                      [&](auto apply) { entry = apply(entry); });
    }
#pragma unroll 1
    for (int c = 0; c < (work.shares_table ? 1 : 3); ++c) {
      const float value = work.Normalized(entry[c], c);
      VisitEpilogueType(work.out_dtype, [&](auto type) {
        using Out = decltype(type);
        reinterpret_cast<Out*>(shared.tables)[c * kByteLevels + level] = Narrow<Out>(value);
      });
    }
  }
}

// As Packed, for the one element that a float becomes.
template <class Bits>
struct Single {
  Bits bits;

  OPWELL_DEVICE void Put(int /*i*/, Bits value) { bits = value; }
  OPWELL_DEVICE void Store(Bits* array, int at, int size, bool is_whole = false) const {
    if (is_whole || at < size) array[at] = bits;
  }
};

// Stores a strip, whose words are in the order of the output's layout. Bytes go through the tables,
// and floats have become the output's bits.
template <class Bits, class T>
OPWELL_DEVICE void StoreAs(const ProgramWork& work, int first, const Strip<T>& strip,
                           const uint32_t* tables) {
  constexpr int kPerWord = Strip<T>::kPerWord;
  using Outputs = std::conditional_t<Strip<T>::kBytes, Packed<Bits, 4>, Single<Bits>>;
  Bits* out = gpu::AsGlobal(static_cast<Bits*>(work.out));
  const uint32_t table_stride = work.shares_table ? 0 : kByteLevels;
  const auto output_of = [&](uint32_t word, int byte, uint32_t table) {
    if constexpr (Strip<T>::kBytes) {
      return reinterpret_cast<const Bits*>(tables)[WithByte(table, word, byte)];
    } else {
      return static_cast<Bits>(word);
    }
  };
  if (work.is_planar) {
    const int pixels = work.pixels, own = first + kPerWord * LaneOfThread();
    const int channels = work.out_channels;
    const bool are_whole = first >= 0 && first + Strip<T>::kPixels <= pixels &&
                           (channels == 1 || pixels % kPerWord == 0);
    strip.ForEachTriple(are_whole, [&](const auto& triple, int t, bool is_whole) {
#pragma unroll
      for (int c = 0; c < 3; ++c) {
        if (c >= channels) break;
        Outputs outputs = {};
#pragma unroll
        for (int i = 0; i < kPerWord; ++i) {
          const int at = 3 * i + c;
          outputs.Put(i, output_of(triple[at / kPerWord], at % kPerWord, c * table_stride));
        }
        outputs.Store(out + c * pixels, own + t * kGroupLanes * kPerWord, pixels, is_whole);
      }
    });
    return;
  }
  // Byte i of word j has the channel (lane + 2 * j + i) % 3.
  const int lane = LaneOfThread();
  const uint32_t table_of[] = {lane % 3 * table_stride, (lane + 1) % 3 * table_stride,
                               (lane + 2) % 3 * table_stride};
  strip.Store(out, 3 * first, work.elements(), [&](uint32_t word, int j) {
    Outputs outputs = {};
#pragma unroll
    for (int i = 0; i < kPerWord; ++i)
      outputs.Put(i, output_of(word, i, table_of[(2 * j + i) % 3]));
    return outputs;
  });
}

template <class T>
OPWELL_DEVICE void ApplyToStrip(const ProgramWork& work, int first, const Shared& shared) {
  constexpr bool kBytes = Strip<T>::kBytes;
  const T* in = static_cast<const T*>(work.in);
  const bool gathers =
      work.flips_rows || work.flips_columns || (work.in_channels == 1 && !work.is_folded);
  Strip<T> strip;
  if (kBytes && !gathers && work.per_pixel == 0 && !work.is_planar) {
    strip.template Load<Order::kMemory>(in, 3 * first, work.elements());
  } else {
    if (gathers) {
      Gather(work, first, /*flips=*/true, strip);
    } else {
      strip.template Load<Order::kPixels>(in, 3 * first, work.elements());
    }
    Execute</*kIsMeasured=*/true>(work, work.per_pixel, shared.measured, strip);
    if (!kBytes && work.converts) {
      Strip<T>::ForEachWord([&](int t, int c) {
        strip.words[t][c] = __float_as_uint(work.Normalized(strip.Value(t, c), c));
      });
      VisitEpilogueType(work.out_dtype, [&](auto type) {
        using Out = decltype(type);
        Strip<T>::ForEachWord([&](int t, int c) {
          strip.words[t][c] = BitCast<BitsOf<Out>>(Narrow<Out>(strip.Value(t, c)));
        });
      });
    }
    if (!work.is_planar) strip.ToMemoryOrder();
  }
  if (!work.converts) {
    strip.Store(gpu::AsGlobal(static_cast<T*>(work.out)), 3 * first, work.elements());
  } else if (work.out_dtype == DType::kUint8) {
    StoreAs<uint8_t>(work, first, strip, shared.tables);
  } else if (work.out_dtype == DType::kFloat32) {
    StoreAs<uint32_t>(work, first, strip, shared.tables);
  } else {
    StoreAs<uint16_t>(work, first, strip, shared.tables);
  }
}

template <class T>
struct ProgramOp {
  using Element = T;
  using Work = ProgramWork;
  using Shared = color::Shared;

  OPWELL_DEVICE static void Measure(const Work& work, int slice, Shared& shared) {
    MeasureSlice<T>(work, slice, shared.statistics, [&](int first, Strip<T>& strip) {
      if (work.in_channels == 1 && !work.is_folded) {
        Gather(work, first, /*flips=*/false, strip);
      } else {
        strip.template Load<Order::kPixels>(static_cast<const T*>(work.in), 3 * first,
                                            work.elements());
      }
      Execute</*kIsMeasured=*/false>(work, work.measured_after, shared.measured, strip);
    });
  }

  OPWELL_DEVICE static bool AddToImage(const Work& work, const Shared& shared) {
    return AddStatistics(work.measure, shared.statistics, work.statistics());
  }

  OPWELL_DEVICE static void Apply(const Work& work, int slice, Shared& shared) {
    ReadStatistics<T>(work, shared.statistics, shared.measured);
    if (Strip<T>::kBytes && work.converts) {
      MakeLevelTables(work, shared);
      __syncthreads();
    }
    work.ForEachStrip<T>(slice, /*is_measuring=*/false,
                         [&](int first) { ApplyToStrip<T>(work, first, shared); });
  }
};

ProgramWork WorkOf(const Item& item) {
  const auto& program = *static_cast<const Program*>(item.params);
  const Epilogue& epilogue = program.epilogue;
  ProgramWork work = {};
  if (program.pixels() == 0) return work;
  std::copy_n(program.instructions, program.count, work.instructions);
  std::copy_n(program.moments, epilogue.moment_count, work.moments);
  work.scale = epilogue.scale;
  work.pixels = program.pixels();
  work.out_dtype = epilogue.out_dtype;
  work.count = program.count;
  work.per_pixel = program.per_pixel;
  work.measured_after = program.measured_after;
  work.moment_count = epilogue.moment_count;
  work.in_channels = program.input_channels;
  work.out_channels = epilogue.channels;
  work.measure = program.measure;
  work.flips_rows = epilogue.flips_rows;
  work.flips_columns = epilogue.flips_columns;
  work.is_folded =
      work.in_channels == 1 && work.out_channels == 1 && !program.flips() &&
      std::none_of(work.instructions, work.instructions + work.count,
                   [](const Instruction& instruction) { return instruction.mixes_channels(); });
  work.is_planar = !work.is_folded && (epilogue.channels_first || work.out_channels == 1);
  work.converts = work.is_planar || work.per_pixel < work.count || work.moment_count > 0 ||
                  work.out_dtype != epilogue.dtype;
  const bool measures_channels =
      work.measure == Measure::kRange || work.measure == Measure::kHistogram;
  work.shares_table = work.is_folded || (work.moment_count <= 1 && !measures_channels);
  work.in = item.inputs[0].data;
  if (!program.flips() && (work.in_channels == 3 || work.is_folded)) {
    work.in_bytes = work.pixels * work.in_channels * SizeOf(epilogue.dtype);
  }
  work.out = item.outputs[0].data;
  if (work.measure != Measure::kNothing) {
    work.totals = {static_cast<uint32_t*>(item.scratch), sizeof(Statistics) / sizeof(uint32_t)};
  }
  if (program.flips() || work.in_channels == 1) work.width = gpu::Divider(epilogue.width);
  // Short slices stream best, and longer ones spread a block's start over more arithmetic.
  work.strips_per_slice = epilogue.dtype == DType::kUint8 && work.per_pixel > 0 ? 16 : 8;
  work.out_bytes = SizeOf(work.out_dtype);
  work.covered = work.is_folded ? (work.pixels + 2) / 3 : work.pixels;
  return work;
}

// Whether it is one instruction, with no epilogue.
bool IsLone(const ProgramWork& work, DType dtype) {
  const bool makes_gray = work.in_channels == 3 && work.instructions[0].code == Code::kGray;
  // Two kernels read an image twice, which suits only one too large to stay in a cache.
  const bool suits_two_kernels =
      work.measure != Measure::kHistogram && !work.is_folded && work.in_bytes > (2 << 20);
  return (work.measure == Measure::kNothing || suits_two_kernels) && work.count == 1 &&
         work.in_bytes > 0 && work.out_dtype == dtype && work.moment_count == 0 &&
         work.is_planar == (makes_gray && work.out_channels == 1);
}

template <class T>
void EnqueuePrograms(gpu::Launcher& launcher, const Launch& launch) {
  gpu::Batch batch(launcher, launch);
  std::vector<ProgramWork> works = DescribeItems(batch.launch(), WorkOf);
  std::vector<LoneWork> lone;
  for (const ProgramWork& work : works) {
    lone.push_back({work, work.instructions[0]});
    if (!IsLone(work, DTypeOf<T>()) || lone.back().kind() != lone.front().kind()) {
      const bool waits_on_memory = sizeof(T) > 1 && work.count == 1;
      return RunInSlices<ProgramOp<T>>(batch, std::move(works), waits_on_memory);
    }
  }
  EnqueueLone(batch, DTypeOf<T>(), std::move(lone));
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
