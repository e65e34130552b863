// Rows are reduced to bit masks with vector comparisons. Threads build the forest for bands of
// rows, which are then joined at their seams.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <vector>

#include "kernels/cpu/interruption.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/ops/components/components.h"
#include "kernels/ops/components/params.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/ops/components/cpu.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opwelld::components::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kWordBits = 64;

// A bit for each of 64 pixels. Only these decide where the kernel reads and writes, since a caller
// can change its pixels meanwhile.
struct Word {
  uint64_t foreground, starts, joins_up;
};

struct Row {
  // Its runs are numbered from `first` up to `end`.
  int32_t first, end;
  bool starts_a_band;
};

// An image's scratch memory.
struct Forest {
  explicit Forest(const Image& image)
      : words_across((image.width - 1) / kWordBits + 1),
        words(static_cast<Word*>(image.scratch)),
        rows(reinterpret_cast<Row*>(words + int64_t{image.height} * words_across)),
        parents(reinterpret_cast<int32_t*>(rows + image.height) + 1) {}

  Word* WordsOf(int y) const { return words + int64_t{y} * words_across; }

  int words_across;
  Word* words;
  Row* rows;
  // A band's runs are numbered from its first pixel's index. In the end they hold the labels. A
  // vector may read one before them, and a few after.
  int32_t* parents;
};

// Compares 64 pixels with those to their left and those above. `starts` is only where they differ.
template <class Bits>
HWY_INLINE Word Compare(const Bits* pixels, const Bits* left, const Bits* above, Params params) {
  constexpr hn::CappedTag<Bits, kWordBits> kTag;
  constexpr hn::RebindToSigned<decltype(kTag)> kSigned;
  const auto bits_of = [](auto tag, auto mask) HWY_ATTR {
    uint64_t bits = 0;
    hn::StoreMaskBits(tag, mask, reinterpret_cast<uint8_t*>(&bits));
    return bits;
  };
  const auto magnitude = hn::Set(kTag, static_cast<Bits>(params.magnitude));
  const auto greatest = hn::BitCast(kSigned, hn::Set(kTag, static_cast<Bits>(params.greatest)));
  uint64_t zeros = 0, nans = 0, as_left = 0, as_above = 0;
  for (size_t x = 0; x < kWordBits; x += hn::Lanes(kTag)) {
    const auto own = hn::LoadU(kTag, pixels + x), size = hn::And(own, magnitude);
    zeros |= bits_of(kTag, hn::Eq(size, hn::Zero(kTag))) << x;
    as_left |= bits_of(kTag, hn::Eq(own, hn::LoadU(kTag, left + x))) << x;
    as_above |= bits_of(kTag, hn::Eq(own, hn::LoadU(kTag, above + x))) << x;
    if (sizeof(Bits) > 1 && params.greatest < params.magnitude) {
      nans |= bits_of(kSigned, hn::Gt(hn::BitCast(kSigned, size), greatest)) << x;
    }
  }
  return {~zeros, ~as_left | nans, as_above & ~nans & ~zeros};
}

// Fills in a row's words, and returns its count of runs.
template <class Bits>
int FindRuns(const Image& image, int y, Word* words) {
  const Bits* row = static_cast<const Bits*>(image.in) + int64_t{y} * image.width;
  const Bits* above = y > 0 ? row - image.width : row;
  const int64_t pixels_left = int64_t{image.height - y} * image.width;
  int runs = 0;
  uint64_t carry = 0;
  for (int x = 0; x < image.width; x += kWordBits) {
    const int count = std::min(kWordBits, image.width - x);
    Word word;
    if ((x > 0 || y > 0) && x + kWordBits <= pixels_left) {
      word = Compare(row + x, row + x - 1, above + x, image.params);
    } else {
      Bits padded[1 + kWordBits] = {x > 0 ? row[x - 1] : Bits{}}, padded_above[kWordBits] = {};
      std::copy_n(row + x, count, padded + 1);
      std::copy_n(above + x, count, padded_above);
      word = Compare(padded + 1, padded, padded_above, image.params);
    }
    word.foreground &= ~uint64_t{0} >> (kWordBits - count);
    word.starts = (word.starts | ~(word.foreground << 1 | carry)) & word.foreground;
    carry = word.foreground >> (kWordBits - 1);
    runs += std::popcount(word.starts);
    *words++ = word;
  }
  return runs;
}

void JoinToRowAbove(const Forest& forest, int y) {
  int32_t* parents = forest.parents;
  const Word *own = forest.WordsOf(y), *above = forest.WordsOf(y - 1);
  int run = forest.rows[y].first - 1, run_above = forest.rows[y - 1].first - 1;
  for (const Word* end = own + forest.words_across; own != end; ++own, ++above) {
    // Two runs need joining only where they first overlap.
    uint64_t links = own->joins_up & own->foreground & above->foreground;
    for (links &= own->starts | above->starts; links != 0; links &= links - 1) {
      const uint64_t so_far = links ^ (links - 1);
      const int first = FindRoot(parents, run + std::popcount(own->starts & so_far));
      // This is nearly always the root, and going there takes no branch.
      const int near_root = parents[parents[run_above + std::popcount(above->starts & so_far)]];
      const int second = FindRoot(parents, near_root);
      parents[std::max(first, second)] = std::min(first, second);
    }
    run += std::popcount(own->starts);
    run_above += std::popcount(above->starts);
  }
}

// For each of eight pixels, the runs that start after the first pixel and up to that one.
constexpr auto kRunsAfterFirst = [] {
  std::array<std::array<int32_t, 8>, 128> table{};
  for (uint32_t starts = 0; starts < table.size(); ++starts) {
    for (int x = 0; x < 8; ++x) table[starts][x] = std::popcount(starts & ((1U << x) - 1));
  }
  return table;
}();

// `labels` is that of the run before the word's first.
HWY_INLINE void WriteWord(const Word& word, const int32_t* labels, int32_t* out) {
  constexpr hn::CappedTag<int32_t, 8> kTag;
  constexpr int kLanes = hn::MaxLanes(kTag);
  uint64_t starts = word.starts, foreground = word.foreground;
  OPWELL_UNROLL
  for (int x = 0; x < kWordBits; x += kLanes, starts >>= kLanes, foreground >>= kLanes) {
    const uint32_t own = starts & ((1U << kLanes) - 1);
    const auto runs = hn::SetTableIndices(kTag, kRunsAfterFirst[own >> 1].data());
    const auto all = hn::TableLookupLanes(hn::LoadU(kTag, labels + (own & 1)), runs);
    const auto mask = hn::LoadMaskBits(kTag, reinterpret_cast<const uint8_t*>(&foreground));
    hn::StoreU(hn::IfThenElseZero(mask, all), kTag, out + x);
    labels += std::popcount(own);
  }
}

}  // namespace

void BuildBand(const Image& image, DType bits, int begin, int end) {
  const Forest forest(image);
  BitTypes::Visit(bits, [&]<class Bits>(Bits) {
    int first = begin * image.width;
    for (int y = begin; y < end; ++y) {
      const int next = first + FindRuns<Bits>(image, y, forest.WordsOf(y));
      forest.rows[y] = {first, next, y == begin};
      for (; first < next; ++first) forest.parents[first] = first;
      if (y > begin) JoinToRowAbove(forest, y);
    }
  });
}

// Joins the bands, and replaces each run's parent with its label.
void NumberRuns(const Image& image) {
  const Forest forest(image);
  for (int y = 1; y < image.height; ++y) {
    if (forest.rows[y].starts_a_band) JoinToRowAbove(forest, y);
  }
  int32_t count = 0;
  for (int y = 0; y < image.height; ++y) {
    const Row row = forest.rows[y];
    if (row.starts_a_band) StopIfInterrupted();
    for (int run = row.first; run < row.end; ++run) {
      const int32_t parent = forest.parents[run];
      // A root finds the next label here, and any other run finds its parent's.
      forest.parents[run] = count + 1;
      forest.parents[run] = forest.parents[parent];
      count += parent == run ? 1 : 0;
    }
  }
  *image.count = count;
}

void WriteLabels(const Image& image, int begin, int end) {
  const Forest forest(image);
  for (int y = begin; y < end; ++y) {
    const int32_t* labels = forest.parents + forest.rows[y].first - 1;
    const Word* word = forest.WordsOf(y);
    int32_t* out = image.labels + int64_t{y} * image.width;
    for (int left = image.width; left > 0; left -= kWordBits, out += kWordBits, ++word) {
      int32_t last[kWordBits];
      WriteWord(*word, labels, left < kWordBits ? last : out);
      if (left < kWordBits) std::copy_n(last, left, out);
      labels += std::popcount(word->starts);
    }
  }
}

}  // namespace opwelld::components::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opwelld::components {

HWY_EXPORT(BuildBand);
HWY_EXPORT(NumberRuns);
HWY_EXPORT(WriteLabels);

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  const auto for_each_band = [&](auto work) {
    pool.ForEachBand(
        launch.count,
        [&](int item) {
          const Image image = ImageOf(launch.items[item]);
          return ThreadPool::Rows{image.height, image.width};
        },
        [&](int item, int begin, int end) { work(item, ImageOf(launch.items[item]), begin, end); });
  };
  for (int item = 0; item < launch.count; ++item) *ImageOf(launch.items[item]).count = 0;
  std::vector<std::atomic<int>> rows_built(launch.count);
  for_each_band([&](int item, const Image& image, int begin, int end) {
    HWY_DYNAMIC_DISPATCH(BuildBand)(image, static_cast<DType>(launch.variant), begin, end);
    const int built = rows_built[item] += end - begin;
    if (built == image.height) HWY_DYNAMIC_DISPATCH(NumberRuns)(image);
  });
  for_each_band([&](int /*item*/, const Image& image, int begin, int end) {
    HWY_DYNAMIC_DISPATCH(WriteLabels)(image, begin, end);
  });
}

}  // namespace opwelld::components
#endif
