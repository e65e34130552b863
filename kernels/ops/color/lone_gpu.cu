// One instruction takes about as long as a copy, if its kernel needs few registers and starts its
// loads at once. The kernel for whole programs does neither.
#include <type_traits>
#include <utility>

#include "kernels/ops/color/hue.cuh"
#include "kernels/ops/color/lone.cuh"
#include "kernels/ops/color/map.cuh"

namespace opwelld::color {
namespace {

template <class T>
OPWELL_DEVICE Rgb PixelOf(const typename Strip<T>::Triple& triple, int index) {
  return {Strip<T>::ValueOf(triple, 3 * index), Strip<T>::ValueOf(triple, 3 * index + 1),
          Strip<T>::ValueOf(triple, 3 * index + 2)};
}

// Calls change(pixels) on kTriples of a strip's triples at a time.
template <int kTriples, class T, class Change>
OPWELL_DEVICE void ChangePixels(Strip<T>& strip, Change change) {
  constexpr int kPerWord = Strip<T>::kPerWord;
#pragma unroll
  for (int first = 0; first < Strip<T>::kTriples; first += kTriples) {
    Rgb pixels[kTriples * kPerWord];
#pragma unroll
    for (int i = 0; i < kTriples * kPerWord; ++i) {
      pixels[i] = PixelOf<T>(strip.words[first + i / kPerWord], i % kPerWord);
    }
    change(pixels);
#pragma unroll
    for (int t = 0; t < kTriples; ++t) {
      strip.Set(first + t, [&](int i) { return pixels[t * kPerWord + i / 3][i % 3]; });
    }
  }
}

// As VisitInstruction, for any instruction but equalization. `statistics` are the image's.
template <class T, bool kMeasures, class Visit>
OPWELL_DEVICE void VisitLone(Instruction instruction, Visit visit,
                             const Statistics* statistics = nullptr, int pixels = 0) {
  __builtin_assume(instruction.code != Code::kEqualize);
  __builtin_assume((instruction.code == Code::kContrast ||
                    instruction.code == Code::kAutocontrast) == kMeasures);
  if constexpr (kMeasures) {
    Measured measured;
    statistics = gpu::AsGlobal(statistics);
    if (instruction.code == Code::kContrast) {
      measured.mean = Arithmetic<T>::Mean(*statistics, pixels);
      return VisitInstruction<T, false>({Code::kContrast, instruction.a, instruction.b}, measured,
                                        visit);
    }
#pragma unroll
    for (int c = 0; c < 3; ++c)
      Arithmetic<T>::ReadRange(*statistics, c, measured.low[c], measured.divisor[c]);
    VisitInstruction<T, false>({Code::kAutocontrast}, measured, visit);
  } else {
    // As a local variable, it would take room on the stack.
    __shared__ Measured unused;
    VisitInstruction<T, true>(instruction, unused, visit);
  }
}

// An instruction that takes each element by itself.
template <class T>
struct ElementOp {
  using InArgument = void;

  Instruction instruction;
  int size;
  const T* in;
  T* out;

  static ElementOp Of(const LoneWork& work) {
    return {work.instruction, work.in_bytes / int{sizeof(T)}, static_cast<const T*>(work.in),
            static_cast<T*>(work.out)};
  }

  OPWELL_DEVICE Loading<T> Load(int at) const { return {in, at, size}; }
};

// Bytes go through a table, or one for each channel if kMeasures. A measured image is RGB.
template <bool kMeasures>
struct TableOp : ElementOp<uint8_t> {
  const Statistics* statistics;

  static TableOp Of(const LoneWork& work) {
    return {ElementOp::Of(work), reinterpret_cast<const Statistics*>(work.totals.words)};
  }

  OPWELL_DEVICE static uint8_t* tables() {
    __shared__ uint8_t entries[3 * kByteLevels];
    return entries;
  }

  OPWELL_DEVICE void Prepare() const {
    static_assert(kMapThreads == kByteLevels);
    __builtin_assume(instruction.code < Code::kSaturation);
    const float level = FloatOfByte(threadIdx.x, 0);
    const auto fill = [&](auto apply) {
      const Rgb entry = apply(Rgb{level, level, level});
#pragma unroll
      for (int c = 0; c < (kMeasures ? 3 : 1); ++c) {
        tables()[c * kByteLevels + threadIdx.x] = gpu::TruncateIntoLowByte(entry[c]);
      }
    };
    VisitLone<uint8_t, kMeasures>(instruction, fill, statistics, size / 3);
    __syncthreads();
  }

  OPWELL_DEVICE Chunk Make(int at, const Loading<uint8_t>& loading) const {
    uint32_t table_of[3] = {};
#pragma unroll
    for (uint32_t i = 0; kMeasures && i < 3; ++i)
      table_of[i] = (at + 3 * kChunkBytes + i) % 3 * kByteLevels;
    Chunk chunk = loading.Get();
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      uint32_t levels[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        levels[i] = tables()[WithByte(table_of[(j + i) % 3], chunk.words[j], i)];
      chunk.words[j] = Pack(levels);
    }
    return chunk;
  }
};

// Whether Power has no special case for any of the bases but +0. Those cases take a third of its
// time.
OPWELL_DEVICE bool AreModerate(const Packed<float>& bases, float exponent) {
  bool all = exponent > 0 && exponent <= 6;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    all &= bases.words[i] == 0 || (bases[i] > 0x1p-30F && bases[i] < 0x1p30F);
  return all;
}

struct FloatOp : ElementOp<float> {
  static FloatOp Of(const LoneWork& work) { return {ElementOp::Of(work)}; }

  OPWELL_DEVICE Packed<float> Make(int /*at*/, const Loading<float>& loading) const {
    __builtin_assume(instruction.code < Code::kSaturation);
    const Packed<float> values = loading.Get();
    Packed<float> results = {};
    if (instruction.code == Code::kGamma && instruction.b == 1 &&
        AreModerate(values, instruction.a)) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        results.Put(i, Select(values.words[i] == 0, 0,
                              ModeratePower(Split(values[i]), instruction.a).value));
      }
      return results;
    }
    VisitLone<float, false>(instruction, [&](auto apply) {
#pragma unroll
      for (int i = 0; i < 4; ++i) results.Put(i, apply(Rgb{values[i], values[i], values[i]}).red);
    });
    return results;
  }
};

// An instruction that mixes channels.
template <class T, bool kIsHue>
struct MixingOp : RgbToRgb<T> {
  Instruction instruction;

  static MixingOp Of(const LoneWork& work) {
    return {{static_cast<const T*>(work.in), static_cast<T*>(work.out), work.pixels},
            work.instruction};
  }

  OPWELL_DEVICE void Finish(Strip<T>& strip, int first) const {
    if constexpr (kIsHue && Strip<T>::kBytes) {
      ChangePixels<2>(
          strip, [&](auto& some) { ShiftHuesOfBytes</*kFloors=*/false>(some, instruction.a); });
    } else {
      __builtin_assume(instruction.code >= Code::kSaturation);
      __builtin_assume((instruction.code == Code::kHue) == kIsHue);
      VisitLone<T, false>(instruction, [&](auto apply) {
        ChangePixels<1>(strip, [&](auto& some) {
#pragma unroll
          for (Rgb& pixel : some) pixel = apply(pixel);
        });
      });
    }
    this->Store(strip, first);
  }
};

// To one channel.
template <class T>
struct GrayOp {
  using InArgument = void;

  const T* in;
  T* out;
  int pixels;

  static GrayOp Of(const LoneWork& work) {
    return {static_cast<const T*>(work.in), static_cast<T*>(work.out), work.pixels};
  }

  OPWELL_DEVICE int lead() const { return Strip<T>::LeadFor(out, sizeof(T), /*is_planar=*/true); }

  OPWELL_DEVICE void Finish(const Strip<T>& strip, int first) const {
    constexpr int kPerWord = Strip<T>::kPerWord;
    const bool are_whole = first >= 0 && first + Strip<T>::kPixels <= pixels;
    strip.ForEachTriple(are_whole, [&](const auto& triple, int t, bool is_whole) {
      uint32_t bits[4];
#pragma unroll
      for (int i = 0; i < kPerWord; ++i) {
        const float gray = Arithmetic<T>::Gray(PixelOf<T>(triple, i));
        bits[i] = Strip<T>::kBytes ? gpu::TruncateIntoLowByte(gray) : __float_as_uint(gray);
      }
      const Packed<T, kPerWord> word{{Strip<T>::kBytes ? Pack(bits) : bits[0]}};
      word.Store(gpu::AsGlobal(out), first + (t * kGroupLanes + LaneOfThread()) * kPerWord, pixels,
                 is_whole);
    });
  }
};

struct MeasuredFloatOp : RgbToRgb<float> {
  Instruction instruction;
  const Statistics* statistics;

  static MeasuredFloatOp Of(const LoneWork& work) {
    return {{static_cast<const float*>(work.in), static_cast<float*>(work.out), work.pixels},
            work.instruction,
            reinterpret_cast<const Statistics*>(work.totals.words)};
  }

  OPWELL_DEVICE void Finish(Strip<float>& strip, int first) const {
    const auto change = [&](auto apply) {
      ChangePixels<1>(strip, [&](auto& one) { one[0] = apply(one[0]); });
    };
    VisitLone<float, true>(instruction, change, statistics, pixels);
    Store(strip, first);
  }
};

// It goes backwards, so that what the next kernel reads first is the likeliest to be in a cache.
template <class T>
__global__ void __launch_bounds__(kSliceThreads)
    MeasureKernel(const gpu::GridPart<MeasuredWork> part) {
  __shared__ Statistics statistics;
  const auto item = part[gridDim.y - 1 - blockIdx.y];
  if (blockIdx.x >= item.tiles) return;
  const MeasuredWork& work = item.work;
  const auto slice = static_cast<int>(item.tiles - 1 - blockIdx.x);
  __builtin_assume(!work.is_folded &&
                   (work.measure == Measure::kRange || work.measure == Measure::kMeanOfGray));
  work.Prefetch(slice);
  MeasureSlice<T>(work, slice, statistics, [&](int first, Strip<T>& strip) {
    strip.template Load<Order::kPixels>(static_cast<const T*>(work.in), 3 * first, work.elements());
  });
  AddStatistics(work.measure, statistics, work.statistics());
}

template <class T>
void EnqueueMeasuring(gpu::Batch& batch, const std::vector<LoneWork>& works) {
  std::vector<Totals> totals;
  std::vector<gpu::Tiled<MeasuredWork>> items;
  for (MeasuredWork work : works) {
    work.strips_per_slice = 16;
    totals.push_back(work.totals);
    items.push_back(gpu::Cover(work, {work.covered + Strip<T>::kMostLead},
                               {work.strips_per_slice * Strip<T>::kPixels}));
  }
  ClearTotals(batch, totals);
  batch.Run(MeasureKernel<T>, items, kSliceThreads);
}

template <class T>
void Enqueue(gpu::Batch& batch, const std::vector<LoneWork>& works) {
  using Elements = std::conditional_t<Strip<T>::kBytes, TableOp<false>, FloatOp>;
  switch (works[0].kind()) {
    case LoneWork::Kind::kElements:
      return Map<Elements>(batch, works, Elements::Of);
    case LoneWork::Kind::kMixing:
      return MapPixels<MixingOp<T, false>>(batch, works, MixingOp<T, false>::Of);
    case LoneWork::Kind::kHue:
      return MapPixels<MixingOp<T, true>>(batch, works, MixingOp<T, true>::Of);
    case LoneWork::Kind::kGray:
      return MapPixels<GrayOp<T>>(batch, works, GrayOp<T>::Of);
    case LoneWork::Kind::kMeasuring:
      EnqueueMeasuring<T>(batch, works);
      if constexpr (Strip<T>::kBytes) {
        return Map<TableOp<true>>(batch, works, TableOp<true>::Of);
      } else {
        return MapPixels<MeasuredFloatOp>(batch, works, MeasuredFloatOp::Of);
      }
  }
}

// Whether the batch's images can be taken as one, which leaves no block part idle.
bool FormOneRun(const gpu::Batch& batch, const std::vector<LoneWork>& works) {
  if (!batch.is_abridged() || works[0].measure != Measure::kNothing) return false;
  const int64_t in_bytes = works[0].in_bytes,
                out_bytes = works[0].is_planar ? in_bytes / 3 : in_bytes;
  return in_bytes * batch.count() < (1 << 30) &&
         Distance(works[0].in, works[1].in) == static_cast<uint64_t>(in_bytes) &&
         Distance(works[0].out, works[1].out) == static_cast<uint64_t>(out_bytes);
}

}  // namespace

void EnqueueLone(gpu::Batch batch, DType dtype, std::vector<LoneWork> works) {
  if (FormOneRun(batch, works)) {
    works.resize(1);
    works[0].in_bytes *= batch.count();
    works[0].pixels *= batch.count();
    batch.TakeAsOne();
  }
  (dtype == DType::kUint8 ? Enqueue<uint8_t> : Enqueue<float>)(batch, works);
}

}  // namespace opwelld::color
