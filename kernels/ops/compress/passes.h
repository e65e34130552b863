// A JPEG round trip without the entropy coding, which loses nothing. The arithmetic is libjpeg's.
#pragma once

#include <cstdint>
#include <vector>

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

// Returns a pixel's luma, and adds its chroma to the sums of its 2x2 square.
OPWELL_HOST_DEVICE int SplitPixel(int red, int green, int blue, int& cb, int& cr) {
  constexpr int kChromaBias = (128 << 16) + 32767;
  cb += (32768 * blue - 11059 * red - 21709 * green + kChromaBias) >> 16;
  cr += (32768 * red - 27439 * green - 5329 * blue + kChromaBias) >> 16;
  return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
}

// Where a square's sums start, so that their quarter rounds up and down in turn.
OPWELL_HOST_DEVICE int ChromaBias(int column) { return 1 + column % 2; }

// The rows of the image under a row of squares. The padding repeats the last row of each plane.
struct SquareRows {
  int upper, lower;
  bool is_padding;

  OPWELL_HOST_DEVICE SquareRows(const Planes& planes, int row)
      : upper(2 * Clamp(row, (planes.height - 1) / 2)),
        lower(Clamp(upper + 1, planes.height - 1)),
        is_padding(2 * row >= planes.height) {}
};

// Upsampling mixes a sample of chroma with the next nearest, 3 to 1 along each axis, except that a
// plane of one or two columns is only repeated.
struct Upsampler {
  int last_row, last_column, reach;

  OPWELL_HOST_DEVICE explicit Upsampler(const Planes& planes)
      : last_row((planes.height - 1) / 2),
        last_column((planes.width - 1) / 2),
        reach(last_column >= 2 ? 1 : 0) {}

  // For the pixels on `side` 0 or 1 of a square.
  OPWELL_HOST_DEVICE int NextRow(int row, int side) const {
    return Clamp(row + (2 * side - 1) * reach, last_row);
  }
  OPWELL_HOST_DEVICE int NextColumn(int column, int side) const {
    return Clamp(column + (2 * side - 1) * reach, last_column);
  }

  OPWELL_HOST_DEVICE static int MixDown(int nearest, int next) { return 3 * nearest + next; }
  // The result is less 128.
  OPWELL_HOST_DEVICE static int MixAcross(int nearest, int next, int side) {
    return ((3 * nearest + next + 8 - side) >> 4) - 128;
  }
};

// A channel of a pixel, before it is clamped.
OPWELL_HOST_DEVICE int MergedChannel(int channel, int luma, int cb, int cr) {
  const int offset =
      channel == 0 ? 91881 * cr : (channel == 1 ? -22554 * cb - 46802 * cr : 116130 * cb);
  return luma + ((offset + 32768) >> 16);
}

struct alignas(8) BlockRow {
  uint8_t samples[8];
};

OPWELL_HOST_DEVICE void QuantizeBlock(BlockRow (&rows)[8], const Quantizer& quantizer) {
  Block block;
  OPWELL_UNROLL_ON_GPU
  for (int at = 0; at < 64; ++at) block[at / 8][at % 8] = rows[at / 8].samples[at % 8] - 128;
  EncodeAndDecode(block, quantizer);
  OPWELL_UNROLL_ON_GPU
  for (int at = 0; at < 64; ++at) {
    rows[at / 8].samples[at % 8] = static_cast<uint8_t>(Clamp(block[at / 8][at % 8] + 128, 255));
  }
}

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
    BlockRow rows[8];
    OPWELL_UNROLL
    for (int y = 0; y < 8; ++y) rows[y] = *reinterpret_cast<const BlockRow*>(samples + y * pitch);
    QuantizeBlock(rows, is_luma ? work.params->luma : work.params->chroma);
    OPWELL_UNROLL
    for (int y = 0; y < 8; ++y) *reinterpret_cast<BlockRow*>(samples + y * pitch) = rows[y];
  }
};

inline Planes PlanesOf(const TensorSpec& image) {
  return {static_cast<int>(image.dims[0]), static_cast<int>(image.dims[1]),
          static_cast<int>(image.dims[2])};
}

template <class Runner>
Work WorkOf(Runner& runner, const Item& item) {
  return {PlanesOf(*item.inputs[0].spec), static_cast<const uint8_t*>(item.inputs[0].data),
          static_cast<uint8_t*>(item.outputs[0].data), static_cast<uint8_t*>(item.scratch),
          static_cast<const Params*>(runner.Params(item))};
}

}  // namespace opwelld::compress
