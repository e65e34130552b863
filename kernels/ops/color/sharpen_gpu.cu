// Sharpens uint8 images. A thread takes 16 bytes of several rows, and sums them two to a word.
//
// An image is taken as one array, in which a byte's neighbours are a pixel and a row away. Only the
// frame gets wrong neighbours that way, and it is copied. So a chunk may run on into the next row.
#include <algorithm>
#include <vector>

#include "kernels/ops/color/packed.cuh"
#include "kernels/ops/color/tuned_gpu.cuh"

namespace opwelld::color {
namespace {

using gpu::kGroupLanes;

constexpr int kThreads = 64;

struct SharpenWork {
  using InArgument = void;

  const uint8_t* in;
  uint8_t* out;
  int size, channels;
  int row_length, rows_per_band;
  gpu::Divider chunks_across;
  float share;

  // Where rows are not whole chunks, a thread stores the aligned chunk that starts in its own, and
  // takes the rest from the next lane. The last lane of a group, and of a row, is there only for
  // that.
  OPWELL_HOST_DEVICE static bool Realigns(int length) { return length % kChunkBytes != 0; }
};

// A chunk with a word on either side, on its way.
class LoadingRow {
 public:
  OPWELL_DEVICE LoadingRow(const SharpenWork& work, int at) {
    const Words source(work.in, at, work.size);
    shift_ = source.shift();
    if (at < 4 || at > work.size - kChunkBytes - 4) {
#pragma unroll
      for (int i = 0; i < 7; ++i) words_[i] = source.At(i - 1);
      return;
    }
    words_[0] = source.At(-1, /*is_inside=*/true);
    words_[5] = source.At(4, /*is_inside=*/true);
    if (SkewOf<kChunkBytes>(work.in + at) == 0) {
      const uint4 whole = gpu::LoadReadOnly(reinterpret_cast<const uint4*>(work.in + at));
      words_[1] = whole.x, words_[2] = whole.y, words_[3] = whole.z, words_[4] = whole.w;
      words_[6] = 0;
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) words_[i + 1] = source.At(i, /*is_inside=*/true);
      words_[6] = source.At(5, /*is_inside=*/shift_ != 0);
    }
  }

  // From -1 to 4.
  OPWELL_DEVICE uint32_t operator[](int i) const {
    return __funnelshift_r(words_[i + 1], words_[i + 2], shift_);
  }

 private:
  uint32_t words_[7], shift_;
};

// A word's even or odd bytes, as its halves.
OPWELL_DEVICE uint32_t Halves(uint32_t word, int odd) {
  return odd != 0 ? gpu::PickBytes<0x4341>(word, 0) : word & 0x00FF00FF;
}

// A chunk, and the sum of each byte with its two neighbours: even bytes, then odd ones.
struct SummedRow {
  Chunk bytes;
  uint32_t sums[4][2];

  OPWELL_DEVICE SummedRow(const LoadingRow& row, int channels) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      bytes.words[i] = row[i];
      const uint32_t left = __funnelshift_r(row[i - 1], row[i], 32 - 8 * channels);
      const uint32_t right = __funnelshift_l(row[i], row[i + 1], 32 - 8 * channels);
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        sums[i][odd] = Halves(left, odd) + Halves(row[i], odd) + Halves(right, odd);
      }
    }
  }
};

// Sharpen without and with `quantize`, and AdjustSharpness.
enum class Sharpening { kTruncated, kRounded, kTorchvision };

// A small number in the mantissa of kOffset stays whole, also if it is a little negative.
constexpr float kOffset = 0x1.8p23F;
constexpr uint32_t kOffsetBits = 0x4B400000;

// Both numbers have kOffset added. The blur is `sum` / 13, rounded to nearest for torchvision.
// Otherwise it is truncated, which is one less than what a sum with 7 added rounds to.
template <Sharpening kRule>
OPWELL_DEVICE uint32_t SharpenByte(uint32_t sum, uint32_t own, float share) {
  constexpr bool kTruncates = kRule != Sharpening::kTorchvision;
  // Near enough to 1 / 13 for the sums that bytes make, and its product with kOffset is whole.
  constexpr float kThirteenth = 645278 * 0x1p-23F;
  const float smooth = fmaf(__uint_as_float(sum), kThirteenth,
                            kOffset - kOffset * kThirteenth - (kTruncates ? 1 : 0));
  const float centre = __uint_as_float(own);
  const float value = Saturate(kTruncates ? (smooth - kOffset) + share * (centre - smooth)
                                          : fmaf(share, smooth - centre, centre - kOffset));
  return kRule == Sharpening::kRounded ? __float_as_uint(value + 0x1p23F)
                                       : gpu::TruncateIntoLowByte(value);
}

template <Sharpening kRule>
OPWELL_DEVICE uint32_t SharpenWord(const SummedRow& above, const SummedRow& row,
                                   const SummedRow& below, int i, float share) {
  const uint32_t own = row.bytes.words[i];
  uint32_t levels[4];
#pragma unroll
  for (int odd = 0; odd < 2; ++odd) {
    const uint32_t sums = above.sums[i][odd] + row.sums[i][odd] + below.sums[i][odd] +
                          4 * Halves(own, odd) + (kRule == Sharpening::kTorchvision ? 0 : 0x70007);
    levels[odd] = SharpenByte<kRule>(gpu::PickBytes<0x7610>(sums, kOffsetBits),
                                     WithByte(kOffsetBits, own, odd), share);
    levels[2 + odd] = SharpenByte<kRule>(gpu::PickBytes<0x7632>(sums, kOffsetBits),
                                         WithByte(kOffsetBits, own, 2 + odd), share);
  }
  return Pack(levels);
}

// The chunk that starts `skip` bytes into this lane's, and ends in the next lane's.
OPWELL_DEVICE Chunk Realigned(const Chunk& own, uint32_t skip) {
  const int next = (static_cast<int>(threadIdx.x) + 1) % kGroupLanes;
  uint32_t words[8];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    words[i] = own.words[i];
    words[4 + i] = gpu::GroupShuffle(static_cast<int>(own.words[i]), next);
  }
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = (skip & 8) != 0 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = (skip & 4) != 0 ? words[i + 1] : words[i];
  Chunk result;
#pragma unroll
  for (int i = 0; i < 4; ++i) result.words[i] = __funnelshift_r(words[i], words[i + 1], 8 * skip);
  return result;
}

// Bit i is set if byte i of a chunk is in neither the first nor the last pixel of a row.
OPWELL_DEVICE uint32_t InnerColumns(const SharpenWork& work, int column) {
  const int length = work.row_length;
  int start = -column;
  while (start > 0) start -= length;
  uint32_t inner = 0;
#pragma unroll 1
  for (; start < kChunkBytes; start += length) {
    inner |= BitsBetween(start + work.channels, start + length - work.channels);
  }
  return inner;
}

template <Sharpening kRule>
__global__ void OPWELL_LAUNCH_BOUNDS(kThreads, 64)
    SharpenBytes(const gpu::GridPart<SharpenWork> part) {
  const auto item = part[blockIdx.y];
  if (blockIdx.x >= item.tiles) return;
  const SharpenWork work = item.work;
  const int length = work.row_length;
  const bool realigns = SharpenWork::Realigns(length);
  const uint32_t thread = blockIdx.x * kThreads + threadIdx.x, lane = thread % kGroupLanes;
  const uint32_t strand = thread - (realigns ? thread / kGroupLanes : 0);
  const uint32_t across = work.chunks_across.divisor(), band = work.chunks_across.Divide(strand);
  const uint32_t chunk = strand - band * across;
  const bool stores = !realigns || (lane + 1 < kGroupLanes && chunk + 1 < across);
  const int column = static_cast<int>(chunk) * kChunkBytes - SkewOf<kChunkBytes>(work.out);
  const uint32_t inner_columns = InnerColumns(work, column);
  // Places stop just past the image, so that they fit an int.
  const auto clamped = [&](int64_t at) {
    return static_cast<int>(at < work.size ? at : work.size);
  };

  int at = clamped(int64_t{band} * work.rows_per_band * length + column);
  if (gpu::GroupBallot(at < work.size) == 0) return;
  int next = clamped(int64_t{at} + length);
  const LoadingRow first(work, at - length), second(work, at);
  LoadingRow loading(work, next);
  SummedRow above(first, work.channels), row(second, work.channels);
#pragma unroll 1
  for (int y = 0; y < work.rows_per_band; ++y) {
    const SummedRow below(loading, work.channels);
    const int after_next = clamped(int64_t{next} + length);
    if (y + 1 < work.rows_per_band) loading = LoadingRow(work, after_next);
    Chunk result;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      result.words[i] = SharpenWord<kRule>(above, row, below, i, work.share);
    result = Choose(inner_columns, result, row.bytes);
    if (at < length || at > work.size - length - kChunkBytes) {
      result = Choose(BitsBetween(length - at, work.size - length - at), result, row.bytes);
    }
    const int skip = (kChunkBytes - SkewOf<kChunkBytes>(work.out + at)) % kChunkBytes;
    if (realigns) result = Realigned(result, skip);
    if (stores && at < work.size) result.Store(gpu::AsGlobal(work.out), at + skip, work.size);
    above = row, row = below;
    at = next, next = after_next;
  }
}

gpu::Tiled<SharpenWork> CoverForSharpening(const Picture<uint8_t, Blend>& picture) {
  auto* out = static_cast<uint8_t*>(picture.out);
  const int length = picture.row_length(), extra = SharpenWork::Realigns(length) ? 1 : 0;
  const int across = (length + kChunkBytes - 1) / kChunkBytes + extra;
  // The rows start early by the output's skew, which is less than a chunk.
  const int rows = picture.height + (kChunkBytes - 1 + length - 1) / length;
  // A small image needs more threads than it needs to save loads.
  const int rows_per_band = rows < 64 ? 4 : 8, bands = (rows + rows_per_band - 1) / rows_per_band;
  const SharpenWork work{
      picture.in, out,           picture.elements(),   picture.channels,
      length,     rows_per_band, gpu::Divider(across), static_cast<float>(picture.params.factor)};
  return gpu::Cover(work, {int64_t{across} * bands}, {kThreads - extra * kThreads / kGroupLanes});
}

}  // namespace

void EnqueueTuned(gpu::Batch& batch, Sharpen<uint8_t>, const BytePictures<Blend>& pictures) {
  std::vector<gpu::Tiled<SharpenWork>> items[2];
  for (const Picture<uint8_t, Blend>& picture : pictures) {
    if (picture.elements() > 0)
      items[picture.params.quantize].push_back(CoverForSharpening(picture));
  }
  batch.Run(SharpenBytes<Sharpening::kTruncated>, items[0], kThreads);
  batch.Run(SharpenBytes<Sharpening::kRounded>, items[1], kThreads);
}

void EnqueueTuned(gpu::Batch& batch, AdjustSharpness<uint8_t>,
                  const BytePictures<Blend>& pictures) {
  std::vector<gpu::Tiled<SharpenWork>> items;
  for (const Picture<uint8_t, Blend>& picture : pictures) {
    if (picture.elements() > 0) items.push_back(CoverForSharpening(picture));
  }
  batch.Run(SharpenBytes<Sharpening::kTorchvision>, items, kThreads);
}

}  // namespace opwelld::color
