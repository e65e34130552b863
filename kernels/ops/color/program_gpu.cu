// Runs colour programs. A block takes a slice of an image, and each of its groups of threads takes
// strips of the slice through the instructions and the tables.
#include <algorithm>
#include <type_traits>
#include <vector>

#include "kernels/core/passes.h"
#include "kernels/ops/color/hue.cuh"
#include "kernels/ops/color/program.h"
#include "kernels/ops/color/slices.cuh"
#include "kernels/ops/color/tuned_gpu.cuh"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::color {
namespace {

struct ProgramWork : Sliced {
  Instruction instructions[kMostInstructions];
  Moments moments[3];
  float scale;
  gpu::Divider width;
  int pixels;
  DType out_dtype;
  uint8_t count, per_pixel, measured_after, moment_count, in_channels, out_channels;
  Measure measure;
  bool flips_rows, flips_columns;
  // A grey image that stays grey is taken three pixels at a time, as if they were one in RGB.
  bool is_folded;
  // False if the per-pixel instructions give the output as it is. Else uint8 goes through tables.
  bool converts;
  bool shares_table;

  OPWELL_DEVICE Statistics& statistics() const {
    return *gpu::AsGlobal(reinterpret_cast<Statistics*>(totals.words));
  }

  // For an input or output that is RGB or folded.
  OPWELL_DEVICE int elements() const { return is_folded ? pixels : 3 * pixels; }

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

// ---- Measuring.

// Every thread of a group gets the result.
template <class Combine>
OPWELL_DEVICE uint32_t ReduceInGroup(uint32_t value, Combine combine) {
  const int lane = LaneOfThread();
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

  OPWELL_DEVICE void AddToRange(float value, int c) {
    greatest[c] = max(greatest[c], Math::Key(value));
    least[c] = min(least[c], Math::Key(value));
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

  OPWELL_DEVICE void MergeRange(bool is_folded, Statistics& image) const {
    const auto greater = [](uint32_t a, uint32_t b) { return a > b ? a : b; };
#pragma unroll
    for (int c = 0; c < 3; ++c) {
      const uint32_t high = ReduceInGroup(greatest[c], greater);
      const uint32_t complement = ReduceInGroup(~least[c], greater);
      if (threadIdx.x % kGroupLanes != 0) continue;
      atomicMax(&image.greatest[is_folded ? 0 : c], high);
      atomicMax(&image.greatest_complement[is_folded ? 0 : c], complement);
    }
  }
};

template <class T>
OPWELL_DEVICE void AddStrip(const ProgramWork& work, int first_pixel, const Strip<T>& strip,
                            Tally<T>& tally, Statistics& statistics) {
  using Math = Arithmetic<T>;
  constexpr int kPerWord = Strip<T>::kPerWord;
  const bool is_folded = work.is_folded;
  // These count from the image's start or from the strip's, so that they fit an int.
  const int before = min(first_pixel, 0), after = first_pixel - before;
  const int size =
      is_folded ? work.pixels - 3 * after : 3 * min(work.pixels - after, Strip<T>::kPixels);
  const auto each_element = [&](auto add) {
    strip.ForEachElement(Order::kPixels, 3 * before, size, add);
  };
  if (work.measure == Measure::kHistogram) {
    int32_t* const counts[] = {statistics.counts[0], statistics.counts[is_folded ? 0 : 1],
                               statistics.counts[is_folded ? 0 : 2]};
    each_element([&](const auto& triple, int i) {
      const int level = Math::kBytes ? WithByte(0, triple[i / kPerWord], i % kPerWord)
                                     : Math::Level(strip.ValueOf(triple, i));
      atomicAdd(counts[i % 3] + level, 1);
    });
  } else if (work.measure == Measure::kRange) {
    each_element(
        [&](const auto& triple, int i) { tally.AddToRange(strip.ValueOf(triple, i), i % 3); });
  } else if (work.measure == Measure::kMeanOfRed) {
    each_element([&](const auto& triple, int i) {
      if (is_folded || i % 3 == 0) tally.AddToSum(strip.ValueOf(triple, i));
    });
  } else {
    each_element([&](const auto& triple, int i) {
      if (i % 3 != 0) return;
      tally.AddToSum(Math::Gray(
          {strip.ValueOf(triple, i), strip.ValueOf(triple, i + 1), strip.ValueOf(triple, i + 2)}));
    });
  }
}

// Leaves a slice's statistics in shared memory.
template <class T>
OPWELL_DEVICE void MeasureSlice(const ProgramWork& work, int slice, Shared& shared) {
  auto* words = reinterpret_cast<uint32_t*>(&shared.statistics);
  for (uint32_t i = threadIdx.x; i < sizeof(Statistics) / 4; i += blockDim.x) words[i] = 0;
  __syncthreads();
  Tally<T> tally;
  work.ForEachStrip<T>(slice, /*is_measuring=*/true, [&](int first) {
    Strip<T> strip;
    if (work.in_channels == 1 && !work.is_folded) {
      Gather(work, first, /*flips=*/false, strip);
    } else {
      strip.template Load<Order::kPixels>(static_cast<const T*>(work.in), 3 * first,
                                          work.elements());
    }
    Execute</*kIsMeasured=*/false>(work, work.measured_after, shared.measured, strip);
    AddStrip(work, first, strip, tally, shared.statistics);
  });
  if (work.measure == Measure::kRange) {
    tally.MergeRange(work.is_folded, shared.statistics);
  } else if (work.measure != Measure::kHistogram) {
    tally.MergeSum(shared.statistics);
  }
  __syncthreads();
}

OPWELL_DEVICE void AddStatistics(Measure measure, const Statistics& slice, Statistics& image) {
  const int thread = threadIdx.x;
  if (measure == Measure::kHistogram) {
    for (int i = thread; i < 3 * kByteLevels; i += blockDim.x) {
      const int32_t count = slice.counts[i / kByteLevels][i % kByteLevels];
      if (count != 0) atomicAdd(&image.counts[i / kByteLevels][i % kByteLevels], count);
    }
  } else if (measure == Measure::kRange && thread < 3) {
    atomicMax(&image.greatest[thread], slice.greatest[thread]);
    atomicMax(&image.greatest_complement[thread], slice.greatest_complement[thread]);
  } else if (measure != Measure::kRange && thread == 0) {
    atomicAdd(&image.sum, slice.sum);
    if (slice.has_nan != 0) atomicOr(&image.has_nan, 1U);
  }
}

// ---- Applying.

// A whole group of threads calls it.
template <class T>
OPWELL_DEVICE void ReadStatistics(const ProgramWork& work, const Statistics& statistics, int c,
                                  Measured& measured) {
  const int source = work.is_folded ? 0 : c;
  if (work.measure == Measure::kHistogram)
    return MakeByteTable(statistics.counts[source], work.pixels, measured.equalized[c]);
  if (LaneOfThread() != 0) return;
  if (work.measure == Measure::kRange) {
    Arithmetic<T>::ReadRange(statistics, source, measured.low[c], measured.divisor[c]);
  } else if (c == 0) {
    measured.mean = Arithmetic<T>::Mean(statistics, work.pixels);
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
    MeasureSlice<T>(work, slice, shared);
  }

  OPWELL_DEVICE static void AddToImage(const Work& work, const Shared& shared) {
    AddStatistics(work.measure, shared.statistics, work.statistics());
  }

  OPWELL_DEVICE static void Apply(const Work& work, int slice, Shared& shared) {
    if (work.totals.count > 0) {
      const Statistics& statistics =
          work.schedule == Schedule::kWhole ? shared.statistics : work.statistics();
      for (int c = threadIdx.x / kGroupLanes; c < 3; c += blockDim.x / kGroupLanes) {
        ReadStatistics<T>(work, statistics, c, shared.measured);
      }
      __syncthreads();
    }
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

template <class T>
void EnqueuePrograms(gpu::Launcher& launcher, const Launch& launch) {
  gpu::Batch batch(launcher, launch);
  RunInSlices<ProgramOp<T>>(batch, DescribeItems(batch.launch(), WorkOf));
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
