#include "kernels/ops/color/map.cuh"
#include "kernels/ops/color/slices.cuh"
#include "kernels/ops/color/strip.cuh"
#include "kernels/ops/color/tuned_gpu.cuh"

namespace opwelld::color {
namespace {

// ---- The colour matrix.

template <class T>
struct MatrixOp : RgbToRgb<T> {
  ColorMatrix<float> matrix;

  OPWELL_DEVICE void Finish(Strip<T>& strip, int first) const {
#pragma unroll
    for (int t = 0; t < Strip<T>::kTriples; ++t) {
      strip.Set(t, [&](int i) {
        const int red = i - i % 3;
        const float value = matrix.Times(i % 3, strip.Value(t, red), strip.Value(t, red + 1),
                                         strip.Value(t, red + 2));
        return Strip<T>::kBytes ? Saturate(value) : value;
      });
    }
    this->Store(strip, first);
  }
};

// ---- Blending.

template <class T>
struct BlendOp {
  using InArgument = void;

  Blend blend;
  const T *in, *other;
  float* out;
  int size;

  OPWELL_DEVICE TwoLoads<T, 4> Load(int at) const { return {{in, at, size}, {other, at, size}}; }

  OPWELL_DEVICE Packed<float> Make(int /*at*/, const TwoLoads<T, 4>& loads) const {
    const Packed<T, 4> first = loads.own.Get(), second = loads.other.Get();
    Packed<float> results = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) results.Put(i, blend.Of(FloatOf(first, i), FloatOf(second, i)));
    return results;
  }
};

// ---- Statistics.

constexpr int kClearThreads = 256;

__global__ void __launch_bounds__(kClearThreads) ClearWords(const gpu::GridPart<Totals> part) {
  const Totals totals = part[blockIdx.y].work;
  const uint32_t index = blockIdx.x * kClearThreads + threadIdx.x;
  if (index < totals.words_with_counters()) totals.words[index] = 0;
}

// ---- Equalization. Every count of channels divides a strip, so a thread's bytes keep theirs.

struct EqualizeOp {
  static constexpr int kSlots = kMostTunedChannels * kByteLevels;

  using Element = uint8_t;

  struct Work : Sliced {
    int channels;
  };

  struct Shared {
    int32_t counts[kSlots];
    uint8_t tables[kSlots];
  };

  // The first slot of each byte's channel, for a lane's triples in Order::kMemory.
  struct Slots {
    uint32_t of_byte[3][4];

    OPWELL_DEVICE explicit Slots(const Work& work) {
      const int lead = Strip<uint8_t>::LeadFor(work.out, 1, /*is_planar=*/false);
      const int first = Strip<uint8_t>::FirstOfLane(Order::kMemory, 3 * (4 - lead));
#pragma unroll
      for (int i = 0; i < 12; ++i) {
        const uint32_t at = first + 4 * Strip<uint8_t>::Offset(Order::kMemory, 0, i / 4) + i % 4;
        of_byte[i / 4][i % 4] =
            (work.channels == 3 ? at % 3 : at & (work.channels - 1)) * kByteLevels;
      }
    }
  };

  OPWELL_DEVICE static void Measure(const Work& work, int slice, Shared& shared) {
    const int size = work.in_bytes, slots_used = work.channels * kByteLevels;
    for (int slot = threadIdx.x; slot < slots_used; slot += blockDim.x) shared.counts[slot] = 0;
    __syncthreads();
    const Slots slots(work);
    work.ForEachStrip<uint8_t>(slice, /*is_measuring=*/true, [&](int first) {
      Strip<uint8_t> strip;
      strip.Load<Order::kMemory>(static_cast<const uint8_t*>(work.in), 3 * first, size);
      strip.ForEachElement(Order::kMemory, 3 * first, size, [&](const auto& triple, int i) {
        const uint32_t slot = WithByte(slots.of_byte[i / 4][i % 4], triple[i / 4], i % 4);
        atomicAdd(shared.counts + slot, 1);
      });
    });
    __syncthreads();
  }

  OPWELL_DEVICE static bool AddToImage(const Work& work, const Shared& shared) {
    for (int slot = threadIdx.x; slot < work.channels * kByteLevels; slot += blockDim.x) {
      if (shared.counts[slot] != 0)
        atomicAdd(gpu::AsGlobal(work.totals.words) + slot, shared.counts[slot]);
    }
    return true;
  }

  OPWELL_DEVICE static void Apply(const Work& work, int slice, Shared& shared) {
    const int32_t* counts = work.schedule == Schedule::kWhole
                                ? shared.counts
                                : reinterpret_cast<const int32_t*>(work.totals.words);
    const int size = work.in_bytes;
    for (int c = threadIdx.x / kGroupLanes; c < work.channels; c += blockDim.x / kGroupLanes) {
      work.AwaitTotals();
      MakeByteTable(counts + c * kByteLevels, size / work.channels,
                    shared.tables + c * kByteLevels);
    }
    __syncthreads();
    const Slots slots(work);
    work.ForEachStrip<uint8_t>(slice, /*is_measuring=*/false, [&](int first) {
      Strip<uint8_t> strip;
      strip.Load<Order::kMemory>(static_cast<const uint8_t*>(work.in), 3 * first, size);
      strip.Store(gpu::AsGlobal(static_cast<uint8_t*>(work.out)), 3 * first, size,
                  [&](uint32_t word, int j) {
                    uint32_t levels[4];
#pragma unroll
                    for (int i = 0; i < 4; ++i)
                      levels[i] = shared.tables[WithByte(slots.of_byte[j][i], word, i)];
                    return Packed<uint8_t, 4>{{Pack(levels)}};
                  });
    });
  }
};

}  // namespace

void ClearTotals(gpu::Batch& batch, const std::vector<Totals>& totals) {
  std::vector<gpu::Tiled<Totals>> items;
  items.reserve(totals.size());
  for (const Totals& each : totals) {
    items.push_back(gpu::Cover(each, {each.words_with_counters()}, {kClearThreads}));
  }
  batch.Run(ClearWords, items, kClearThreads);
}

template <CommonType T>
void EnqueueTuned(gpu::Batch& batch, Multiply<T>,
                  const std::vector<Picture<T, ColorMatrix<float>>>& pictures) {
  MapPixels<MatrixOp<T>>(batch, pictures, [](const Picture<T, ColorMatrix<float>>& picture) {
    return MatrixOp<T>{{picture.in, static_cast<T*>(picture.out), picture.pixels()},
                       picture.params};
  });
}

template <CommonType T>
void EnqueueTuned(gpu::Batch& batch, BlendImages<T>,
                  const std::vector<Picture<T, Blend>>& pictures) {
  Map<BlendOp<T>>(batch, pictures, [](const Picture<T, Blend>& picture) {
    return BlendOp<T>{picture.params, picture.in, picture.second, static_cast<float*>(picture.out),
                      picture.elements()};
  });
}

#define OPWELL_INSTANTIATE(T)                                                                  \
  template void EnqueueTuned(gpu::Batch&, Multiply<T>, const std::vector<Multiply<T>::Work>&); \
  template void EnqueueTuned(gpu::Batch&, BlendImages<T>, const std::vector<BlendImages<T>::Work>&)
OPWELL_INSTANTIATE(uint8_t);
OPWELL_INSTANTIATE(Float16);
OPWELL_INSTANTIATE(float);
#undef OPWELL_INSTANTIATE

void EnqueueTuned(gpu::Batch& batch, Equalize<uint8_t>, const BytePictures<Levels>& pictures) {
  std::vector<EqualizeOp::Work> works;
  works.reserve(pictures.size());
  for (const Picture<uint8_t, Levels>& picture : pictures) {
    if (picture.elements() == 0) continue;
    EqualizeOp::Work& work = works.emplace_back();
    work.totals = {reinterpret_cast<uint32_t*>(picture.scratch), picture.channels * kByteLevels};
    work.in = picture.in;
    work.out = picture.out;
    work.out_bytes = 1;
    work.in_bytes = picture.elements();
    work.channels = picture.channels;
    work.covered = (work.in_bytes + 2) / 3;
  }
  RunInSlices<EqualizeOp>(batch, std::move(works));
}

}  // namespace opwelld::color
