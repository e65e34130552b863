#include <algorithm>
#include <cstddef>
#include <cstring>
#include <type_traits>
#include <vector>

#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/color/color.h"
#include "kernels/ops/color/mix.h"

namespace opwelld::color {
namespace {

// Calls use(first element, count, normals) for runs that cover the elements from `begin` to `end`.
template <class Use>
void ForEachRunOfNormals(uint64_t seed, int begin, int end, Use use) {
  constexpr int kRun = 256;
  float normals[kRun];
  for (int first = begin; first < end;) {
    const int skipped = first % 4, count = std::min(kRun - skipped, end - first);
    const int fours = (skipped + count + 3) / 4;
    for (int i = 0; i < fours; ++i) {
      const Four<float> four = RandomNormals(seed, first / 4 + i);
      for (int j = 0; j < 4; ++j) normals[4 * i + j] = four.values[j];
    }
    use(first, count, normals + skipped);
    first += count;
  }
}

// Calls use(row, column, count) for each part of a row among the elements from `begin` to `end`.
template <class Use>
void ForEachPartOfRow(int row_length, int begin, int end, Use use) {
  for (int row = begin / row_length, column = begin % row_length; begin < end; ++row, column = 0) {
    const int count = std::min(row_length - column, end - begin);
    use(row, column, count);
    begin += count;
  }
}

void CopyElements(const MixWork& work, const void* from, int64_t first, int64_t count) {
  const int64_t offset = first * work.element_bytes;
  std::memcpy(static_cast<std::byte*>(work.out) + offset,
              static_cast<const std::byte*>(from) + offset, count * work.element_bytes);
}

struct OverImage {
  static int Count(const MixWork& work) { return work.elements; }
};

struct OverBox {
  static int Count(const MixWork& work) { return work.box.elements(); }
};

struct CopyImage : OverImage {
  static void ApplyToRange(const MixWork& work, int begin, int end) {
    CopyElements(work, work.in, begin, end - begin);
  }
};

struct Paste : OverImage {
  static void ApplyToRange(const MixWork& work, int begin, int end) {
    const Region& box = work.box;
    ForEachPartOfRow(box.row_length, begin, end, [&](int row, int column, int count) {
      const int start = row * box.row_length, stop = column + count;
      const int left = box.Crosses(row) ? std::clamp(box.left, column, stop) : stop;
      const int right = std::clamp(box.left + box.length, left, stop);
      CopyElements(work, work.in, start + column, left - column);
      CopyElements(work, work.other, start + left, right - left);
      CopyElements(work, work.in, start + right, stop - right);
    });
  }
};

template <class T>
struct Fill : OverBox {
  static void ApplyToRange(const MixWork& work, int begin, int end) {
    const Region& box = work.box;
    const auto* fill = static_cast<const T*>(work.other);
    ForEachPartOfRow(box.length, begin, end, [&](int row, int column, int count) {
      T* out = static_cast<T*>(work.out) + box.StartOfRow(row) + column;
      if (work.fill_count == 1 || box.planes > 1) {
        std::fill_n(out, count, fill[work.fill_count == 1 ? 0 : row / box.height]);
        return;
      }
      for (int i = 0, c = column % work.fill_count; i < count; ++i) {
        out[i] = fill[c];
        c = c + 1 == work.fill_count ? 0 : c + 1;
      }
    });
  }
};

template <class T>
struct FillWithNoise : OverBox {
  static constexpr bool kVectorize = true;

  static void ApplyToRange(const MixWork& work, int begin, int end) {
    ForEachRunOfNormals(work.seed, begin, end, [&](int first, int total, const float* normals) {
      ForEachPartOfRow(work.box.length, first, first + total, [&](int row, int column, int count) {
        T* out = static_cast<T*>(work.out) + work.box.StartOfRow(row) + column;
        for (int i = 0; i < count; ++i) out[i] = NoiseAs<T>(normals[i]);
        normals += count;
      });
    });
  }
};

template <class T>
struct Noise : OverImage {
  static constexpr bool kVectorize = true;

  static void ApplyToRange(const MixWork& work, int begin, int end) {
    ForEachRunOfNormals(work.seed, begin, end, [&](int first, int count, const float* normals) {
      const T* in = static_cast<const T*>(work.in) + first;
      T* out = static_cast<T*>(work.out) + first;
      for (int i = 0; i < count; ++i) out[i] = AddNoise(work, in[i], normals[i]);
    });
  }
};

template <class T>
struct Mix : OverImage {
  static constexpr bool kVectorize = true;

  static void Apply(const MixWork& work, int i) {
    static_cast<T*>(work.out)[i] =
        MixUp<T>(work.first, Widen(static_cast<const T*>(work.in)[i]), work.second,
                 Widen(static_cast<const T*>(work.other)[i]));
  }
};

}  // namespace

void RunMixOnCpu(ThreadPool& pool, const Launch& launch) {
  CpuRunner runner(pool);
  const std::vector<MixWork> works = MixWorksOf(runner, launch);
  const bool is_known = VisitMix(launch, [&](auto op, auto element) {
    using T = decltype(element);
    constexpr MixOp kOp = decltype(op)::value;
    if constexpr (kOp == MixOp::kMixUp) {
      runner.Run<Mix<T>>(works);
    } else if constexpr (kOp == MixOp::kAddNoise) {
      runner.Run<Noise<T>>(works);
    } else if constexpr (kOp == MixOp::kCutMix) {
      runner.Run<Paste>(works);
    } else {
      runner.Run<CopyImage>(works);
      runner.Run<std::conditional_t<kOp == MixOp::kErase, Fill<T>, FillWithNoise<T>>>(works);
    }
  });
  if (!is_known) throw UnknownVariant();
}

}  // namespace opwelld::color
