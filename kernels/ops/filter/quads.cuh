// Bytes taken four at a time: one at a time, the addresses and accesses cost more than the filter.
#pragma once

#include <cstdint>

#include "kernels/gpu/vendor.cuh"
#include "kernels/ops/filter/window.h"

namespace opwelld::filter {

inline constexpr int kQuad = 4;

OPWELL_DEVICE uint32_t QuadOf(uint8_t byte) { return byte * 0x01010101U; }

// Drops the first byte, and adds a last.
OPWELL_DEVICE uint32_t ShiftInByte(uint32_t quad, uint32_t byte) {
  return gpu::PickBytes<0x4321>(quad, byte);
}

// Four bytes, each in a 16-bit half of its own, where they can be compared two at a time.
struct FourKeys {
  uint32_t even, odd;
};

OPWELL_DEVICE FourKeys UnpackQuad(uint32_t quad) {
  return {gpu::PickBytes<0x4240>(quad, 0), gpu::PickBytes<0x4341>(quad, 0)};
}
OPWELL_DEVICE uint32_t PackQuad(FourKeys keys) {
  return gpu::PickBytes<0x6240>(keys.even, keys.odd);
}

OPWELL_DEVICE FourKeys Least(FourKeys a, FourKeys b) {
  return {gpu::LeastHalves(a.even, b.even), gpu::LeastHalves(a.odd, b.odd)};
}
OPWELL_DEVICE FourKeys Greatest(FourKeys a, FourKeys b) {
  return {gpu::GreatestHalves(a.even, b.even), gpu::GreatestHalves(a.odd, b.odd)};
}

OPWELL_DEVICE uint32_t LoadQuad(const uint8_t* bytes, uint32_t first) {
  const gpu::WordAt<uint32_t> at(bytes, first);
  const uint32_t next = at.skew() != 0 ? gpu::LoadReadOnly(at.word + 1) : 0;
  // The shift is taken modulo 32.
  return __funnelshift_r(gpu::LoadReadOnly(at.word), next, 8 * at.index);
}

// The four elements from `first` on in each row. They may lie in the padding, and a row that
// starts at a negative place is the constant.
template <int kRows>
OPWELL_DEVICE void LoadPaddedQuads(const uint8_t* in, const Window& window, uint8_t constant,
                                   const int* row_starts, int first, uint32_t (&quads)[kRows]) {
  // In place of the constant, the image's first row or column is loaded.
  const auto start_of = [&](int row) { return static_cast<uint32_t>(max(row_starts[row], 0)); };
  uint32_t from_image = ~0U;
  if (first >= 0 && first <= window.row_length() - kQuad) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) quads[row] = LoadQuad(in, start_of(row) + first);
  } else {
    const int channels = window.channels, margin = window.across.before;
#pragma unroll
    for (int row = 0; row < kRows; ++row) quads[row] = 0;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      // Further left than the margin, no window reaches.
      const int element = max(first + i + margin * channels, 0);
      const int x = window.across.Source(element / channels - margin);
      const uint8_t* column = in + (max(x, 0) * channels + element % channels);
      from_image = ShiftInByte(from_image, x < 0 ? 0 : 0xFF);
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        quads[row] = ShiftInByte(quads[row], gpu::LoadReadOnly(column + start_of(row)));
      }
    }
  }
  if (window.down.padding != Padding::kConstant) return;
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const uint32_t kept = row_starts[row] < 0 ? 0 : from_image;
    quads[row] = (quads[row] & kept) | (QuadOf(constant) & ~kept);
  }
}

// `room` is the number of bytes that are left in the row.
OPWELL_DEVICE void StoreQuad(uint8_t* out, int room, uint32_t quad) {
  if (room >= kQuad && reinterpret_cast<uintptr_t>(out) % kQuad == 0) {
    *reinterpret_cast<uint32_t*>(out) = quad;
    return;
  }
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    if (i < room) out[i] = quad >> 8 * i;
  }
}

}  // namespace opwelld::filter
