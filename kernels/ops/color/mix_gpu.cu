#include <cstdint>

#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/color/mix.h"
#include "kernels/ops/color/packed.cuh"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::color {
namespace {

template <class T>
OPWELL_DEVICE T* OutputOf(const MixWork& work) {
  return gpu::AsGlobal(static_cast<T*>(work.out));
}

// An Apply takes 16 bytes of the image.
struct OverChunks {
  OPWELL_HOST_DEVICE static int BytesOf(const MixWork& work) {
    return work.elements * work.element_bytes;
  }
  OPWELL_HOST_DEVICE static int Count(const MixWork& work) {
    return (BytesOf(work) + kChunkBytes - 1) / kChunkBytes;
  }

  template <class T>
  OPWELL_DEVICE static Packed<T> Load(const MixWork& work, const void* image, int chunk) {
    const int at = chunk * Packed<T>::kElements;
    return Packed<T>::Load(static_cast<const T*>(image) + at, BytesOf(work) / sizeof(T) - at);
  }

  template <class T>
  OPWELL_DEVICE static void Store(const MixWork& work, int chunk, const Packed<T>& values) {
    const int at = chunk * Packed<T>::kElements;
    values.Store(OutputOf<T>(work) + at, BytesOf(work) / sizeof(T) - at);
  }
};

// An Apply takes four elements of the box.
struct OverBox {
  OPWELL_HOST_DEVICE static int Count(const MixWork& work) { return (work.box.elements() + 3) / 4; }

  // Stores value_of(i, row, column) for the four elements.
  template <class T, class ValueOf>
  OPWELL_DEVICE static void Store(const MixWork& work, int four, ValueOf value_of) {
    const Region& box = work.box;
    int row = 4 * four / box.length, column = 4 * four % box.length, start = box.StartOfRow(row);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (4 * four + i >= box.elements()) return;
      if (column == box.length) start = box.StartOfRow(++row), column = 0;
      OutputOf<T>(work)[start + column] = value_of(i, row, column);
      ++column;
    }
  }
};

struct GpuPasses {
  struct Copy : OverChunks {
    OPWELL_DEVICE static void Apply(const MixWork& work, int chunk) {
      Store(work, chunk, Load<uint8_t>(work, work.in, chunk));
    }
  };

  struct Paste : OverChunks {
    // Bit i is set if byte i of the chunk is in the box.
    OPWELL_DEVICE static uint32_t BytesInBox(const MixWork& work, int chunk) {
      const Region& box = work.box;
      const int size = work.element_bytes, row_bytes = box.row_length * size;
      const int first = chunk * kChunkBytes, end = min(first + kChunkBytes, BytesOf(work));
      uint32_t inside = 0;
      for (int row = first / row_bytes; row * row_bytes < end; ++row) {
        const int left = row * row_bytes + box.left * size - first;
        const int from = max(left, 0), to = min(left + box.length * size, kChunkBytes);
        if (from < to && box.Crosses(row)) inside |= (1U << to) - (1U << from);
      }
      return inside;
    }

    OPWELL_DEVICE static void Apply(const MixWork& work, int chunk) {
      constexpr uint32_t kAll = (1U << kChunkBytes) - 1;
      const uint32_t inside = BytesInBox(work, chunk);
      Chunk result = Load<uint8_t>(work, inside == kAll ? work.other : work.in, chunk);
      if (inside != 0 && inside != kAll) {
        const Chunk partner = Load<uint8_t>(work, work.other, chunk);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          // The first product moves each of four bits to a byte of its own.
          const uint32_t mask = ((inside >> 4 * i & 0xF) * 0x204081 & 0x1010101) * 0xFF;
          result.words[i] = (result.words[i] & ~mask) | (partner.words[i] & mask);
        }
      }
      Store(work, chunk, result);
    }
  };

  template <class T>
  struct Fill : OverBox {
    OPWELL_DEVICE static void Apply(const MixWork& work, int four) {
      Store<T>(work, four, [&](int, int row, int column) {
        int c = 0;
        if (work.fill_count > 1)
          c = work.box.planes > 1 ? row / work.box.height : column % work.fill_count;
        return gpu::LoadReadOnly(static_cast<const T*>(work.other) + c);
      });
    }
  };

  template <class T>
  struct FillWithNoise : OverBox {
    OPWELL_DEVICE static void Apply(const MixWork& work, int four) {
      const Four<float> normals = RandomNormals(work.seed, four);
      Store<T>(work, four, [&](int i, int, int) { return NoiseAs<T>(normals.values[i]); });
    }
  };

  template <class T>
  struct Noise {
    OPWELL_HOST_DEVICE static int Count(const MixWork& work) { return (work.elements + 3) / 4; }

    OPWELL_DEVICE static void Apply(const MixWork& work, int four) {
      const int at = 4 * four;
      const auto values =
          Packed<T, 4>::Load(static_cast<const T*>(work.in) + at, work.elements - at);
      const Four<float> normals = RandomNormals(work.seed, four);
      Packed<T, 4> results = {};
#pragma unroll
      for (int i = 0; i < 4; ++i) results.Put(i, AddNoise(work, values[i], normals.values[i]));
      results.Store(OutputOf<T>(work) + at, work.elements - at);
    }
  };

  template <class T>
  struct Mix : OverChunks {
    OPWELL_DEVICE static void Apply(const MixWork& work, int chunk) {
      const Packed<T> own = Load<T>(work, work.in, chunk),
                      partner = Load<T>(work, work.other, chunk);
      Packed<T> results = {};
#pragma unroll
      for (int i = 0; i < Packed<T>::kElements; ++i)
        results.Put(i, MixUp(work, own[i], partner[i]));
      Store(work, chunk, results);
    }
  };
};

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  gpu::GpuRunner runner(launcher);
  if (!RunMix<GpuPasses>(runner, launch)) launcher.FailUnknownVariant();
}

}  // namespace

gpu::GpuKernel MixKernelForGpu() { return {kMixKernelName, Enqueue}; }

}  // namespace opwelld::color
