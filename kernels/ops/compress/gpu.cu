// To convert to and from YCbCr, a thread takes four 2x2 squares, and moves their bytes as words.
#include "kernels/gpu/byte_sums.cuh"
#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/ops/compress/passes.h"
#include "kernels/ops/gpu_kernels.cuh"

namespace opwelld::compress {
namespace {

constexpr int kThreads = 128;
// In a row of a thread's squares.
constexpr int kPixels = 8;

using Items = const gpu::Tiled<Work>* __restrict__;

// A thread's row of squares, and its first column of pixels.
struct Place {
  int row, left;

  OPWELL_DEVICE explicit Place(const gpu::Tile<Work>& tile) {
    const uint32_t thread = tile.x * kThreads + threadIdx.x, across = tile.work.pitch() / kPixels;
    row = static_cast<int>(thread / across);
    left = static_cast<int>(thread % across) * kPixels;
  }
};

OPWELL_DEVICE int ByteAt(const uint32_t* words, int index) {
  return static_cast<int>(__byte_perm(words[index / 4], 0, 0x4440 + index % 4));
}

// The padding repeats the last column.
template <int kChannels>
OPWELL_DEVICE void LoadPixels(const Work& work, int y, int left, uint32_t (&words)[2 * kChannels]) {
  if (left + kPixels <= work.width) {
    const gpu::WordAt<uint32_t> first(work.in, (y * work.width + left) * kChannels);
    uint32_t loaded[2 * kChannels + 1];
    OPWELL_UNROLL
    for (int i = 0; i <= 2 * kChannels; ++i) {
      loaded[i] = i < 2 * kChannels || first.skew() > 0 ? gpu::LoadReadOnly(first.word + i) : 0;
    }
    OPWELL_UNROLL
    for (int i = 0; i < 2 * kChannels; ++i) {
      words[i] = __funnelshift_r(loaded[i], loaded[i + 1], 8 * first.skew());
    }
    return;
  }
  for (uint32_t& word : words) word = 0;
  OPWELL_UNROLL
  for (int i = 0; i < kPixels * kChannels; ++i) {
    const int pixel = y * work.width + min(left + i / kChannels, work.width - 1);
    words[i / 4] |= uint32_t{gpu::LoadReadOnly(work.in + pixel * kChannels + i % kChannels)}
                    << i % 4 * 8;
  }
}

template <int kChannels>
OPWELL_DEVICE void SplitSquares(const Work& work, const Place& place) {
  const SquareRows rows(work, place.row);
  uint32_t pixels[2][2 * kChannels];
  LoadPixels<kChannels>(work, rows.upper, place.left, pixels[0]);
  LoadPixels<kChannels>(work, rows.lower, place.left, pixels[1]);
  uint2 luma[2] = {{pixels[0][0], pixels[0][1]}, {pixels[1][0], pixels[1][1]}};
  if constexpr (kChannels == 3) {
    int chroma[2][4];
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) chroma[0][i] = chroma[1][i] = ChromaBias(i);
    OPWELL_UNROLL
    for (int y = 0; y < 2; ++y) {
      int row[kPixels];
      OPWELL_UNROLL
      for (int x = 0; x < kPixels; ++x) {
        row[x] = SplitPixel(ByteAt(pixels[y], 3 * x), ByteAt(pixels[y], 3 * x + 1),
                            ByteAt(pixels[y], 3 * x + 2), chroma[0][x / 2], chroma[1][x / 2]);
      }
      luma[y] = {gpu::PackBytes(row[0], row[1], row[2], row[3]),
                 gpu::PackBytes(row[4], row[5], row[6], row[7])};
    }
    OPWELL_UNROLL
    for (int plane = 0; plane < 2; ++plane) {
      const int* sums = chroma[plane];
      uint8_t* samples =
          gpu::AsGlobal(work.chroma(plane)) + (place.row * work.pitch() + place.left) / 2;
      *reinterpret_cast<uint32_t*>(samples) =
          gpu::PackBytes(sums[0] >> 2, sums[1] >> 2, sums[2] >> 2, sums[3] >> 2);
    }
  }
  uint8_t* squares = gpu::AsGlobal(work.luma) + (2 * place.row * work.pitch() + place.left);
  *reinterpret_cast<uint2*>(squares) = rows.is_padding ? luma[1] : luma[0];
  *reinterpret_cast<uint2*>(squares + work.pitch()) = luma[1];
}

__global__ void __launch_bounds__(kThreads) SplitKernel(Items items) {
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Work work = tile.work;
  const Place place(tile);
  if (2 * place.row >= work.rows()) return;
  work.channels == 1 ? SplitSquares<1>(work, place) : SplitSquares<3>(work, place);
}

// One plane's chroma for each pixel of a thread's squares.
OPWELL_DEVICE void Upsample(const Work& work, int plane, const Place& place,
                            int (&values)[2][kPixels]) {
  const Upsampler upsampler(work);
  const int first = place.left / 2;
  // The squares' samples, with the one before them and the one after.
  const auto load = [&](int row, int(&samples)[6]) {
    const uint8_t* start = work.chroma(plane) + row * (work.pitch() / 2);
    const uint32_t word = gpu::LoadReadOnly(reinterpret_cast<const uint32_t*>(start + first));
    samples[0] = gpu::LoadReadOnly(start + upsampler.NextColumn(first, 0));
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) samples[1 + i] = ByteAt(&word, i);
    samples[5] = gpu::LoadReadOnly(start + upsampler.NextColumn(first + 3, 1));
  };
  int nearest[6];
  load(place.row, nearest);
  OPWELL_UNROLL
  for (int y = 0; y < 2; ++y) {
    int mixed[6];
    load(upsampler.NextRow(place.row, y), mixed);
    OPWELL_UNROLL
    for (int i = 0; i < 6; ++i) mixed[i] = Upsampler::MixDown(nearest[i], mixed[i]);
    OPWELL_UNROLL
    for (int x = 0; x < kPixels; ++x) {
      const int own = mixed[1 + x / 2];
      const bool repeats =
          upsampler.reach == 0 || (x % 2 == 1 && first + x / 2 >= upsampler.last_column);
      values[y][x] = Upsampler::MixAcross(own, repeats ? own : mixed[x / 2 + x % 2 * 2], x % 2);
    }
  }
}

// The whole words of the output that a block's threads have made. They are stored by neighbouring
// threads, since a thread's own would fill only a part of each cache line.
struct Outbox {
  static constexpr int kWords = 6;

  struct alignas(8) Run {
    // In bytes, from the start of the output.
    int start;
    int words;
  };
  uint32_t words[kThreads * kWords];
  Run runs[kThreads];

  // Stores the first `count` of `bytes` from byte `start` of `out` on: some now, and the rest
  // later.
  OPWELL_DEVICE void Put(const uint32_t (&bytes)[kWords], int count, uint8_t* out, int start) {
    const int head =
        min(static_cast<int>((0 - reinterpret_cast<uintptr_t>(out + start)) % 4), count);
    const int whole = (count - head) / 4, tail = (count - head) % 4;
    uint32_t* own = words + threadIdx.x * kWords;
    OPWELL_UNROLL
    for (int i = 0; i < kWords; ++i) {
      own[i] = __funnelshift_r(bytes[i], i + 1 < kWords ? bytes[i + 1] : 0, 8 * head);
    }
    runs[threadIdx.x] = {start + head, whole};
    OPWELL_UNROLL
    for (int i = 0; i < 3; ++i) {
      if (i < head) out[start + i] = static_cast<uint8_t>(bytes[0] >> 8 * i);
      if (i < tail) out[start + count - tail + i] = static_cast<uint8_t>(own[whole] >> 8 * i);
    }
  }

  OPWELL_DEVICE void Send(uint8_t* out) const {
    OPWELL_UNROLL
    for (int round = 0; round < kWords; ++round) {
      const int i = round * kThreads + static_cast<int>(threadIdx.x);
      const Run run = runs[i / kWords];
      if (i % kWords < run.words)
        reinterpret_cast<uint32_t*>(out + run.start)[i % kWords] = words[i];
    }
  }
};

__global__ void __launch_bounds__(kThreads) MergeKernel(Items items) {
  __shared__ Outbox outboxes[2];
  const auto tile = gpu::TileOfBlock(items);
  if (tile.y > 0) return;
  const Work work = tile.work;
  const Place place(tile);
  uint8_t* out = gpu::AsGlobal(work.out);
  for (Outbox& outbox : outboxes) outbox.runs[threadIdx.x] = {0, 0};
  if (2 * place.row < work.height && place.left < work.width) {
    int cb[2][kPixels] = {}, cr[2][kPixels] = {};
    uint2 lumas[2];
    OPWELL_UNROLL
    for (int y = 0; y < 2; ++y) {
      const uint8_t* row = work.luma + ((2 * place.row + y) * work.pitch() + place.left);
      lumas[y] = gpu::LoadReadOnly(reinterpret_cast<const uint2*>(row));
    }
    if (work.channels == 3) {
      Upsample(work, 0, place, cb);
      Upsample(work, 1, place, cr);
    }
    OPWELL_UNROLL
    for (int y = 0; y < 2; ++y) {
      const uint32_t luma[] = {lumas[y].x, lumas[y].y};
      uint32_t bytes[Outbox::kWords] = {luma[0], luma[1]};
      const auto at = [&](int i) {
        return MergedChannel(i % 3, ByteAt(luma, i / 3), cb[y][i / 3], cr[y][i / 3]);
      };
      if (work.channels == 3) {
        OPWELL_UNROLL
        for (int i = 0; i < Outbox::kWords; ++i) {
          bytes[i] = gpu::PackBytes(at(4 * i), at(4 * i + 1), at(4 * i + 2), at(4 * i + 3));
        }
      }
      if (2 * place.row + y >= work.height) continue;
      outboxes[y].Put(bytes, min(kPixels, work.width - place.left) * work.channels, out,
                      ((2 * place.row + y) * work.width + place.left) * work.channels);
    }
  }
  __syncthreads();
  for (const Outbox& outbox : outboxes) outbox.Send(out);
}

void Enqueue(gpu::Launcher& launcher, const Launch& launch) {
  gpu::GpuRunner runner(launcher);
  const std::vector<Work> works = WorksOf(runner, launch);
  std::vector<gpu::Tiled<Work>> items;
  items.reserve(works.size());
  for (const Work& work : works) {
    items.push_back(gpu::Cover(work, {work.rows() / 2 * (work.pitch() / kPixels)}, {kThreads}));
  }
  launcher.Run(SplitKernel, items, kThreads);
  runner.Run<Quantize>(works);
  launcher.Run(MergeKernel, items, kThreads);
}

}  // namespace

gpu::GpuKernel KernelForGpu() { return {kKernelName, Enqueue}; }

}  // namespace opwelld::compress
