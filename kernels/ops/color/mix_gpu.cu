#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/color/map.cuh"
#include "kernels/ops/color/mix.h"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::color {
namespace {

// Copies an image as bytes, but takes its box from a partner or from a fill.
struct Paste {
  using InArgument = void;

  const uint8_t *in, *other;
  uint8_t* out;
  int size;
  gpu::Divider row_bytes, rows;
  // In rows, and in bytes of a row.
  int top, height, left, length;
  // A fill has an element for each of its channels, which lasts for `channel_bytes` of the image.
  bool is_fill;
  int element_bytes;
  gpu::Divider channels, channel_bytes;

  struct Loads : TwoLoads<uint8_t> {
    uint32_t inside = 0;
  };

  static Paste Of(const MixWork& work) {
    const Region& box = work.box;
    const int bytes = work.element_bytes;
    return {static_cast<const uint8_t*>(work.in),
            static_cast<const uint8_t*>(work.other),
            static_cast<uint8_t*>(work.out),
            work.elements * bytes,
            gpu::Divider(std::max(box.row_length, 1) * bytes),
            gpu::Divider(std::max(box.rows, 1)),
            box.top,
            box.height,
            box.left * bytes,
            box.length * bytes,
            work.fill_count > 0,
            bytes,
            gpu::Divider(std::max(work.fill_count, 1)),
            gpu::Divider(box.planes > 1 ? std::max(box.rows * box.row_length, 1) * bytes : bytes)};
  }

  // Bit i is set if byte i of the chunk is in the box.
  OPWELL_DEVICE uint32_t BytesInBox(int at) const {
    const uint32_t first_row = row_bytes.Divide(max(at, 0));
    uint32_t row = first_row - rows.Divide(first_row) * rows.divisor(), inside = 0;
    const auto step = static_cast<int>(row_bytes.divisor());
#pragma unroll 1
    for (int start = static_cast<int>(first_row) * step - at; start < kChunkBytes; start += step) {
      if (row - top < static_cast<uint32_t>(height))
        inside |= BitsBetween(start + left, start + left + length);
      row = row + 1 == rows.divisor() ? 0 : row + 1;
    }
    return inside;
  }

  OPWELL_DEVICE Chunk FillAt(int at) const {
    Chunk fill = {};
#pragma unroll
    for (int i = 0; i < kChunkBytes; ++i) {
      const uint32_t turn = channel_bytes.Divide(max(at + i, 0));
      const uint32_t channel = turn - channels.Divide(turn) * channels.divisor();
      fill.Put(i, gpu::LoadReadOnly(other + channel * element_bytes + (i & (element_bytes - 1))));
    }
    return fill;
  }

  OPWELL_DEVICE Loads Load(int at) const {
    Loads loads;
    loads.inside = BytesInBox(at);
    if (loads.inside != (1U << kChunkBytes) - 1) loads.own = {in, at, size};
    if (loads.inside != 0 && !is_fill) loads.other = {other, at, size};
    return loads;
  }

  OPWELL_DEVICE Chunk Make(int at, const Loads& loads) const {
    if (loads.inside == 0) return loads.own.Get();
    return Choose(loads.inside, is_fill ? FillAt(at) : loads.other.Get(), loads.own.Get());
  }
};

template <class T>
struct Mix {
  using InArgument = void;

  const T *in, *other;
  T* out;
  int size;
  float own_weight, other_weight;

  static Mix Of(const MixWork& work) {
    return {static_cast<const T*>(work.in),
            static_cast<const T*>(work.other),
            static_cast<T*>(work.out),
            work.elements,
            work.first,
            work.second};
  }

  OPWELL_DEVICE TwoLoads<T> Load(int at) const { return {{in, at, size}, {other, at, size}}; }

  OPWELL_DEVICE Packed<T> Make(int /*at*/, const TwoLoads<T>& loads) const {
    const Packed<T> own = loads.own.Get(), partner = loads.other.Get();
    Packed<T> results = {};
#pragma unroll
    for (int i = 0; i < Packed<T>::kElements; ++i) {
      results.Put(i, MixUp<T>(own_weight, FloatOf(own, i), other_weight, FloatOf(partner, i)));
    }
    return results;
  }
};

// An Apply takes four elements of the box.
template <class T>
struct FillWithNoise {
  OPWELL_HOST_DEVICE static int Count(const MixWork& work) { return (work.box.elements() + 3) / 4; }

  OPWELL_DEVICE static void Apply(const MixWork& work, int four) {
    const Four<float> normals = RandomNormals(work.seed, four);
    const Region& box = work.box;
    int row = 4 * four / box.length, column = 4 * four % box.length, start = box.StartOfRow(row);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (4 * four + i >= box.elements()) return;
      if (column == box.length) start = box.StartOfRow(++row), column = 0;
      gpu::AsGlobal(static_cast<T*>(work.out))[start + column++] = NoiseAs<T>(normals.values[i]);
    }
  }
};

template <class T>
struct Noise {
  OPWELL_HOST_DEVICE static int Count(const MixWork& work) { return (work.elements + 3) / 4; }

  OPWELL_DEVICE static void Apply(const MixWork& work, int four) {
    const Loading<T, 4> loading(static_cast<const T*>(work.in), 4 * four, work.elements);
    const Four<float> normals = RandomNormals(work.seed, four);
    const Packed<T, 4> values = loading.Get();
    Packed<T, 4> results = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) results.Put(i, AddNoise(work, values[i], normals.values[i]));
    results.Store(gpu::AsGlobal(static_cast<T*>(work.out)), 4 * four, work.elements);
  }
};

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  gpu::GpuRunner runner(launcher);
  gpu::Batch batch(launcher, launch);
  const bool is_known = VisitMix(launch, [&](auto op, auto element) {
    using T = decltype(element);
    constexpr MixOp kOp = decltype(op)::value;
    if constexpr (kOp == MixOp::kMixUp) {
      Map<Mix<T>>(batch, MixWorksOf(runner, batch.launch()), Mix<T>::Of);
    } else if constexpr (kOp == MixOp::kAddNoise) {
      runner.Run<Noise<T>>(MixWorksOf(runner, launch));
    } else if constexpr (kOp == MixOp::kEraseWithNoise) {
      Map<Paste>(batch, MixWorksOf(runner, batch.launch()), [](MixWork work) {
        work.box.height = 0;
        return Paste::Of(work);
      });
      runner.Run<FillWithNoise<T>>(MixWorksOf(runner, launch));
    } else {
      Map<Paste>(batch, MixWorksOf(runner, batch.launch()), Paste::Of);
    }
  });
  if (!is_known) launcher.FailUnknownVariant();
}

}  // namespace

gpu::GpuKernel MixKernelForGpu() { return {kMixKernelName, Enqueue}; }

}  // namespace opwelld::color
