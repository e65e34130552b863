// The GPU kernel of this family and of the grid family, for the tuned Paths. A block takes a tile
// of the output. It copies the window that the tile samples into shared memory, makes the tile
// there too, and stores it in whole chunks.
//
// A family gives its arithmetic as a Sampler, which is made from its Sampler::Image and has:
//   IsAffine(image)                           static
//   Corners(image, left, top, right, bottom)  static; the Bounds of where those pixels come from
//   Cover(bounds)                     moves them to where most of the pixels are sampled, and
//                                     returns the kind of those points
//   PointOf(x, y)                     where an output pixel is sampled
//   AffinePoint, ProjectivePoint      the same, for points of those kinds
//   FromWindow(window, points, made)  returns false if the pixels need FromImage after all
//   FromImage(point, channels)        samples any point, slowly
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "kernels/epilogue/epilogue.h"
#include "kernels/gpu/gpu_runner.cuh"
#include "kernels/gpu/stacks.cuh"
#include "kernels/gpu/table.cuh"
#include "kernels/ops/warp/window.cuh"

namespace opwelld::warp {

inline constexpr int kTileWidth = gpu::kGroupLanes;
// A group samples a patch at a time, and a row of patches together.
inline constexpr int kPatchWidth = 8, kPatchHeight = gpu::kGroupLanes / kPatchWidth;
inline constexpr int kPatches = kTileWidth / kPatchWidth;

// The bounds of a tile's corners hold all of its affine points, and nearly all projective ones.
enum class PointKind : uint8_t { kOther, kAffine, kProjective };

// How a block makes its tile.
struct alignas(8) Method {
  PointKind points;
  // A blank tile is all background. For any other, these say what to put in the window, if any.
  bool is_blank, has_window, needs_background, needs_image;
};

// A tile of the output, in shared memory.
template <class Path>
struct OutputTile {
  using T = typename Path::Element;
  using P = Pixel<T, Path::kChannels>;

  static constexpr bool kCopiesWindow = sizeof(P) < kChunk;
  static constexpr int kHeight = sizeof(P) <= 8 ? 32 : 16;
  static constexpr int kThreads = sizeof(P) <= 6 ? 64 : 128;
  static constexpr int kGroups = kThreads / gpu::kGroupLanes;
  static constexpr bool kTakesEpilogue = Path::kChannels == 3 && sizeof(T) != 2;

  Placement<P> place;
  Method method;
  // The padding puts the rows of a patch in different banks.
  alignas(kChunk)
      P pixels[kHeight][kTileWidth + (sizeof(P) % 2 == 0 && sizeof(P) < kChunk ? kPatchWidth : 0)];

  // Copies the first `columns` of the first `rows`, in units of one Unit.
  template <class Unit>
  OPWELL_DEVICE void Store(char* out, uint32_t pitch, int columns, int rows) const {
    constexpr uint32_t kPerRow = kTileWidth * sizeof(P) / sizeof(Unit);
    // A thread keeps its place in the row.
    constexpr uint32_t kLanes = kPerRow < gpu::kGroupLanes ? kPerRow : gpu::kGroupLanes;
    constexpr int kRowsAtOnce = kThreads / kLanes;
    const uint32_t first = threadIdx.x % kLanes * sizeof(Unit), first_row = threadIdx.x / kLanes;
    if (first_row >= kRowsAtOnce) return;
    const int rows_left = rows - static_cast<int>(first_row);
    const int bytes_left = columns * int{sizeof(P)} - static_cast<int>(first);
    const char* from = reinterpret_cast<const char*>(pixels[first_row]) + first;
    out += first_row * pitch + first;
    constexpr int kUnroll = sizeof(Unit) == kChunk ? kHeight : 2;
#pragma unroll kUnroll
    for (int row = 0; row < kHeight; row += kRowsAtOnce) {
      if (row >= rows_left) return;
      char* to = out + row * pitch;
      OPWELL_UNROLL
      for (int at = 0; at < kTileWidth * int{sizeof(P)}; at += kLanes * sizeof(Unit)) {
        if (at >= bytes_left) continue;
        *reinterpret_cast<Unit*>(to + at) =
            *reinterpret_cast<const Unit*>(from + row * sizeof(pixels[0]) + at);
      }
    }
  }

  OPWELL_DEVICE void Store(const EpilogueTarget& target, int left, int top, int columns,
                           int rows) const {
    const int column = static_cast<int>(threadIdx.x % kTileWidth);
    if (column >= columns) return;
#pragma unroll 1
    for (int row = static_cast<int>(threadIdx.x / kTileWidth); row < rows; row += kGroups) {
      const T* rgb = pixels[row][column].channels;
      float values[3] = {Widen(rgb[0]), Widen(rgb[1]), Widen(rgb[2])};
      target.Store(top + row, left + column, 0, values);
    }
  }
};

// What a window holds outside the image.
struct Background {
  // Its elements, repeated.
  uint32_t word;
  // If set, the background is the image's `fill` instead, which has an element for each channel.
  bool is_per_channel;
  // Whether a sample of only the background is the background.
  bool survives;

  template <class T>
  static uint32_t WordOf(const T* element) {
    uint32_t word = 0;
    memcpy(&word, element, sizeof(T));
    return word * (sizeof(T) == 1 ? 0x01010101 : (sizeof(T) == 2 ? 0x00010001 : 1));
  }
};

template <class Image>
struct alignas(16) TileWork {
  Image image;
  // The output, or with an epilogue its EpilogueTarget.
  void* out;
  gpu::Stack<2> stack;
  uint32_t background;
  uint16_t window_bytes;
  uint16_t flags;

  static constexpr uint16_t kHasEpilogue = 1, kPerChannel = 2, kBackgroundSurvives = 4,
                            kIsPrecise = 8;
  OPWELL_DEVICE bool Is(uint16_t flag) const { return (flags & flag) != 0; }
};

// The pixels of the output that a block makes.
struct Area {
  int left, top, columns, rows;
};

// Chooses the tile's method and its window.
template <class Sampler, class Work, class Tile>
OPWELL_DEVICE void PlanTile(const Sampler& sampler, const Work& work, Area area, Tile& tile) {
  using P = typename Tile::P;
  const auto& image = work.image;
  const int right = area.left + kTileWidth - 1, bottom = area.top + area.rows - 1;
  Bounds bounds = Sampler::Corners(image, area.left, area.top, right, bottom);
  const PointKind points = sampler.Cover(bounds);
  const bool is_affine = points == PointKind::kAffine;
  Placement<P> place;
  bool has_room = place.Enclose(bounds, image.in, image.in_width, work.window_bytes);
  if (!Tile::kCopiesWindow) has_room = bounds.IsNear();
  has_room &= reinterpret_cast<uintptr_t>(image.in) % alignof(P) == 0;
  place.strips[0] = place.strips[1] = Strip::Everywhere();
  if (Tile::kCopiesWindow && Placement<P>::kHasStrips && is_affine && work.Is(Work::kIsPrecise)) {
    const Point first = sampler.AffinePoint(area.left, area.top);
    const Point across = sampler.AffinePoint(right, area.top),
                down = sampler.AffinePoint(area.left, bottom);
    place.strips[0] = Strip::Of(first, across, down, place.top);
    place.strips[1] = Strip::Of(first, down, across, place.top);
  }
  const bool is_outside = place.IsOutside(image.in_width, image.in_height);
  if (threadIdx.x != 0) return;
  tile.place = place;
  const Method method{points, is_affine && is_outside && work.Is(Work::kBackgroundSurvives), true,
                      !place.IsInside(image.in_width, image.in_height), !is_outside};
  tile.method = has_room ? method : Method{};
}

// `pixels` is the tile's window, or the WholeImage.
template <class Sampler, class Pixels, class Tile>
OPWELL_DEVICE void SampleTile(const Sampler& sampler, const Pixels& pixels, Area area,
                              Method method, Tile& tile) {
  using P = typename Tile::P;
  constexpr int kRowStep = Tile::kGroups * kPatchHeight;
  const int column = static_cast<int>(threadIdx.x % kPatchWidth);
  const int first_row = static_cast<int>(threadIdx.x / kPatchWidth);
  if (method.points != PointKind::kOther) {
    bool is_done = true;
#pragma unroll 1
    for (int row = first_row; row < area.rows; row += kRowStep) {
      const int x = area.left + column, y = area.top + row;
      Point points[kPatches];
      if (method.points == PointKind::kAffine) {
        OPWELL_UNROLL
        for (int i = 0; i < kPatches; ++i) points[i] = sampler.AffinePoint(x + i * kPatchWidth, y);
      } else {
        const Point safe{static_cast<float>(tile.place.left), static_cast<float>(tile.place.top)};
        OPWELL_UNROLL
        for (int i = 0; i < kPatches; ++i) {
          const Point point = sampler.ProjectivePoint(x + i * kPatchWidth, y);
          const bool is_near = tile.place.Surrounds(point);
          points[i] = is_near ? point : safe;
          is_done &= is_near;
        }
      }
      P made[kPatches];
      is_done &= sampler.FromWindow(pixels, points, made);
      OPWELL_UNROLL
      for (int i = 0; i < kPatches; ++i) tile.pixels[row][column + i * kPatchWidth] = made[i];
    }
    if (is_done) return;
  }
  const Placement<P> place = tile.place;
#pragma unroll 1
  for (int x = column; x < area.columns; x += kPatchWidth) {
#pragma unroll 1
    for (int row = first_row; row < area.rows; row += kRowStep) {
      const auto point = sampler.PointOf(area.left + x, area.top + row);
      const bool is_near = method.has_window && place.Surrounds(point);
      const Point points[1] = {point};
      P made[1];
      if (!is_near || !sampler.FromWindow(pixels, points, made)) {
        sampler.FromImage(point, made[0].channels);
      }
      tile.pixels[row][x] = made[0];
    }
  }
}

template <class Sampler, class Work, class Tile>
OPWELL_DEVICE void MakeTile(const Work& work, Area area, Tile& tile) {
  using P = typename Tile::P;
  const auto& image = work.image;
  const Sampler sampler(image);
  if (threadIdx.x < gpu::kGroupLanes) PlanTile(sampler, work, area, tile);
  __syncthreads();
  const Method method = tile.method;
  if (method.is_blank) {
    return FillChunks<Tile::kThreads>(tile.pixels, sizeof(tile.pixels), work.background);
  }
  const bool is_per_channel =
      Sampler::Path::kInterpolation == Interpolation::kNearest && work.Is(Work::kPerChannel);
  if constexpr (Tile::kCopiesWindow) {
    const Window<P, Tile::kThreads> window(tile.place, reinterpret_cast<char*>(&tile + 1));
    if (method.needs_background) {
      if (is_per_channel) {
        window.Fill(*reinterpret_cast<const P*>(image.fill));
      } else {
        window.Fill(work.background);
      }
      __syncthreads();
    }
    if (method.needs_image) {
      window.Load(image.in, image.in_width, image.in_height);
      gpu::FinishCopiesToShared();
      __syncthreads();
    }
    SampleTile(sampler, window, area, method, tile);
  } else {
    const uint32_t word = work.background;
    const P background = is_per_channel ? *reinterpret_cast<const P*>(image.fill)
                                        : BitCast<P>(uint4{word, word, word, word});
    const WholeImage<P> whole{reinterpret_cast<const P*>(image.in),
                              static_cast<uint32_t>(image.in_width),
                              static_cast<uint32_t>(image.in_height), background};
    SampleTile(sampler, whole, area, method, tile);
  }
}

template <class Sampler, class Tile = OutputTile<typename Sampler::Path>>
__global__ void OPWELL_LAUNCH_BOUNDS(Tile::kThreads, 56)
    TileKernel(const gpu::Table<TileWork<typename Sampler::Image>> table) {
  auto tiled = table.Load();
  const auto place = gpu::TileOfBlock(tiled);
  auto& work = tiled.work;
  int row_of_tiles = place.y;
  const uint32_t item = work.stack.ItemOf(row_of_tiles);
  if (item >= work.stack.count) return;
  work.image.in = work.stack.Move(work.image.in, 0, item);
  const int left = place.x * kTileWidth, top = row_of_tiles * Tile::kHeight;
  const int rows = min(work.image.out_height - top, Tile::kHeight);
  auto& tile = *static_cast<Tile*>(gpu::DynamicSharedMemory());
  const int columns = min(work.image.out_width - left, kTileWidth);
  MakeTile<Sampler>(work, {left, top, columns, rows}, tile);
  __syncthreads();

  if constexpr (Tile::kTakesEpilogue) {
    if (work.Is(work.kHasEpilogue)) {
      EpilogueTarget target = *gpu::AsGlobal(static_cast<const EpilogueTarget*>(work.out));
      target.out = work.stack.Move(target.out, 1, item);
      return tile.Store(target, left, top, columns, rows);
    }
  }
  constexpr uint32_t kBytes = sizeof(typename Tile::P);
  const uint32_t pitch = work.image.out_width * kBytes;
  char* out =
      work.stack.Move(static_cast<char*>(work.out), 1, item) + (top * pitch + left * kBytes);
  if ((reinterpret_cast<uintptr_t>(out) | pitch) % kChunk == 0) {
    tile.template Store<uint4>(out, pitch, columns, rows);
  } else {
    tile.template Store<typename Tile::T>(out, pitch, columns, rows);
  }
}

// A tile of an affine warp whose window is no longer than the first, between images that are no
// longer than the second, has points that are as precise as a Strip needs.
inline constexpr int kLongestWindow = 128, kLongestPreciseImage = 8192;

// The most that a window of the image is likely to need. Zero if a tile's points are so far apart
// that its window would hold mostly pixels that are not sampled.
template <class Sampler, class Tile>
int WindowBytesFor(const typename Sampler::Image& image) {
  constexpr float kMostPixels = 8 * kTileWidth * Tile::kHeight;
  constexpr int kMostBytes = (48 << 10) - int{sizeof(Tile)};
  int most = 0;
  for (int corner = 0; corner < (Sampler::IsAffine(image) ? 1 : 4); ++corner) {
    const int left = corner % 2 * std::max(image.out_width - kTileWidth, 0);
    const int top = corner / 2 * std::max(image.out_height - Tile::kHeight, 0);
    const Bounds bounds =
        Sampler::Corners(image, left, top, left + kTileWidth - 1, top + Tile::kHeight - 1);
    // Rounding differs from tile to tile.
    constexpr float kMargin = 3.01F;
    const float columns = bounds.right - bounds.left + kMargin;
    const float rows = bounds.bottom - bounds.top + kMargin;
    if (!(columns * rows <= kMostPixels && std::max(columns, rows) <= kLongestWindow)) continue;
    const int bytes = WindowBytes(static_cast<int>(columns), static_cast<int>(rows),
                                  sizeof(typename Tile::P), image.in_width);
    if (bytes <= kMostBytes) most = std::max(most, bytes);
  }
  return most;
}

// An item, as its family describes it.
template <class Image>
struct Warp {
  // Its pointers are to device memory.
  Image image;
  Background background;
  // Null, or in the item's params.
  const Epilogue* epilogue;
};

// describe(item) gives the item's Warp.
template <class Sampler, class Describe>
void EnqueueTiles(gpu::Launcher& launcher, gpu::GpuRunner& runner, const Launch& launch,
                  Describe describe) {
  using Tile = OutputTile<typename Sampler::Path>;
  using Work = TileWork<typename Sampler::Image>;
  // The table also has room for the params, which hold the Epilogue. Three parts are padded.
  static_assert(sizeof(gpu::Tiled<Work>) + sizeof(EpilogueTarget) - sizeof(Epilogue) + 3 * 16 <=
                kTableBytesPerItem);
  std::vector<gpu::Tiled<Work>> stacks;
  int most_bytes = 0;
  int64_t read_bytes = 0;
  for (const Item *item = launch.items, *end = item + launch.count; item < end;) {
    const auto [image, background, epilogue] = describe(*item);
    const gpu::Extent tiles{(int64_t{image.out_width} + kTileWidth - 1) / kTileWidth,
                            (int64_t{image.out_height} + Tile::kHeight - 1) / Tile::kHeight};
    auto stack = gpu::StackAt(item, tiles, [](const Item& each) {
      return std::array{each.inputs[0].data, each.outputs[0].data};
    });
    // A stack has no step for scratch memory.
    if (item->scratch_bytes > 0) stack.count = 1;
    const int sampled_bytes = WindowBytesFor<Sampler, Tile>(image);
    const int window_bytes = Tile::kCopiesWindow ? sampled_bytes : 0;
    read_bytes += sampled_bytes * tiles.x * tiles.y * stack.count;
    most_bytes = std::max(most_bytes, window_bytes);
    Work work{image, item->outputs[0].data, stack, background.word,
              static_cast<uint16_t>(window_bytes)};
    if (background.is_per_channel) {
      work.flags |= Work::kPerChannel;
    } else if (background.survives) {
      work.flags |= Work::kBackgroundSurvives;
    }
    if (std::max({image.in_width, image.in_height, image.out_width, image.out_height}) <=
        kLongestPreciseImage) {
      work.flags |= Work::kIsPrecise;
    }
    if (epilogue != nullptr) {
      const EpilogueTarget target = TargetOf(runner, *epilogue, *item);
      work.out = const_cast<EpilogueTarget*>(launcher.Stage(&target, 1));
      work.flags |= Work::kHasEpilogue;
    }
    stacks.push_back(gpu::Cover(work, {tiles.x, tiles.y * stack.count}, {1, 1}));
    item += stack.count;
  }
  // Small pixels are bound by arithmetic, and the widest nearest ones are read whole already.
  constexpr bool kGains =
      sizeof(typename Tile::P) > 4 &&
      (Tile::kCopiesWindow || Sampler::Path::kInterpolation != Interpolation::kNearest);
  gpu::Streamed input = kGains ? gpu::Streamed::Input(launch) : gpu::Streamed{};
  if (read_bytes < input.bytes) input = {};
  gpu::Run(launcher, TileKernel<Sampler>, stacks, Tile::kThreads, sizeof(Tile) + most_bytes,
           {input});
}

// For the other Paths, a thread takes one pixel.
template <class Sampler>
struct PixelPass {
  typename Sampler::Image image;
  typename Sampler::Path::Element* out;

  OPWELL_HOST_DEVICE static int Count(const PixelPass& pass) {
    return pass.image.channels == 0 ? 0 : pass.image.out_height * pass.image.out_width;
  }
  OPWELL_HOST_DEVICE static int64_t Cost(const PixelPass& pass) { return pass.image.channels; }

  OPWELL_DEVICE static void Apply(const PixelPass& pass, int i) {
    const int y = i / pass.image.out_width;
    const Sampler sampler(pass.image);
    sampler.FromImage(sampler.PointOf(i - y * pass.image.out_width, y),
                      pass.out + i * pass.image.channels);
  }
};

}  // namespace opwelld::warp
