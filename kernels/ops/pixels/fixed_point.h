// PyTorch's CPU resize of uint8 images. The weights have 16 bits. It filters across, rounds and
// clamps to bytes, and then filters down.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/ops/pixels/torch_taps.h"

namespace opwelld {
class ThreadPool;
}

namespace opwelld::pixels {

// Up to here no sum overflows, and a float places a tap to well within a pixel.
inline constexpr int kLongestFixedAxis = 1 << 20;
// The rows that the CPU filters across together, so that they share their weights.
inline constexpr int kRowsAtOnce = 4;

// The bits of fraction in an axis' weights, which the largest weight of the whole axis decides. A
// crop of the result does not change them. They follow the taps in scratch memory.
struct alignas(4) Precisions {
  static constexpr int kParts = 32, kMostBits = 22;
  // The first index is 0 for down and 1 for across.
  uint8_t of_part[2][kParts];
  uint8_t of_axis[2];

  OPWELL_HOST_DEVICE static Precisions& Of(const Work& work) {
    return *reinterpret_cast<Precisions*>(work.AfterTaps());
  }

  // The bits that suit every `step`-th pixel of a resized axis, from `first` on.
  OPWELL_HOST_DEVICE static int OfEvery(const Work& work, bool is_down, int first, int step) {
    Axis axis = work.geometry.across;
    if (is_down) axis = work.geometry.down;
    const int room = (is_down ? work.down_words : work.across_words) - 2;
    double largest = 0;
    for (int at = first; at < axis.resized; at += step) {
      const double weight = TorchTaps<double>(work.geometry, axis, at, room).LargestWeight();
      if (weight > largest) largest = weight;
    }
    int bits = kMostBits;
    while (bits > 1 && largest * (1 << bits) + 0.5 >= 1 << 15) --bits;
    return bits;
  }
};

// A word of an entry has a tap's weight in its low half, and the next tap's in its high half.
OPWELL_HOST_DEVICE int FixedWeight(const TapsEntry& entry, int k) {
  return static_cast<int16_t>(entry.Word(2 + k));
}

OPWELL_HOST_DEVICE int RoundedByte(int sum, int precision) {
  const int whole = (sum + (1 << (precision - 1))) >> precision;
  return whole < 0 ? 0 : (whole < 255 ? whole : 255);
}

// At least as many source rows as lie under the taps of `height` output rows.
OPWELL_HOST_DEVICE int MostSourceRows(const Geometry& geometry, int height) {
  const Axis& down = geometry.down;
  const int rows = static_cast<int>(static_cast<float>(height - 1) * down.scale()) + 1 +
                   geometry.EntryWords(down);
  return rows < down.size ? rows : down.size;
}

// With very long filters, a GPU keeps the rows that it has filtered across after the Precisions.
inline int64_t FixedPointScratchBytes(const Geometry& geometry, const Epilogue& epilogue) {
  return int64_t{sizeof(Precisions)} +
         int64_t{MostSourceRows(geometry, epilogue.height)} * epilogue.width * epilogue.channels;
}

struct FindPrecisions {
  OPWELL_HOST_DEVICE static int Count(const Work&) { return 2 * Precisions::kParts; }
  static int64_t Cost(const Work& work) {
    const int64_t words = int64_t{work.geometry.down.resized} * work.down_words +
                          int64_t{work.geometry.across.resized} * work.across_words;
    return 4 * words / Count(work);
  }

  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    const int which = i / Precisions::kParts, part = i % Precisions::kParts;
    Precisions::Of(work).of_part[which][part] =
        static_cast<uint8_t>(Precisions::OfEvery(work, which == 0, part, Precisions::kParts));
  }
};

struct MakeFixedTaps : MakeTaps {
  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    const EntrySlot slot(work, i);
    uint8_t bits = UINT8_MAX;
    for (const uint8_t part : Precisions::Of(work).of_part[slot.is_row ? 0 : 1]) {
      bits = part < bits ? part : bits;
    }
    Fill(work, slot, bits);
  }

  OPWELL_HOST_DEVICE static void Fill(const Work& work, const EntrySlot& slot, int bits) {
    if (slot.index == 0) {
      Precisions::Of(work).of_axis[slot.is_row ? 0 : 1] = static_cast<uint8_t>(bits);
    }
    const auto taps = slot.Place<double>(work.geometry);
    uint32_t pair = 0;
    for (int k = taps.count - 1; k >= 0; --k) {
      const double scaled = taps.Weight(k) * (1 << bits);
      const auto weight = static_cast<int>(scaled + (scaled < 0 ? -0.5 : 0.5));
      pair = pair << 16 | static_cast<uint16_t>(weight);
      slot.entry.Word(2 + k) = static_cast<int32_t>(pair);
    }
  }
};

template <class Runner>
void MakeFixedPointTaps(Runner& runner, const std::vector<Work>& works) {
  runner.template Run<FindPrecisions>(works);
  runner.template Run<MakeFixedTaps>(works);
}

void ResizeInFixedPoint(ThreadPool& pool, const std::vector<Work>& works);
// What one thread of that allocates, apart from its epilogue's buffers.
int64_t FixedPointCpuBytes(const Geometry& geometry, const Epilogue& epilogue);

}  // namespace opwelld::pixels
