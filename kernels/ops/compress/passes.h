// A JPEG round trip without the entropy coding, which loses nothing. The arithmetic is libjpeg's.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/core/passes.h"
#include "kernels/ops/compress/block.h"

namespace opwelld::compress {

inline constexpr char kKernelName[] = "compress";

struct Params {
  Quantizer luma, chroma;
};

// The scratch memory holds a plane of luma, padded to whole 16x16 tiles. For a colour image, planes
// of Cb and Cr with half its height and width follow.
struct Planes {
  int height, width, channels;

  OPWELL_HOST_DEVICE int rows() const { return (height + 15) / 16 * 16; }
  OPWELL_HOST_DEVICE int pitch() const { return (width + 15) / 16 * 16; }
  int64_t bytes() const { return int64_t{rows()} * pitch() / 2 * (channels == 3 ? 3 : 2); }
};

struct Work : Planes {
  const uint8_t* in;
  uint8_t* out;
  uint8_t* luma;
  const Params* params;

  OPWELL_HOST_DEVICE uint8_t* chroma(int plane) const {
    return luma + rows() * pitch() / 4 * (4 + plane);
  }
};

OPWELL_HOST_DEVICE int Clamp(int value, int most) {
  return value < 0 ? 0 : (value > most ? most : value);
}

// A pass over the 2x2 squares of the luma plane, each of which has one sample of Cb and of Cr.
template <class Square>
struct SquarePass {
  OPWELL_HOST_DEVICE static int Count(const Work& work) { return work.rows() * work.pitch() / 4; }
  OPWELL_HOST_DEVICE static int64_t Cost(const Work& work) { return 4 * work.channels; }
  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    const int row = i / (work.pitch() / 2), column = i % (work.pitch() / 2);
    if (work.channels == 1) return Square::template ApplyAt<1>(work, row, column);
    Square::template ApplyAt<3>(work, row, column);
  }
  // A row at a time, so that what its squares share is worked out once.
  static void ApplyToRange(const Work& work, int begin, int end) {
    const int across = work.pitch() / 2;
    for (int row = begin / across; row * across < end; ++row) {
      const int stop = std::min(end - row * across, across);
      int column = std::max(begin - row * across, 0);
      if (work.channels == 1) {
        for (; column < stop; ++column) Square::template ApplyAt<1>(work, row, column);
      } else {
        for (; column < stop; ++column) Square::template ApplyAt<3>(work, row, column);
      }
    }
  }
};

// Converts to YCbCr, and averages the chroma of each square.
struct Split {
  template <int kChannels>
  OPWELL_HOST_DEVICE static void ApplyAt(const Work& work, int row, int column) {
    // The padding repeats the last column of pixels, and the last row of each plane.
    const int last_row = (work.height - 1) / 2;
    int luma[4], cb = 1 + column % 2, cr = cb;
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int y = Clamp(2 * Clamp(row, last_row) + i / 2, work.height - 1);
      const int x = Clamp(2 * column + i % 2, work.width - 1);
      const uint8_t* pixel = work.in + (y * work.width + x) * kChannels;
      luma[i] = pixel[0];
      if (kChannels == 1) continue;
      const int red = luma[i], green = pixel[1], blue = pixel[2];
      constexpr int kChromaBias = (128 << 16) + 32767;
      luma[i] = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
      cb += (32768 * blue - 11059 * red - 21709 * green + kChromaBias) >> 16;
      cr += (32768 * red - 27439 * green - 5329 * blue + kChromaBias) >> 16;
    }
    uint8_t* square = work.luma + 2 * (row * work.pitch() + column);
    OPWELL_UNROLL
    for (int i = 0; i < 2; ++i) {
      square[i] = static_cast<uint8_t>(row > last_row ? luma[2 + i] : luma[i]);
      square[work.pitch() + i] = static_cast<uint8_t>(luma[2 + i]);
    }
    if (kChannels == 1) return;
    const int at = row * (work.pitch() / 2) + column;
    work.chroma(0)[at] = static_cast<uint8_t>(cb >> 2);
    work.chroma(1)[at] = static_cast<uint8_t>(cr >> 2);
  }
};

// Quantizes each block of the planes in place.
struct Quantize {
  static constexpr bool kVectorize = true;

  OPWELL_HOST_DEVICE static int LumaBlocks(const Work& work) {
    return work.rows() / 8 * (work.pitch() / 8);
  }
  OPWELL_HOST_DEVICE static int Count(const Work& work) {
    return LumaBlocks(work) / 2 * (work.channels == 3 ? 3 : 2);
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const Work& /*work*/) { return 256; }

  OPWELL_HOST_DEVICE static void Apply(const Work& work, int i) {
    // The two planes of chroma count as one of twice the height.
    const bool is_luma = i < LumaBlocks(work);
    const int index = is_luma ? i : i - LumaBlocks(work);
    const int pitch = is_luma ? work.pitch() : work.pitch() / 2, across = pitch / 8;
    uint8_t* samples =
        (is_luma ? work.luma : work.chroma(0)) + 8 * (index / across * pitch + index % across);
    struct alignas(8) Row {
      uint8_t samples[8];
    };
    Row rows[8];
    Block block;
    OPWELL_UNROLL
    for (int y = 0; y < 8; ++y) rows[y] = *reinterpret_cast<const Row*>(samples + y * pitch);
    OPWELL_UNROLL_ON_GPU
    for (int at = 0; at < 64; ++at) block[at / 8][at % 8] = rows[at / 8].samples[at % 8] - 128;
    EncodeAndDecode(block, is_luma ? work.params->luma : work.params->chroma);
    OPWELL_UNROLL_ON_GPU
    for (int at = 0; at < 64; ++at) {
      rows[at / 8].samples[at % 8] = static_cast<uint8_t>(Clamp(block[at / 8][at % 8] + 128, 255));
    }
    OPWELL_UNROLL
    for (int y = 0; y < 8; ++y) *reinterpret_cast<Row*>(samples + y * pitch) = rows[y];
  }
};

// Upsamples the chroma, and converts back to RGB.
struct Merge {
  // The square's four values, less 128. Each mixes its nearest sample with the next nearest, 3 to 1
  // along each axis, except that a plane of one or two columns is only repeated.
  OPWELL_HOST_DEVICE static void Upsample(const Work& work, int plane, int row, int column,
                                          int (&values)[4]) {
    const int last_row = (work.height - 1) / 2, last_column = (work.width - 1) / 2;
    const int reach = last_column >= 2 ? 1 : 0, pitch = work.pitch() / 2;
    const uint8_t* nearest = work.chroma(plane) + row * pitch;
    OPWELL_UNROLL
    for (int y = 0; y < 2; ++y) {
      const uint8_t* next = work.chroma(plane) + Clamp(row + (2 * y - 1) * reach, last_row) * pitch;
      const int own = 3 * nearest[column] + next[column];
      OPWELL_UNROLL
      for (int x = 0; x < 2; ++x) {
        const int beside = Clamp(column + (2 * x - 1) * reach, last_column);
        values[2 * y + x] = ((3 * own + 3 * nearest[beside] + next[beside] + 8 - x) >> 4) - 128;
      }
    }
  }

  template <int kChannels>
  OPWELL_HOST_DEVICE static void ApplyAt(const Work& work, int row, int column) {
    if (2 * row >= work.height || 2 * column >= work.width) return;
    int cb[4] = {}, cr[4] = {};
    if (kChannels == 3) {
      Upsample(work, 0, row, column, cb);
      Upsample(work, 1, row, column, cr);
    }
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int y = 2 * row + i / 2, x = 2 * column + i % 2;
      if (y >= work.height || x >= work.width) continue;
      const int luma = work.luma[y * work.pitch() + x];
      const auto plus = [luma](int offset) {
        return static_cast<uint8_t>(Clamp(luma + ((offset + 32768) >> 16), 255));
      };
      uint8_t* pixel = work.out + (y * work.width + x) * kChannels;
      pixel[0] = plus(91881 * cr[i]);
      if (kChannels == 1) continue;
      pixel[1] = plus(-22554 * cb[i] - 46802 * cr[i]);
      pixel[2] = plus(116130 * cb[i]);
    }
  }
};

inline Planes PlanesOf(const TensorSpec& image) {
  return {static_cast<int>(image.dims[0]), static_cast<int>(image.dims[1]),
          static_cast<int>(image.dims[2])};
}

template <class Runner>
void RunPasses(Runner runner, const Launch& launch) {
  const auto works = DescribeItems(launch, [&](const Item& item) {
    return Work{PlanesOf(*item.inputs[0].spec), static_cast<const uint8_t*>(item.inputs[0].data),
                static_cast<uint8_t*>(item.outputs[0].data), static_cast<uint8_t*>(item.scratch),
                static_cast<const Params*>(runner.Params(item))};
  });
  runner.template Run<SquarePass<Split>>(works);
  runner.template Run<Quantize>(works);
  runner.template Run<SquarePass<Merge>>(works);
}

}  // namespace opwelld::compress
