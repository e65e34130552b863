// The part of an input that one tile of a warp samples, copied into shared memory. Where it reaches
// past the image it holds a background, so that sampling it takes no bounds checks.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/core/element.h"
#include "kernels/gpu/shared_memory.cuh"
#include "kernels/ops/warp/path.h"

namespace opwelld::warp {

// The bytes that one thread copies at a time.
inline constexpr int kChunk = 16;

template <class T, int kChannels>
struct alignas(kChannels == 4 ? 4 * sizeof(T) : sizeof(T)) Pixel {
  T channels[kChannels];
};

// The value of a tap, except that a byte's is 2^-149 times as much: it is the subnormal float with
// the same bits, which takes no conversion. GPUs multiply subnormals exactly and at full speed.
template <class T>
OPWELL_DEVICE float TapValue(T tap) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    return __uint_as_float(tap);
  } else {
    return Widen(tap);
  }
}

// On the host, fminf and fmaxf are calls, which would take most of the time to describe an item.
OPWELL_HOST_DEVICE float Least(float a, float b) {
  return OPWELL_ON_GPU ? fminf(a, b) : (b < a ? b : a);
}
OPWELL_HOST_DEVICE float Greatest(float a, float b) {
  return OPWELL_ON_GPU ? fmaxf(a, b) : (b > a ? b : a);
}

inline constexpr float kFar = 0x1p21F;

// The whole number in a BiasedFloor.
OPWELL_DEVICE int Unbiased(float whole) {
  return static_cast<int>(__float_as_uint(whole) - __float_as_uint(gpu::kFloorBias));
}

// A box of points, with its edges.
struct Bounds {
  float left, top, right, bottom;

  // Whether it has points, and BiasedFloor takes them all. False if an edge is NaN.
  OPWELL_DEVICE bool IsNear() const {
    return (left > -kFar) & (top > -kFar) & (right < kFar) & (bottom < kFar) & (left <= right) &
           (top <= bottom);
  }

  // Of point_of(x, y) at the corners of a rectangle of pixels. An affine map's other points lie
  // within them even after rounding, because each of its operations is monotonic.
  template <bool kIsAffine, class PointOf>
  OPWELL_HOST_DEVICE static Bounds Of(int left, int top, int right, int bottom, PointOf point_of) {
    Bounds all = {};
    const auto add = [&](int corner) {
      const Point point = point_of(corner % 2 != 0 ? right : left, corner >= 2 ? bottom : top);
      if (corner == 0) all = {point.u, point.v, point.u, point.v};
      all = {Least(all.left, point.u), Least(all.top, point.v), Greatest(all.right, point.u),
             Greatest(all.bottom, point.v)};
    };
    if constexpr (kIsAffine) {
      add(0), add(1), add(2), add(3);
    } else {
#if OPWELL_ON_GPU
#pragma unroll 1
#endif
      for (int corner = 0; corner < 4; ++corner) add(corner);
    }
    return all;
  }
};

// The bytes from one row of a window to the next. A row has the same alignment as in the image, so
// that it can be copied in chunks. The pitch is also near an odd number of chunks, which spreads a
// patch of 8 x 4 pixels over the banks of shared memory at any angle.
OPWELL_HOST_DEVICE int PitchOf(int bytes, uint32_t image_pitch) {
  const uint32_t remainder = kChunk / 2 + (image_pitch - kChunk / 2) % kChunk;
  return bytes + static_cast<int>((remainder - bytes) % (2 * kChunk));
}

// The shared memory that is enough for a window of this many pixels, wherever it is.
inline int WindowBytes(int columns, int rows, int pixel_bytes, int image_width) {
  const uint32_t image_pitch = static_cast<uint32_t>(image_width) * pixel_bytes;
  return rows * PitchOf(columns * pixel_bytes + 2 * (kChunk - 1), image_pitch) + 2 * kChunk;
}

// Repeats a word over the chunks that hold these bytes, with all threads of a block.
template <int kThreads>
OPWELL_DEVICE void FillChunks(void* memory, uint32_t bytes, uint32_t word) {
#pragma unroll 1
  for (uint32_t at = threadIdx.x * kChunk; at < bytes; at += kThreads * kChunk) {
    *reinterpret_cast<uint4*>(static_cast<char*>(memory) + at) = {word, word, word, word};
  }
}

// The strip between two parallel sides of a tile's points. Of row v, counted from the window's top,
// only the columns from `first` + v `slope` up to `end` + v `slope` are sampled.
struct Strip {
  float slope, first, end;

  OPWELL_DEVICE static Strip Everywhere() { return {0, -kFar, kFar}; }

  // One side runs from a to b, and the other through c. No point is more than an eighth of a pixel,
  // along each axis, from where exact arithmetic on these three would put it.
  OPWELL_DEVICE static Strip Of(Point a, Point b, Point c, int top) {
    constexpr float kSteepest = 4;
    if (!(fabsf(b.u - a.u) < kSteepest * fabsf(b.v - a.v))) return Everywhere();
    const float slope = (b.u - a.u) / (b.v - a.v);
    const auto at_top = [&](Point point) {
      return point.u - slope * (point.v - static_cast<float>(top));
    };
    // A point's taps are up to one pixel away from it along each axis.
    const float margin = 1.25F * (1 + fabsf(slope));
    return {slope, fminf(at_top(a), at_top(c)) - margin, fmaxf(at_top(a), at_top(c)) + margin};
  }
};

// Where a window lies in the image and in shared memory. One group works this out for its block.
template <class P>
struct alignas(16) Placement {
  // For smaller pixels, leaving out the corners of a window costs more than it saves.
  static constexpr bool kHasStrips = sizeof(P) > 4;

  // Where the image's first byte would be in the window's memory, modulo 2^32.
  uint32_t origin, pitch;
  // The part of each of the image's rows that the window has, in bytes.
  int first, bytes;
  // Its pixels, up to but not including `right` and `bottom`.
  int left, top, right, bottom;
  Strip strips[2];

  // Makes room for the four pixels around each point of `bounds`. Returns false if they do not fit
  // in `capacity` bytes.
  OPWELL_DEVICE bool Enclose(Bounds bounds, const void* image, int width, uint32_t capacity) {
    constexpr uint32_t kMostPixels = 1024, kBytes = sizeof(P);
    // Only the low bits, so that nothing overflows for a box that is far away.
    const auto whole = [](float c) {
      return static_cast<int>(__float_as_uint(gpu::BiasedFloor(c)) << 10) >> 10;
    };
    left = whole(bounds.left), top = whole(bounds.top);
    right = whole(bounds.right) + 2, bottom = whole(bounds.bottom) + 2;
    const auto address = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(image));
    const uint32_t image_pitch = width * kBytes, rows = bottom - top;
    // If all rows are aligned, their ends are rounded outwards to whole chunks.
    const uint32_t slack = (address | image_pitch) % kChunk == 0 ? kChunk - 1 : 0;
    const auto begin = static_cast<int>(left * kBytes & ~slack);
    const auto end = static_cast<int>((right * kBytes + slack) & ~slack);
    pitch = PitchOf(end - begin, image_pitch);
    origin = (address + top * image_pitch + begin) % kChunk - top * pitch - begin;
    first = max(begin, 0);
    bytes = min(end, static_cast<int>(image_pitch)) - first;
    return bounds.IsNear() & ((static_cast<uint32_t>(right - left) | rows) < kMostPixels) &
           (rows * pitch + 2 * kChunk <= capacity);
  }

  // Whether it has the four pixels around the point.
  OPWELL_DEVICE bool Surrounds(Point point) const {
    return (point.u >= static_cast<float>(left)) & (point.u < static_cast<float>(right - 1)) &
           (point.v >= static_cast<float>(top)) & (point.v < static_cast<float>(bottom - 1));
  }

  OPWELL_DEVICE bool IsOutside(int width, int height) const {
    return (right <= 0) | (bottom <= 0) | (left >= width) | (top >= height);
  }
  OPWELL_DEVICE bool IsInside(int width, int height) const {
    return ((left | top) >= 0) & (right <= width) & (bottom <= height);
  }
};

// All threads of a block call Fill and Load together, with a barrier between the two.
template <class P, int kThreads>
class Window {
 public:
  OPWELL_DEVICE Window(const Placement<P>& place, char* memory) : place_(place), memory_(memory) {}

  OPWELL_DEVICE void Fill(uint32_t word) const {
    FillChunks<kThreads>(memory_, (place_.bottom - place_.top) * place_.pitch + kChunk, word);
  }
  OPWELL_DEVICE void Fill(P pixel) const {
#pragma unroll 1
    for (int row = place_.top + FirstRowOfThread(); row < place_.bottom; row += kRowsAtOnce) {
#pragma unroll 1
      for (int column = place_.left + LaneInRow(); column < place_.right; column += kLanesPerRow) {
        *reinterpret_cast<P*>(Byte(row, column * sizeof(P))) = pixel;
      }
    }
  }

  // Copies the part that is in the image, and reads no byte outside it. FinishCopiesToShared and a
  // barrier must follow.
  OPWELL_DEVICE void Load(const void* image, int width, int height) const {
    const uint32_t image_pitch = width * uint32_t{sizeof(P)};
    const int top = max(place_.top, 0), bottom = min(place_.bottom, height), bytes = place_.bytes;
    const char* rows = static_cast<const char*>(image) + place_.first;
    // A thread's rows are a whole number of chunks apart.
    static_assert(kRowsAtOnce % kChunk == 0);
    int row = top + FirstRowOfThread();
    const char* from = rows + row * image_pitch;
    char* to = Byte(row, place_.first);
    const auto head =
        static_cast<int>((0 - static_cast<uint32_t>(reinterpret_cast<uintptr_t>(from))) % kChunk);
#pragma unroll 1
    for (; row < bottom; row += kRowsAtOnce) {
      // The chunks start at `at`, and before `end`.
      int at = head + LaneInRow() * kChunk, end = bytes - (kChunk - 1);
      if constexpr (Placement<P>::kHasStrips) {
        const Strip &a = place_.strips[0], &b = place_.strips[1];
        const auto v = static_cast<float>(row - place_.top);
        const auto byte = [&](float column) {
          return static_cast<int>(column) * int{sizeof(P)} - place_.first;
        };
        at += max(byte(fmaxf(fmaf(v, a.slope, a.first), fmaf(v, b.slope, b.first))) - head, 0) &
              -kChunk;
        end = min(end,
                  byte(fminf(fmaf(v, a.slope, a.end), fmaf(v, b.slope, b.end))) + int{sizeof(P)});
      }
      constexpr int kStep = kLanesPerRow * kChunk;
#pragma unroll 1
      do {
        OPWELL_UNROLL
        for (int i = 0; i < kChunksAtOnce * kStep; i += kStep) {
          if (at + i < end) gpu::StartCopyToShared(to + at + i, from + at + i);
        }
        at += kChunksAtOnce * kStep;
      } while (at < end);
      from += kRowsAtOnce * image_pitch;
      to += kRowsAtOnce * place_.pitch;
    }
    if ((static_cast<uint32_t>(reinterpret_cast<uintptr_t>(image)) | image_pitch) % kChunk == 0)
      return;
#pragma unroll 1
    for (row = top + static_cast<int>(threadIdx.x); row < bottom; row += kThreads) {
      CopyEnds(Byte(row, place_.first), rows + row * image_pitch, bytes);
    }
  }

  // The arguments of these two are whole numbers plus kFloorBias.
  OPWELL_DEVICE P At(float column, float row) const {
    return *reinterpret_cast<const P*>(memory_ + OffsetOf(column, row));
  }

  // Reads the pixel there, and the three to its right and below, as TapValues.
  template <int kChannels>
  OPWELL_DEVICE void ReadCell(float column, float row, float (&taps)[kChannels][4]) const {
    const uint32_t top = OffsetOf(column, row), bottom = top + place_.pitch;
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const P pixel = reinterpret_cast<const P*>(memory_ + (i < 2 ? top : bottom))[i % 2];
      OPWELL_UNROLL
      for (int c = 0; c < kChannels; ++c) taps[c][i] = TapValue(pixel.channels[c]);
    }
    if constexpr (sizeof(P) == 3) {
      // Twelve loads of a byte take the fewest instructions, but are more than shared memory can
      // serve meanwhile. So five of them give way to two loads of a word.
      const auto* words = reinterpret_cast<const uint32_t*>(memory_ + (bottom & ~3U));
      const uint32_t four = __funnelshift_r(words[0], words[1], 8 * bottom);
      taps[0][2] = __uint_as_float(four & 0xFF);
      taps[1][2] = __uint_as_float(gpu::PickBytes<0x4441>(four, 0));
      taps[2][2] = __uint_as_float(gpu::PickBytes<0x4442>(four, 0));
      taps[0][3] = __uint_as_float(four >> 24);
      taps[1][3] = __uint_as_float(__funnelshift_r(words[1], 0, 8 * bottom) & 0xFF);
    }
  }

 private:
  static constexpr int kRowsAtOnce = 16, kLanesPerRow = kThreads / kRowsAtOnce;
  static constexpr int kChunksAtOnce = sizeof(P) == 1 ? 1 : 3;

  OPWELL_DEVICE static int FirstRowOfThread() { return threadIdx.x / kLanesPerRow; }
  OPWELL_DEVICE static int LaneInRow() { return threadIdx.x % kLanesPerRow; }

  // Copies the bytes of a row that are in no whole chunk, in pieces that are aligned to their size.
  OPWELL_DEVICE static void CopyEnds(char* to, const char* from, int bytes) {
    const auto address = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(from));
    int at = 0;
    const auto head = [&]<class Piece>(Piece) {
      const bool wanted = ((address + at) & uint32_t{sizeof(Piece)}) != 0;
      return PieceAt<Piece>(from, at, wanted && at + int{sizeof(Piece)} <= bytes);
    };
    const auto tail = [&]<class Piece>(Piece) {
      return PieceAt<Piece>(from, at, ((bytes - at) & sizeof(Piece)) != 0);
    };
    // All the loads come first, so that they are in flight together.
    const auto a = head(uint8_t{});
    const auto b = head(uint16_t{});
    const auto c = head(uint32_t{});
    const auto d = head(uint64_t{});
    at += (bytes - at) & -kChunk;
    const auto e = tail(uint64_t{});
    const auto f = tail(uint32_t{});
    const auto g = tail(uint16_t{});
    const auto h = tail(uint8_t{});
    [&](auto... pieces) { (pieces.StoreIn(to), ...); }(a, b, c, d, e, f, g, h);
  }

  template <class Piece>
  struct PieceAt {
    Piece value = 0;
    int offset;
    bool is_wanted;

    // Moves `at` past the piece, if it is wanted. No end has a piece smaller than an element.
    OPWELL_DEVICE PieceAt(const char* row, int& at, bool wanted)
        : offset(at), is_wanted(sizeof(Piece) >= alignof(P) && wanted) {
      if (!is_wanted) return;
      value = gpu::LoadReadOnly(reinterpret_cast<const Piece*>(row + static_cast<uint32_t>(at)));
      at += sizeof(Piece);
    }
    OPWELL_DEVICE void StoreIn(char* row) const {
      if (is_wanted) *reinterpret_cast<Piece*>(row + offset) = value;
    }
  };

  OPWELL_DEVICE uint32_t OffsetOf(float column, float row) const {
    constexpr uint32_t kBytes = sizeof(P);
    const uint32_t start =
        place_.origin - __float_as_uint(gpu::kFloorBias) * (kBytes + place_.pitch);
    return __float_as_uint(row) * place_.pitch + (__float_as_uint(column) * kBytes + start);
  }

  OPWELL_DEVICE char* Byte(int row, uint32_t byte) const {
    return memory_ + (place_.origin + row * place_.pitch + byte);
  }

  Placement<P> place_;
  char* memory_;
};

// The image itself, with a window's reads. It serves pixels that are as wide as a chunk, for which
// a copy would gain nothing.
template <class P>
struct WholeImage {
  const P* pixels;
  uint32_t width, height;
  P background;

  OPWELL_DEVICE P At(float column, float row) const {
    return Read(Unbiased(column), Unbiased(row));
  }

  template <int kChannels>
  OPWELL_DEVICE void ReadCell(float column, float row, float (&taps)[kChannels][4]) const {
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const P pixel = Read(Unbiased(column) + i % 2, Unbiased(row) + i / 2);
      OPWELL_UNROLL
      for (int c = 0; c < kChannels; ++c) taps[c][i] = TapValue(pixel.channels[c]);
    }
  }

 private:
  OPWELL_DEVICE P Read(uint32_t column, uint32_t row) const {
    if ((column >= width) | (row >= height)) return background;
    return BitCast<P>(
        gpu::LoadReadOnly(reinterpret_cast<const uint4*>(pixels) + (row * width + column)));
  }
};

}  // namespace opwelld::warp
