// A run of a row at a time, in plain loops that the compiler vectorises for each of Highway's
// targets. Only the loops that read the input go pixel by pixel.
#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/epilogue/row_epilogue.h"
#include "kernels/ops/grid/field.h"
#include "kernels/ops/grid/grid.h"
#include "kernels/ops/grid/sample.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/grid/cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::grid::HWY_NAMESPACE {
namespace {

constexpr int kRun = 256;

struct Points {
  float u[kRun], v[kRun];
  int count;

  Point operator[](int i) const { return {u[i], v[i]}; }
};

template <Mapping kMapping>
HWY_NOINLINE HWY_FLATTEN void Locate(const Image image, int first, int row,
                                     Points& HWY_RESTRICT points) {
  for (int i = 0, count = points.count; i < count; ++i) {
    const Point point = SourceOf(image, kMapping, first + i, row);
    points.u[i] = point.u;
    points.v[i] = point.v;
  }
}

template <class T, int kChannels>
HWY_FLATTEN void CopyNearest(const Image image, const Points& points, T* out) {
  const int count = points.count;
  int sources[kRun];
  for (int i = 0; i < count; ++i) sources[i] = NearestPixel(image, points[i]);
  T fill[kChannels];
  for (int c = 0; c < kChannels; ++c) {
    fill[c] = static_cast<const T*>(image.fill)[image.fill_per_channel ? c : 0];
  }
  const T* in = static_cast<const T*>(image.in);
  for (int i = 0; i < count; ++i, out += kChannels) {
    std::memcpy(out, sources[i] < 0 ? fill : in + sources[i] * kChannels, sizeof(fill));
  }
}

// Replaces the positions of pixels with words whose low bytes are their channels. A pixel that is
// outside has no weight, so the first stands in for it. The image has at least two.
template <int kChannels>
HWY_NOINLINE HWY_FLATTEN void LoadWords(const Image& image, int count, int* HWY_RESTRICT pixels) {
  const auto* in = static_cast<const uint8_t*>(image.in);
  if constexpr (kChannels == 1) {
    for (int i = 0; i < count; ++i) pixels[i] = in[std::max(pixels[i], 0)];
  } else {
    // A pixel is read with the byte after it, which the last one lacks.
    const int last = image.in_height * image.in_width - 1;
    int words[kRun], last_word = 0;
    std::memcpy(&last_word, in + last * kChannels, kChannels);
    for (int i = 0; i < count; ++i) words[i] = kChannels * std::clamp(pixels[i], 0, last - 1);
    HWY_UNROLL(4)
    for (int i = 0; i < count; ++i) std::memcpy(&words[i], in + words[i], sizeof(int));
    for (int i = 0; i < count; ++i) pixels[i] = pixels[i] == last ? last_word : words[i];
  }
}

// Blends the bytes that are `shift` bits up in the taps, into the same place in `words`.
template <bool kHasFill>
HWY_NOINLINE HWY_FLATTEN void BlendChannel(const float (&weights)[4][kRun],
                                           const int (&taps)[4][kRun], int count, int shift,
                                           float fill, int* HWY_RESTRICT words) {
  for (int i = 0; i < count; ++i) {
    const auto tap = [&](int t) { return static_cast<float>(taps[t][i] >> shift & 0xFF); };
    const float value = Blend({weights[0][i], weights[1][i], weights[2][i], weights[3][i]},
                              {tap(0), tap(1), tap(2), tap(3)}, kHasFill, fill);
    words[i] |= static_cast<int>(Rounded<uint8_t>(value)) << shift;
  }
}

// Bilinear sampling of bytes, with the channels of each tap packed in a word.
template <int kChannels>
HWY_NOINLINE HWY_FLATTEN void BlendBytes(const Image image, const Points& points, uint8_t* out) {
  const int count = points.count;
  int taps[4][kRun];
  float weights[4][kRun];
  for (int i = 0; i < count; ++i) {
    const Cell cell = CellOf(image, points[i]);
    OPWELL_UNROLL
    for (int t = 0; t < 4; ++t) taps[t][i] = cell.pixels[t], weights[t][i] = cell.weights[t];
  }

  for (int* run : taps) LoadWords<kChannels>(image, count, run);

  int words[kRun];
  std::fill_n(words, count, 0);
  for (int c = 0; c < kChannels; ++c) {
    const float fill = static_cast<const float*>(image.fill)[image.fill_per_channel ? c : 0];
    if (image.has_fill) {
      BlendChannel<true>(weights, taps, count, 8 * c, fill, words);
    } else {
      BlendChannel<false>(weights, taps, count, 8 * c, fill, words);
    }
  }
  // A three-byte pixel goes as a whole word, whose last byte the next pixel overwrites.
  constexpr int kStore = kChannels == 1 ? 1 : 4;
  for (int i = 0; i < count - 1; ++i, out += kChannels) std::memcpy(out, &words[i], kStore);
  std::memcpy(out, &words[count - 1], kChannels);
}

template <class Path, class T = typename Path::Element>
HWY_FLATTEN void SampleRun(const Image image, const Points& points, T* out) {
  constexpr int kChannels = Path::kChannels != 0 ? Path::kChannels : 1;
  if (image.channels == kChannels) {
    if constexpr (Path::kInterpolation == Interpolation::kNearest) {
      return CopyNearest<T, kChannels>(image, points, out);
    } else if constexpr (std::is_same_v<T, uint8_t>) {
      if (image.in_height * image.in_width > 1) return BlendBytes<kChannels>(image, points, out);
    }
  }
  for (int i = 0; i < points.count; ++i) {
    SamplePixel<Path>(image, points[i], out + i * image.channels);
  }
}

template <class Path, class T = typename Path::Element>
HWY_NOINLINE void SampleRow(const Image& image, int row, T* out) {
  Points points;
  for (int first = 0; first < image.out_width; first += kRun) {
    points.count = std::min(kRun, image.out_width - first);
    if (image.grid.mapping == Mapping::kAffine) {
      Locate<Mapping::kAffine>(image, first, row, points);
    } else if (image.grid.mapping == Mapping::kPerspective) {
      Locate<Mapping::kPerspective>(image, first, row, points);
    } else {
      Locate<Mapping::kElastic>(image, first, row, points);
    }
    SampleRun<Path>(image, points, out + first * image.channels);
  }
}

template <class Path, class T = typename Path::Element>
void SampleRows(CpuRunner runner, const Item& item, int begin, int end) {
  const Image image = ImageOf(runner, item);
  const int length = image.out_width * image.channels;
  if constexpr (Path::kChannels == 3) {
    if (const Epilogue* epilogue = EpilogueOf(item)) {
      RowEpilogue store(TargetOf(runner, *epilogue, item));
      std::vector<T> pixels(length);
      for (int row = begin; row < end; ++row) {
        SampleRow<Path>(image, row, pixels.data());
        std::copy(pixels.begin(), pixels.end(), store.row());
        store.Store(row);
      }
      return;
    }
  }
  for (int row = begin; row < end; ++row) {
    SampleRow<Path>(image, row, static_cast<T*>(item.outputs[0].data) + row * length);
  }
}

}  // namespace

void SampleBand(CpuRunner runner, const Launch& launch, int item, int begin, int end) {
  VisitPath(launch, [&]<class T, Interpolation kHow, int kChannels>(Path<T, kHow, kChannels>) {
    // Only the images that can have an epilogue get code for their number of channels.
    constexpr bool kIsRgb = kChannels == 3 && sizeof(T) != 2;
    SampleRows<Path<T, kHow, kIsRgb ? 3 : 0>>(runner, launch.items[item], begin, end);
  });
}

}  // namespace opwelld::grid::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::grid {

HWY_EXPORT(SampleBand);

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  CpuRunner runner(pool);
  MakeDisplacements(runner, launch);
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const Image image = ImageOf(runner, launch.items[item]);
        return ThreadPool::Rows{image.out_height, int64_t{image.out_width} * image.channels};
      },
      [&](int item, int begin, int end) {
        HWY_DYNAMIC_DISPATCH(SampleBand)(runner, launch, item, begin, end);
      });
}

}  // namespace opwelld::grid
#endif
