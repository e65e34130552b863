#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/thread_pool.h"
#include "kernels/ops/distance/distance.h"
#include "kernels/ops/distance/search.h"

namespace opwelld::distance {
namespace {

// Columns at a time, so that the rows are read in whole cache lines.
constexpr int kStrip = 64;

void SummariseStrip(const Mask& mask, int strip) {
  const int first = strip * kStrip, count = std::min(kStrip, mask.columns() - first);
  for (int word_row = 0; word_row < mask.word_rows(); ++word_row) {
    std::array<uint32_t, kStrip> sites{};
    const int top = word_row * kWordRows;
    for (int bit = 0; bit < std::min(kWordRows, mask.height - top); ++bit) {
      const uint8_t* row = mask.in + (top + bit) * mask.columns() + first;
      for (int i = 0; i < count; ++i) sites[i] |= (row[i] == 0 ? 1U : 0U) << bit;
    }
    for (int i = 0; i < count; ++i)
      mask.words[word_row * mask.columns() + first + i].sites = sites[i];
  }
  for (int i = 0; i < count; ++i) LinkColumn(mask, first + i);
}

template <class Square, class T>
void SearchRows(const Mask& mask, int begin, int end) {
  std::vector<std::byte> space(RowSpaceBytes<Square>(mask.width));
  for (int line = begin * mask.channels; line < end * mask.channels; ++line) {
    const RowSearch<Square, T> row(mask, line / mask.channels, line % mask.channels, space.data());
    for (int x = 0; x < mask.width; ++x) row.Measure(x);
    const int first = row.FirstSpacing();
    for (int spacing = first; spacing > 0; spacing /= kFanOut) {
      for (int x = 0; x < mask.width; x += spacing) row.Solve(x, spacing, spacing == first);
    }
  }
}

}  // namespace

void RunOnCpu(ThreadPool& pool, const Launch& launch) {
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const Mask mask = MaskOf(launch.items[item]);
        return ThreadPool::Rows{(mask.columns() + kStrip - 1) / kStrip,
                                int64_t{kStrip} * mask.height};
      },
      [&](int item, int begin, int end) {
        for (int strip = begin; strip < end; ++strip)
          SummariseStrip(MaskOf(launch.items[item]), strip);
      });
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const Mask mask = MaskOf(launch.items[item]);
        return ThreadPool::Rows{mask.height, mask.columns()};
      },
      [&](int item, int begin, int end) {
        VisitTypes(launch, [&]<class Square, class T>(Square, T) {
          SearchRows<Square, T>(MaskOf(launch.items[item]), begin, end);
        });
      });
}

}  // namespace opwelld::distance
