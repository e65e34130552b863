// The forest's nodes are runs of equal pixels. Threads build it for bands of rows, which are then
// joined at their seams.
#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/cpu/thread_pool.h"
#include "kernels/ops/components/components.h"
#include "kernels/ops/components/params.h"

namespace opwelld::components {
namespace {

constexpr int kWordBits = 32;

// In place of a root's parent: its rank among the roots of its row, below kBackground.
constexpr int32_t EncodeRank(int32_t rank) { return kBackground - 1 - rank; }

// Only this decides where the kernel reads and writes, since a caller can change its pixels
// meanwhile.
struct Row {
  Row(const Image& image, int y)
      : first(y * image.width),
        words((image.width + kWordBits - 1) / kWordBits),
        tally(image.parents[image.pixels() + int64_t{y} * (words + 1)]),
        starts(reinterpret_cast<uint32_t*>(&tally + 1)) {}

  int CountRuns() const {
    int count = 0;
    for (int word = 0; word < words; ++word) count += std::popcount(starts[word]);
    return count;
  }

  // The index of its first pixel, and of its first run. The other runs follow that.
  int first;
  int words;
  // First whether a band starts here, then how many roots it has, and last how many come before it.
  int32_t& tally;
  // A bit for each pixel at which a run starts.
  uint32_t* starts;
};

template <class BitsOfWord, class Visit>
void ForEachSetBit(int words, BitsOfWord bits_of, Visit visit) {
  for (int word = 0; word < words; ++word) {
    for (uint32_t bits = bits_of(word); bits != 0; bits &= bits - 1) {
      visit(word * kWordBits + std::countr_zero(bits));
    }
  }
}

// Which of 32 pixels start a run. It reads the pixel before them too.
template <class Bits>
uint32_t StartsAmong(const Bits* pixels, Params params) {
  const auto magnitude = static_cast<Bits>(params.magnitude);
  const auto greatest = static_cast<Bits>(params.greatest);
  uint8_t starts[kWordBits];
  for (int x = 0; x < kWordBits; ++x) {
    starts[x] = static_cast<uint8_t>(pixels[x] != pixels[x - 1]) |
                static_cast<uint8_t>(static_cast<Bits>(pixels[x] & magnitude) > greatest);
  }
  uint32_t bits = 0;
  for (int x = 0; x < kWordBits; x += 8) {
    uint64_t eight = 0;
    std::memcpy(&eight, starts + x, sizeof(eight));
    // Gathers the low bit of each byte.
    bits |= static_cast<uint32_t>(eight * 0x0102040810204080 >> 56) << x;
  }
  return bits;
}

template <class Bits>
void FindRuns(const Image& image, const Row& row) {
  const Bits* in = static_cast<const Bits*>(image.in) + row.first;
  for (int word = 0; word < row.words; ++word) {
    const int x = word * kWordBits, count = std::min(kWordBits, image.width - x);
    if (word > 0 && count == kWordBits) {
      row.starts[word] = StartsAmong(in + x, image.params);
      continue;
    }
    Bits padded[1 + kWordBits] = {word > 0 ? in[x - 1] : Bits{}};
    std::copy_n(in + x, count, padded + 1);
    row.starts[word] = StartsAmong(padded + 1, image.params) & (~0U >> (kWordBits - count));
  }
  row.starts[0] |= 1;
  int run = row.first;
  ForEachSetBit(
      row.words, [&](int word) { return row.starts[word]; },
      [&](int x) {
        image.parents[run] = image.params.IsForeground(in[x]) ? run : kBackground;
        ++run;
      });
}

template <class Bits>
void JoinToRowAbove(const Image& image, int y) {
  const auto* in = static_cast<const Bits*>(image.in);
  int32_t* parents = image.parents;
  const Row row(image, y), above(image, y - 1);
  int run = row.first - 1, run_above = above.first - 1;
  ForEachSetBit(
      row.words, [&](int word) { return row.starts[word] | above.starts[word]; },
      [&](int x) {
        run += static_cast<int>(row.starts[x / kWordBits] >> x % kWordBits & 1);
        run_above += static_cast<int>(above.starts[x / kWordBits] >> x % kWordBits & 1);
        if (parents[run] == kBackground || parents[run_above] == kBackground) return;
        if (!image.params.Joins(in[row.first + x], in[above.first + x])) return;
        const auto [first, second] =
            std::minmax({FindRoot(parents, run), FindRoot(parents, run_above)});
        parents[second] = first;
      });
}

template <class Bits>
void BuildBand(const Image& image, int begin, int end) {
  for (int y = begin; y < end; ++y) {
    const Row row(image, y);
    row.tally = y == begin ? 1 : 0;
    FindRuns<Bits>(image, row);
    if (y > begin) JoinToRowAbove<Bits>(image, y);
  }
  // Parents come first, so this leaves every run one step from its band's root.
  for (int y = begin; y < end; ++y) {
    const Row row(image, y);
    for (int run = row.first, last = run + row.CountRuns(); run < last; ++run) {
      if (image.parents[run] != kBackground) image.parents[run] = image.parents[image.parents[run]];
    }
  }
}

void RankRoots(const Image& image, const Row& row) {
  int32_t rank = 0;
  for (int run = row.first, last = run + row.CountRuns(); run < last; ++run) {
    if (image.parents[run] == run) image.parents[run] = EncodeRank(rank++);
  }
  row.tally = rank;
}

int32_t LabelOf(const Image& image, int run) {
  if (image.parents[run] == kBackground) return 0;
  while (image.parents[run] >= 0) run = image.parents[run];
  return Row(image, run / image.width).tally + EncodeRank(image.parents[run]) + 1;
}

void WriteLabels(const Image& image, const Row& row) {
  constexpr int kStride = 16;
  int32_t* labels = image.labels + row.first;
  int run = row.first, from = 0;
  const auto fill_up_to = [&](int to) {
    const int32_t label = LabelOf(image, run++);
    // Whole strides are quickest, and the next run mends what they overshoot.
    for (; from < to && from + kStride <= image.width; from += kStride) {
      std::fill_n(labels + from, kStride, label);
    }
    for (; from < to; ++from) labels[from] = label;
    from = to;
  };
  ForEachSetBit(
      row.words, [&](int word) { return row.starts[word] & (word == 0 ? ~1U : ~0U); }, fill_up_to);
  fill_up_to(image.width);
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
  const auto for_each_row = [&](auto work) {
    for_each_band([&](const Image& image, int begin, int end) {
      for (int y = begin; y < end; ++y) work(image, Row(image, y));
    });
  };
  for_each_band(BuildBand<Bits>);
  pool.ParallelFor(launch.count, [&](int64_t item) {
    const Image image = ImageOf(launch.items[item]);
    for (int y = 1; y < image.height; ++y) {
      if (Row(image, y).tally != 0) JoinToRowAbove<Bits>(image, y);
    }
  });
  for_each_row(RankRoots);
  for (int item = 0; item < launch.count; ++item) {
    const Image image = ImageOf(launch.items[item]);
    int32_t count = 0;
    for (int y = 0; y < image.height; ++y) count += std::exchange(Row(image, y).tally, count);
    *image.count = count;
  }
  for_each_row(WriteLabels);
}

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  BitTypes::Visit(static_cast<DType>(launch.variant),
                  [&]<class Bits>(Bits) { Label<Bits>(pool, launch); });
}

}  // namespace opwelld::components
