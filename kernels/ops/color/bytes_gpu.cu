#include "kernels/ops/color/bytes_gpu.cuh"
#include "kernels/ops/color/packed.cuh"

namespace opwelld::color {
namespace {

using gpu::kGroupLanes;
using gpu::LoadReadOnly;

// NaN becomes zero.
OPWELL_DEVICE float Saturate(float value) { return fminf(fmaxf(value, 0), 255); }

// ---- The colour matrix. A thread takes 16 pixels, and shared memory lines up the stores.

constexpr int kMatrixThreads = 128;
constexpr int kMatrixBytes = 3 * kChunkBytes * kMatrixThreads;

__global__ void __launch_bounds__(kMatrixThreads)
    MultiplyBytes(const gpu::Tiled<Multiply<uint8_t>::Work>* __restrict__ items) {
  __shared__ uint4 results[3 * kMatrixThreads];
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Multiply<uint8_t>::Work picture = tile.work;
  const int thread = threadIdx.x, start = tile.x * kMatrixBytes, size = picture.elements();

  Chunk chunks[3];
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const int at = start + (3 * thread + i) * kChunkBytes;
    chunks[i] = Chunk::Load(picture.in + at, size - at);
  }
  const auto value = [&](int i) { return FloatOfByte(chunks[i / 16].words[i / 4 % 4], i % 4); };
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    uint32_t levels[kChunkBytes];
#pragma unroll
    for (int j = 0; j < kChunkBytes; ++j) {
      const int byte = i * kChunkBytes + j, red = byte - byte % 3;
      levels[j] = gpu::TruncateIntoLowByte(
          Saturate(picture.params.Times(byte % 3, value(red), value(red + 1), value(red + 2))));
    }
    results[3 * thread + i] = {Pack(levels), Pack(levels + 4), Pack(levels + 8), Pack(levels + 12)};
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const int slot = i * kMatrixThreads + thread, at = start + slot * kChunkBytes;
    BitCast<Chunk>(results[slot])
        .Store(gpu::AsGlobal(static_cast<uint8_t*>(picture.out)) + at, size - at);
  }
}

// ---- Sharpness. A thread takes 16 bytes of several rows, and sums them two to a word.

constexpr int kSharpenThreads = 128;
constexpr int kSharpenRows = 8;

struct SharpenWork {
  Picture<uint8_t, Blend> picture;
  gpu::Divider chunks_across;
};

// Part of a row, and the sum of each byte with its two neighbours: even bytes, then odd ones.
struct SummedRow {
  Chunk bytes;
  uint32_t sums[4][2];

  OPWELL_DEVICE static uint32_t Half(uint32_t word, int odd) {
    return word >> 8 * odd & 0x00FF00FF;
  }

  OPWELL_DEVICE static uint32_t LoadWord(const uint8_t* row, int at, int length) {
    if (at < 0 || at >= length) return 0;
    if (at + 4 <= length && reinterpret_cast<uintptr_t>(row + at) % 4 == 0) {
      return LoadReadOnly(reinterpret_cast<const uint32_t*>(row + at));
    }
    uint32_t word = 0;
    for (int i = 0; i < 4 && at + i < length; ++i)
      word |= uint32_t{LoadReadOnly(row + at + i)} << 8 * i;
    return word;
  }

  OPWELL_DEVICE SummedRow(const Picture<uint8_t, Blend>& picture, int y, int at) {
    const int length = picture.row_length(), shift = 8 * picture.channels;
    const uint8_t* row = picture.in + min(max(y, 0), picture.height - 1) * length;
    bytes = Chunk::Load(row + at, length - at);
    const uint32_t words[6] = {LoadWord(row, at - 4, length),
                               bytes.words[0],
                               bytes.words[1],
                               bytes.words[2],
                               bytes.words[3],
                               LoadWord(row, at + kChunkBytes, length)};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t left = __funnelshift_r(words[i], words[i + 1], 32 - shift);
      const uint32_t right =
          shift == 32 ? words[i + 2] : __funnelshift_r(words[i + 1], words[i + 2], shift);
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        sums[i][odd] = Half(left, odd) + Half(words[i + 1], odd) + Half(right, odd);
      }
    }
  }
};

// Sharpen without and with `quantize`, and AdjustSharpness.
enum class Sharpening { kTruncated, kRounded, kTorchvision };

// `sum` is 13 times the blur.
template <Sharpening kRule>
OPWELL_DEVICE uint32_t SharpenByte(uint32_t sum, float centre, float share) {
  if constexpr (kRule == Sharpening::kTorchvision) sum += 6;
  // Exact for the sums that bytes make.
  const float smooth = Unbiased(gpu::PickBytes<0x7542>(sum * (65536 / 13 + 1), kBias));
  const float value =
      Saturate(kRule == Sharpening::kTorchvision ? fmaf(share, smooth - centre, centre)
                                                 : smooth + share * (centre - smooth));
  return kRule == Sharpening::kRounded ? __float_as_uint(value + 0x1p23F)
                                       : gpu::TruncateIntoLowByte(value);
}

template <Sharpening kRule>
__global__ void __launch_bounds__(kSharpenThreads)
    SharpenBytes(const gpu::Tiled<SharpenWork>* __restrict__ items) {
  const auto tile = gpu::TileOfBlock(items);
  const Picture<uint8_t, Blend> picture = tile.work.picture;
  const uint32_t strand = tile.x * kSharpenThreads + threadIdx.x;
  const int band = static_cast<int>(tile.work.chunks_across.Divide(strand)),
            top = band * kSharpenRows;
  if (tile.y > 0 || top >= picture.height) return;
  const int at = static_cast<int>(strand - band * tile.work.chunks_across.divisor()) * kChunkBytes;
  const int length = picture.row_length(), bottom = min(top + kSharpenRows, picture.height);
  const auto share = static_cast<float>(picture.params.factor);

  // The frame's sum is made of its own pixel alone.
  uint32_t inner[4][2] = {};
#pragma unroll
  for (int i = 0; i < kChunkBytes; ++i) {
    if (Sharpen<uint8_t>::IsInner(picture, 1, at + i))
      inner[i / 4][i % 2] |= 0xFFFFU << 8 * (i & 2);
  }
  SummedRow above(picture, top - 1, at), row(picture, top, at);
  for (int y = top; y < bottom; ++y) {
    const SummedRow below(picture, y + 1, at);
    const bool framed = y > 0 && y < picture.height - 1;
    Chunk result;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      uint32_t levels[4];
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        const uint32_t own = SummedRow::Half(row.bytes.words[i], odd),
                       mask = framed ? inner[i][odd] : 0;
        const uint32_t around = above.sums[i][odd] + row.sums[i][odd] + below.sums[i][odd];
        const uint32_t sums = 4 * own + ((around & mask) | (9 * own & ~mask));
        levels[odd] = SharpenByte<kRule>(sums & 0xFFFF, FloatOfByte(own, 0), share);
        levels[2 + odd] = SharpenByte<kRule>(sums >> 16, FloatOfByte(own, 2), share);
      }
      result.words[i] = Pack(levels);
    }
    result.Store(gpu::AsGlobal(static_cast<uint8_t*>(picture.out)) + y * length + at, length - at);
    above = row;
    row = below;
  }
}

gpu::Tiled<SharpenWork> CoverForSharpening(const Picture<uint8_t, Blend>& picture) {
  const int across = (picture.row_length() + kChunkBytes - 1) / kChunkBytes;
  const int bands = (picture.height + kSharpenRows - 1) / kSharpenRows;
  return gpu::Cover(SharpenWork{picture, gpu::Divider(across)}, {int64_t{across} * bands},
                    {kSharpenThreads});
}

// ---- Equalisation. Every count of channels divides a round, so a thread's bytes keep theirs.

constexpr int kLevelThreads = 192;
constexpr int kRoundBytes = kLevelThreads * kChunkBytes;
constexpr int kLevelBytes = 8 * kRoundBytes;
constexpr int kByteSlots = kMostByteChannels * kByteLevels;

// Calls visit(chunk, where it starts, each byte's first slot) for this thread's part of a tile.
template <class Visit>
OPWELL_DEVICE void ForEachChunk(const Picture<uint8_t, Levels>& picture, int tile, Visit visit) {
  const int own = static_cast<int>(threadIdx.x) * kChunkBytes, size = picture.elements();
  int slots[kChunkBytes], channel = own % picture.channels;
#pragma unroll
  for (int i = 0; i < kChunkBytes; ++i) {
    slots[i] = channel * kByteLevels;
    channel = channel + 1 == picture.channels ? 0 : channel + 1;
  }
  const int end = min((tile + 1) * kLevelBytes, size);
  for (int at = tile * kLevelBytes + own; at < end; at += kRoundBytes) {
    visit(Chunk::Load(picture.in + at, size - at), at, slots);
  }
}

__global__ void __launch_bounds__(kLevelThreads)
    CountBytes(const gpu::Tiled<Picture<uint8_t, Levels>>* __restrict__ items) {
  __shared__ int32_t counts[kByteSlots];
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Picture<uint8_t, Levels> picture = tile.work;
  const int thread = threadIdx.x, used = picture.channels * kByteLevels;
  for (int slot = thread; slot < used; slot += kLevelThreads) counts[slot] = 0;
  __syncthreads();
  ForEachChunk(picture, tile.x, [&](const Chunk& chunk, int at, const int* slots) {
    const int available = picture.elements() - at;
#pragma unroll
    for (int i = 0; i < kChunkBytes; ++i) {
      if (i < available) atomicAdd(counts + slots[i] + chunk[i], 1);
    }
  });
  __syncthreads();
  for (int slot = thread; slot < used; slot += kLevelThreads) {
    if (counts[slot] != 0) atomicAdd(picture.scratch + slot, counts[slot]);
  }
}

// Each block makes the tables for itself, which takes less time than a launch would.
__global__ void __launch_bounds__(kLevelThreads)
    EqualizeBytes(const gpu::Tiled<Picture<uint8_t, Levels>>* __restrict__ items) {
  __shared__ uint8_t tables[kByteSlots];
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Picture<uint8_t, Levels> picture = tile.work;
  const int group = static_cast<int>(threadIdx.x) / kGroupLanes;
  if (group < picture.channels) {
    MakeByteTable(picture.scratch + group * kByteLevels, picture.pixels(),
                  tables + group * kByteLevels);
  }
  __syncthreads();
  ForEachChunk(picture, tile.x, [&](const Chunk& chunk, int at, const int* slots) {
    uint32_t levels[kChunkBytes];
#pragma unroll
    for (int i = 0; i < kChunkBytes; ++i) levels[i] = tables[slots[i] + chunk[i]];
    const Chunk result{{Pack(levels), Pack(levels + 4), Pack(levels + 8), Pack(levels + 12)}};
    result.Store(gpu::AsGlobal(static_cast<uint8_t*>(picture.out)) + at, picture.elements() - at);
  });
}

}  // namespace

void EnqueueForBytes(gpu::Launcher& launcher, Multiply<uint8_t>,
                     const BytePictures<ColorMatrix<float>>& pictures) {
  auto items = CoverElements(pictures, kMatrixBytes);
  launcher.Run(MultiplyBytes, items, kMatrixThreads);
}

void EnqueueForBytes(gpu::Launcher& launcher, Sharpen<uint8_t>,
                     const BytePictures<Blend>& pictures) {
  std::vector<gpu::Tiled<SharpenWork>> items[2];
  for (const Picture<uint8_t, Blend>& picture : pictures) {
    if (picture.channels == 0) continue;
    items[picture.params.quantize].push_back(CoverForSharpening(picture));
  }
  launcher.Run(SharpenBytes<Sharpening::kTruncated>, items[0], kSharpenThreads);
  launcher.Run(SharpenBytes<Sharpening::kRounded>, items[1], kSharpenThreads);
}

void EnqueueForBytes(gpu::Launcher& launcher, AdjustSharpness<uint8_t>,
                     const BytePictures<Blend>& pictures) {
  std::vector<gpu::Tiled<SharpenWork>> items;
  for (const Picture<uint8_t, Blend>& picture : pictures) {
    if (picture.elements() > 0) items.push_back(CoverForSharpening(picture));
  }
  launcher.Run(SharpenBytes<Sharpening::kTorchvision>, items, kSharpenThreads);
}

void EnqueueForBytes(gpu::Launcher& launcher, Equalize<uint8_t>,
                     const BytePictures<Levels>& pictures) {
  auto items = CoverElements(pictures, kLevelBytes);
  launcher.Run(CountBytes, items, kLevelThreads);
  launcher.Run(EqualizeBytes, items, kLevelThreads);
}

}  // namespace opwelld::color
