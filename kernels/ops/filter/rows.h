// What the filters share on the CPU.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "kernels/core/spec.h"
#include "kernels/cpu/interruption.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/epilogue/row_epilogue.h"
#include "kernels/ops/filter/separable.h"

namespace opwelld::filter {

// Fills the margins of a row whose middle holds the image's own pixels.
template <class Value>
inline void PadRow(const Window& window, Value constant, Value* padded) {
  const Axis& across = window.across;
  Value* first = padded + across.before * window.channels;
  for (int beyond = -across.before; beyond < across.taps - 1 - across.before; ++beyond) {
    const int position = beyond < 0 ? beyond : across.size + beyond;
    const int source = across.Source(position);
    for (int c = 0; c < window.channels; ++c) {
      first[position * window.channels + c] =
          source < 0 ? constant : first[source * window.channels + c];
    }
  }
}

// The epilogue in a filter's params, or null.
inline const Epilogue* EpilogueOf(const void* params) {
  const int offset = static_cast<const SeparableParams*>(params)->epilogue_offset;
  if (offset == 0) return nullptr;
  return reinterpret_cast<const Epilogue*>(static_cast<const char*>(params) + offset);
}

// Takes a filter's rows to its output, through its epilogue if it has one.
template <class T>
class RowWriter {
 public:
  explicit RowWriter(const Item& item)
      : out_(static_cast<T*>(item.outputs[0].data)), length_(WindowOf(item).row_length()) {
    if (const Epilogue* epilogue = EpilogueOf(item.params)) {
      epilogue_.emplace(
          EpilogueTarget{*epilogue, reinterpret_cast<const Moments*>(epilogue + 1), out_});
      row_.resize(length_);
    }
  }

  // The caller fills this, and then calls Store.
  T* Row(int y) { return epilogue_ ? row_.data() : out_ + y * length_; }

  void Store(int y) {
    if (!epilogue_) return;
    const T* row = row_.data();
    float* pixels = epilogue_->row();
    for (int i = 0, length = length_; i < length; ++i) {
      // Morphology and medians handle float32 as its bits.
      if constexpr (sizeof(T) == sizeof(float)) {
        pixels[i] = BitCast<float>(row[i]);
      } else {
        pixels[i] = static_cast<float>(Widen(row[i]));
      }
    }
    epilogue_->Store(y);
  }

 private:
  T* out_;
  int length_;
  std::optional<RowEpilogue> epilogue_;
  std::vector<T> row_;
};

// Calls body(item, first row, end row) for bands that start at multiples of unit_of(item) rows.
inline void ForEachBandOfUnits(ThreadPool& pool, const Launch& launch,
                               absl::FunctionRef<int(const Item&)> unit_of,
                               absl::FunctionRef<void(const Item&, int, int)> body) {
  pool.ForEachBand(
      launch.count,
      [&](int index) {
        const Window& window = WindowOf(launch.items[index]);
        const int unit = unit_of(launch.items[index]);
        const int64_t elements = int64_t{unit} * window.row_length();
        const int64_t units = elements > 0 ? DivideRoundingUp(window.rows(), unit) : 0;
        return ThreadPool::Rows{static_cast<int>(units), elements};
      },
      [&](int index, int first, int end) {
        const Item& item = launch.items[index];
        const int unit = unit_of(item);
        body(item, first * unit, std::min(end * unit, WindowOf(item).rows()));
      });
}

// Calls body(item, first row, end row). `padded` adds the rows of the padding.
inline void ForEachBand(ThreadPool& pool, const Launch& launch, bool padded,
                        absl::FunctionRef<void(const Item&, int, int)> body) {
  pool.ForEachBand(
      launch.count,
      [&](int item) {
        const Window& window = WindowOf(launch.items[item]);
        if (padded)
          return ThreadPool::Rows{window.rows() + window.down.taps - 1, window.row_length()};
        return ThreadPool::Rows{window.rows(),
                                int64_t{window.row_length()} * (1 + window.down.taps / 4)};
      },
      [&](int item, int begin, int end) { body(launch.items[item], begin, end); });
}

template <class Pass, class Image>
void ApplyToEachElement(ThreadPool& pool, const Launch& launch, Image (*image_of)(const Item&)) {
  ForEachBand(pool, launch, false, [&](const Item& item, int begin, int end) {
    const Image image = image_of(item);
    const int length = image.window.row_length();
    ForEachRange((end - begin) * length, CostOfElement<Pass>(image), [&](int first, int last) {
      int y = begin + first / length, element = first % length;
      for (int left = last - first; left > 0; ++y, element = 0) {
        const int stop = element + std::min(left, length - element);
        left -= stop - element;
        for (; element < stop; ++element) Pass::Apply(image, y, element);
      }
    });
  });
}

}  // namespace opwelld::filter
