// Threads build the forests of bands of rows, which are then joined at their seams.
#include <algorithm>
#include <utility>

#include "kernels/cpu/thread_pool.h"
#include "kernels/ops/components/components.h"
#include "kernels/ops/components/params.h"

namespace opwelld::components {
namespace {

// A row's tally says first whether a band starts there, then how many roots it has, and last how
// many come before it.
int32_t* TalliesOf(const Image& image) { return image.parents + image.pixels(); }

// In place of a root's parent: its rank among the roots of its row, below kBackground.
constexpr int32_t EncodeRank(int32_t rank) { return kBackground - 1 - rank; }

// Every pixel of a run starts with the run's first pixel as its parent.
template <class Bits>
void FindRuns(const Image& image, int y) {
  const auto* in = static_cast<const Bits*>(image.in);
  const int end = (y + 1) * image.width;
  for (int i = y * image.width; i < end;) {
    const Bits value = in[i];
    const int first = i++;
    const bool background = !image.params.IsForeground(value);
    if (background || image.params.Joins(value, value)) {
      while (i < end && in[i] == value) ++i;
    }
    std::fill(image.parents + first, image.parents + i, background ? kBackground : first);
  }
}

template <class Bits>
void JoinToRowAbove(const Image& image, int y) {
  const auto* in = static_cast<const Bits*>(image.in);
  int32_t* parents = image.parents;
  const int begin = y * image.width;
  for (int i = begin; i < begin + image.width; ++i) {
    const int up = i - image.width;
    if (!image.params.Joins(in[i], in[up])) continue;
    // Checked again in the forest, since a caller can change its pixels meanwhile.
    if (parents[i] == kBackground || parents[up] == kBackground) continue;
    const auto [first, second] =
        std::minmax({FindRoot(parents, parents[i]), FindRoot(parents, parents[up])});
    parents[second] = first;
    // The rest of these two runs' overlap is now joined too.
    const Bits value = in[i];
    while (i + 1 < begin + image.width && in[i + 1] == value && in[i + 1 - image.width] == value)
      ++i;
  }
}

template <class Bits>
void BuildBand(const Image& image, int begin, int end) {
  for (int y = begin; y < end; ++y) {
    TalliesOf(image)[y] = y == begin ? 1 : 0;
    FindRuns<Bits>(image, y);
    if (y > begin) JoinToRowAbove<Bits>(image, y);
  }
  // Parents come first, so this leaves every pixel one step from its band's root.
  for (int i = begin * image.width; i < end * image.width; ++i) {
    if (image.parents[i] != kBackground) image.parents[i] = image.parents[image.parents[i]];
  }
}

void RankRoots(const Image& image, int y) {
  int32_t rank = 0;
  for (int i = y * image.width; i < (y + 1) * image.width; ++i) {
    if (image.parents[i] == i) image.parents[i] = EncodeRank(rank++);
  }
  TalliesOf(image)[y] = rank;
}

void WriteLabels(const Image& image, int begin, int end) {
  const int32_t* parents = image.parents;
  int32_t last_parent = kBackground, label = 0;
  for (int i = begin * image.width; i < end * image.width; ++i) {
    const int32_t parent = parents[i] < kBackground ? i : parents[i];
    if (parent != last_parent && parent != kBackground) {
      int root = last_parent = parent;
      while (parents[root] >= 0) root = parents[root];
      label = TalliesOf(image)[root / image.width] + EncodeRank(parents[root]) + 1;
    }
    image.labels[i] = parent == kBackground ? 0 : label;
  }
}

template <class Bits>
void Label(ThreadPool& pool, const Launch& launch) {
  const auto for_each_band = [&](auto work) {
    pool.ForEachBand(
        launch.count,
        [&](int item) {
          const Image image = ImageOf(launch.items[item]);
          return ThreadPool::Rows{image.height, image.width};
        },
        [&](int item, int begin, int end) { work(ImageOf(launch.items[item]), begin, end); });
  };
  for_each_band(BuildBand<Bits>);
  pool.ParallelFor(launch.count, [&](int64_t item) {
    const Image image = ImageOf(launch.items[item]);
    for (int y = 1; y < image.height; ++y) {
      if (TalliesOf(image)[y] != 0) JoinToRowAbove<Bits>(image, y);
    }
  });
  for_each_band([](const Image& image, int begin, int end) {
    for (int y = begin; y < end; ++y) RankRoots(image, y);
  });
  for (int item = 0; item < launch.count; ++item) {
    const Image image = ImageOf(launch.items[item]);
    int32_t count = 0;
    for (int y = 0; y < image.height; ++y) count += std::exchange(TalliesOf(image)[y], count);
    *image.count = count;
  }
  for_each_band(WriteLabels);
}

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  BitTypes::Visit(static_cast<DType>(launch.variant),
                  [&]<class Bits>(Bits) { Label<Bits>(pool, launch); });
}

}  // namespace opwelld::components
