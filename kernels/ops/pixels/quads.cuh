// How the tuned kernels share out an output, and store it. A thread makes a quad, which is four
// elements of a row, in each of several rows. Quads follow the output's own order, after any flip
// or change of layout, so stores are coalesced for every channel count.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/epilogue/epilogue.h"
#include "kernels/gpu/table.cuh"
#include "kernels/ops/pixels/stacks.cuh"

namespace opwelld::pixels {

// The quads of a strip of the output's columns. A row of the strip is one run of elements, or a run
// for each channel if the channels are first.
struct QuadLayout {
  enum class Shape : uint8_t {
    // Four neighbours, which are stored as one vector.
    kVector,
    // An element from each quarter of the run. It needs no alignment.
    kSpread,
    // The three channels of a pixel, for a colour matrix.
    kPixel
  };

  gpu::Divider quads_per_run, elements_per_pixel;
  int strip_width, quads;
  Shape shape;

  // The target has at least one element.
  QuadLayout(const EpilogueTarget& target, const Stack& stack, int width)
      : elements_per_pixel(target.pixel_stride()), strip_width(width) {
    const int run = width * target.pixel_stride();
    const bool is_aligned = run % 4 == 0 && target.width * target.pixel_stride() % 4 == 0 &&
                            (reinterpret_cast<uintptr_t>(target.out) | stack.out_step) %
                                    (4 * SizeOf(target.out_dtype)) ==
                                0;
    shape = is_aligned ? Shape::kVector : Shape::kSpread;
    if (target.has_color_matrix) shape = Shape::kPixel;
    quads = QuadsOf(target, width);
    quads_per_run = gpu::Divider(shape == Shape::kPixel ? width : (run + 3) / 4);
  }

  static int QuadsOf(const Epilogue& target, int width) {
    if (target.has_color_matrix) return width;
    return target.channels_first ? (width + 3) / 4 * target.channels
                                 : (width * target.channels + 3) / 4;
  }

  // Evens out strips that are at most `widest` pixels wide, and keeps them aligned for vectors.
  static int EvenWidth(int width, int widest) {
    if (widest >= width) return width;
    if (widest < 8) return widest;
    const int strips = (width - 1) / (widest / 4 * 4) + 1;
    return ((width - 1) / strips / 4 + 1) * 4;
  }
};

// The columns of the strip that starts at column `left` of the output, before any flip.
struct StripColumns {
  int first, last;

  OPWELL_DEVICE StripColumns(const Epilogue& target, const QuadLayout& layout, int left) {
    const int width = min(layout.strip_width, target.width - left);
    first = target.flips_columns ? target.width - left - width : left;
    last = first + width - 1;
  }
};

template <class T>
using UnsignedOfSize = std::conditional_t<sizeof(T) == 1, uint8_t,
                                          std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>>;

// A place past the end of a row, or of the rows, stands for the last one. Its value is then stored
// twice, which costs less than a test for every store.
class Quad {
 public:
  struct Element {
    // The column is the one before any flip.
    int x, channel;
  };

  OPWELL_DEVICE Quad(const EpilogueTarget& target, const QuadLayout& layout, int left, int index)
      : target_(target), out_(target.out), is_vector_(layout.shape == QuadLayout::Shape::kVector) {
    const int per_run = static_cast<int>(layout.quads_per_run.divisor());
    const int pixel_stride = static_cast<int>(layout.elements_per_pixel.divisor());
    const int run = min(layout.strip_width, target.width - left) * pixel_stride;
    const int plane = static_cast<int>(layout.quads_per_run.Divide(index));
    const int place = index - plane * per_run;
    const bool is_pixel = layout.shape == QuadLayout::Shape::kPixel;
    const int first = place * (is_pixel ? pixel_stride : (is_vector_ ? 4 : 1));
    is_empty_ = index >= layout.quads || first >= run;
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int element = min(first + i * (is_pixel ? 0 : (is_vector_ ? 1 : per_run)), run - 1);
      const int pixel = static_cast<int>(layout.elements_per_pixel.Divide(element));
      const int channel = is_pixel ? min(i, 2) : plane + element - pixel * pixel_stride;
      elements_[i] = {target.flips_columns ? target.width - 1 - left - pixel : left + pixel,
                      channel};
      offsets_[i] = static_cast<uint32_t>((left + pixel) * pixel_stride) +
                    static_cast<uint32_t>(channel) * target.channel_stride();
    }
  }

  OPWELL_DEVICE bool is_empty() const { return is_empty_; }
  OPWELL_DEVICE Element operator[](int i) const { return elements_[i]; }

  // Stores the low bytes of `bits` as elements of type T. `rows` are where the rows start in the
  // output, in elements.
  template <class T, int kRows>
  OPWELL_DEVICE void Write(const uint32_t (&rows)[kRows], const uint32_t (&bits)[kRows][4]) const {
    T* out = gpu::AsGlobal(static_cast<T*>(out_));
    if (is_vector_) {
      OPWELL_UNROLL
      for (int r = 0; r < kRows; ++r) WriteVector(bits[r], out + (rows[r] + offsets_[0]));
      return;
    }
    OPWELL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      OPWELL_UNROLL
      for (int i = 0; i < 4; ++i) out[rows[r] + offsets_[i]] = static_cast<T>(bits[r][i]);
    }
  }

  // As EpilogueTarget::Store. If `rounds`, the values are first rounded to the target's dtype.
  template <int kRows>
  OPWELL_DEVICE void Store(const uint32_t (&rows)[kRows], float (&values)[kRows][4],
                           bool rounds) const {
    const DType dtype = target_.dtype, out_dtype = target_.out_dtype;
    uint32_t bits[kRows][4];
    const auto each = [&](auto change) {
      OPWELL_UNROLL
      for (int r = 0; r < kRows; ++r) {
        OPWELL_UNROLL
        for (int i = 0; i < 4; ++i) change(values[r][i], bits[r][i]);
      }
    };
    const auto clamped = [](float value, float most) { return fminf(fmaxf(value, 0), most); };
    const auto most_of = [](DType type) { return type == DType::kUint8 ? 255.0F : 65535.0F; };
    const auto is_integer = [](DType type) {
      return type == DType::kUint8 || type == DType::kUint16;
    };

    if (is_integer(dtype) && rounds) {
      const float most = most_of(dtype);
      each([&](float& value, uint32_t&) { value = (clamped(value, most) + 0x1p23F) - 0x1p23F; });
    }
    if (target_.changes_values()) {
      // Once for the resize, and once for the matrix.
#pragma unroll 1
      for (int pass = rounds ? 0 : 1; pass < (target_.has_color_matrix ? 2 : 1); ++pass) {
        if (pass == 1) ApplyMatrix(values);
        if (dtype == DType::kFloat16) {
          each([](float& value, uint32_t&) { value = Rounded<Float16>(value); });
        } else if (dtype == DType::kBfloat16) {
          each([](float& value, uint32_t&) { value = Rounded<Bfloat16>(value); });
        } else if (pass == 1 && is_integer(dtype)) {
          each([&](float& value, uint32_t&) { value = floorf(clamped(value, most_of(dtype))); });
        }
      }
      if (target_.moment_count > 0) Normalize(values);
    }

    if (is_integer(out_dtype)) {
      const float most = most_of(out_dtype);
      each(
          [&](float& value, uint32_t& to) { to = gpu::TruncateIntoLowByte(clamped(value, most)); });
    } else if (out_dtype == DType::kFloat16) {
      each([](float& value, uint32_t& to) { to = ToFloat16(value).bits; });
    } else if (out_dtype == DType::kBfloat16) {
      each([](float& value, uint32_t& to) { to = ToBfloat16(value).bits; });
    } else {
      each([](float& value, uint32_t& to) { to = BitCast<uint32_t>(value); });
      return Write<uint32_t>(rows, bits);
    }
    out_dtype == DType::kUint8 ? Write<uint8_t>(rows, bits) : Write<uint16_t>(rows, bits);
  }

 private:
  template <class T>
  OPWELL_DEVICE static void WriteVector(const uint32_t (&bits)[4], T* out) {
    if constexpr (sizeof(T) == 1) {
      *reinterpret_cast<uint32_t*>(out) = gpu::PickBytes<0x5410>(
          gpu::PickBytes<0x40>(bits[0], bits[1]), gpu::PickBytes<0x40>(bits[2], bits[3]));
    } else if constexpr (sizeof(T) == 2) {
      *reinterpret_cast<uint2*>(out) =
          uint2{gpu::PickBytes<0x5410>(bits[0], bits[1]), gpu::PickBytes<0x5410>(bits[2], bits[3])};
    } else {
      *reinterpret_cast<uint4*>(out) = uint4{bits[0], bits[1], bits[2], bits[3]};
    }
  }

  template <int kRows>
  OPWELL_DEVICE void ApplyMatrix(float (&values)[kRows][4]) const {
    OPWELL_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const float red = values[r][0], green = values[r][1], blue = values[r][2];
      OPWELL_UNROLL
      for (int c = 0; c < 3; ++c) values[r][c] = target_.matrix.Times(c, red, green, blue);
      values[r][3] = values[r][2];
    }
  }

  template <int kRows>
  OPWELL_DEVICE void Normalize(float (&values)[kRows][4]) const {
    const float scale = target_.scale;
    OPWELL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Moments* own = target_.moments + (target_.moment_count == 1 ? 0 : (*this)[i].channel);
      const float mean = gpu::LoadReadOnly(&own->mean);
      const float deviation = gpu::LoadReadOnly(&own->deviation);
      OPWELL_UNROLL
      for (int r = 0; r < kRows; ++r) values[r][i] = values[r][i] * scale - mean;
      if (deviation == 1) continue;
      OPWELL_UNROLL
      for (int r = 0; r < kRows; ++r) values[r][i] /= deviation;
    }
  }

  const EpilogueTarget& target_;
  void* out_;
  Element elements_[4];
  // From the start of a row of the output.
  uint32_t offsets_[4];
  bool is_vector_, is_empty_;
};

// Where row `y` of image `image` of a stack starts in the output, in elements.
OPWELL_DEVICE uint32_t OutputRow(const EpilogueTarget& target, const Stack& stack, int image,
                                 int y) {
  return target.RowStart(y) + (image * stack.out_step >> stack.out_shift);
}

// For kernels in which a thread takes one quad of whole rows, in a band of a stack's rows. What
// depends only on the row is worked out once for the block, in a table in shared memory.
class Bands {
 public:
  static constexpr int kThreads = 128;

  QuadLayout layout;

  // A band has a multiple of `fewest_rows` rows. A kernel that is bound by memory does best with
  // `most_rows` that make a block of 8 to 16 KB. `items` is how many the launch has.
  Bands(const EpilogueTarget& target, const Stack& stack, int fewest_rows, int most_rows, int items)
      : layout(target, stack, target.width),
        quads_(layout.quads),
        height_(target.height),
        all_rows_(stack.count * target.height) {
    // Taller bands spread the cost of finding a quad, as long as there are plenty of blocks.
    const int64_t rows =
        int64_t{target.height} * layout.quads / kThreads * items / kBlocksToFillACard;
    const int most = std::min(most_rows, 2 * layout.quads);
    rows_ =
        std::max(static_cast<int>(std::min<int64_t>(rows, most)) / fewest_rows, 1) * fewest_rows;
  }

  int64_t threads() const { return int64_t{(all_rows_ - 1) / rows_ + 1} * layout.quads; }
  // At most.
  int table_rows() const { return ((kThreads - 1) / layout.quads + 2) * rows_; }

  template <class Entry>
  struct Band {
    int quad;
    // The entries continue, with the last row's, up to a multiple of `fewest_rows`.
    const Entry *begin, *end;
  };

  // Fills the table with entry_of(image, y), and returns this thread's part. A barrier must follow.
  template <class Entry, class EntryOf>
  OPWELL_DEVICE Band<Entry> Tabulate(int block, EntryOf entry_of) const {
    auto* table = static_cast<Entry*>(gpu::DynamicSharedMemory());
    const uint32_t first_thread = block * kThreads, thread = first_thread + threadIdx.x;
    const int top = static_cast<int>(quads_.Divide(first_thread)) * rows_;
    const int bottom = static_cast<int>(quads_.Divide(first_thread + kThreads - 1) + 1) * rows_;
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < bottom - top; i += kThreads) {
      const int row = min(top + i, all_rows_ - 1), image = static_cast<int>(height_.Divide(row));
      table[i] = entry_of(image, row - image * static_cast<int>(height_.divisor()));
    }
    const uint32_t band = quads_.Divide(thread);
    const int own = static_cast<int>(band) * rows_;
    return {static_cast<int>(thread - band * quads_.divisor()), table + (own - top),
            table + (min(own + rows_, all_rows_) - top)};
  }

  // Calls visit(image, y) for the rows of the bands that start in this block.
  template <class Visit>
  OPWELL_DEVICE void ForEachStartingRow(int block, Visit visit) const {
    const uint32_t rounded_up = block * kThreads + quads_.divisor() - 1;
    const int top = static_cast<int>(quads_.Divide(rounded_up)) * rows_;
    const int bottom =
        min(static_cast<int>(quads_.Divide(rounded_up + kThreads)) * rows_, all_rows_);
#pragma unroll 1
    for (int row = top + static_cast<int>(threadIdx.x); row < bottom; row += kThreads) {
      const int image = static_cast<int>(height_.Divide(row));
      visit(image, row - image * static_cast<int>(height_.divisor()));
    }
  }

 private:
  gpu::Divider quads_, height_;
  int all_rows_, rows_;
};

// A launch's items for one kernel, and the shared memory that the most demanding of them needs.
template <class Job>
class Tiles {
 public:
  // `most` is how many there may be in the end.
  void Add(const gpu::Tiled<Job>& item, size_t shared_bytes, size_t most) {
    items_.reserve(most);
    items_.push_back(item);
    shared_bytes_ = std::max(shared_bytes_, shared_bytes);
  }
  void AddBands(const Job& job, size_t entry_bytes, size_t most) {
    Add(gpu::Cover(job, {job.bands.threads()}, {Bands::kThreads}),
        job.bands.table_rows() * entry_bytes, most);
  }

  void Run(gpu::Launcher& launcher, void (*kernel)(const gpu::Tiled<Job>*), int threads) const {
    std::vector<gpu::Tiled<Job>> sorted = Sorted();
    launcher.Run(kernel, sorted, threads, shared_bytes_);
  }
  void Run(gpu::Launcher& launcher, void (*kernel)(gpu::Table<Job>), int threads,
           gpu::Streamed input) const {
    std::vector<gpu::Tiled<Job>> sorted = Sorted();
    gpu::Run(launcher, kernel, sorted, threads, shared_bytes_, {input});
  }

 private:
  // The launcher wants the largest first, and these are slow to swap.
  std::vector<gpu::Tiled<Job>> Sorted() const {
    std::vector<uint64_t> order(items_.size());
    for (size_t i = 0; i < order.size(); ++i) order[i] = uint64_t{~items_[i].tiles} << 32 | i;
    std::sort(order.begin(), order.end());
    std::vector<gpu::Tiled<Job>> sorted;
    sorted.reserve(order.size());
    for (const uint64_t key : order) sorted.push_back(items_[static_cast<uint32_t>(key)]);
    return sorted;
  }

  std::vector<gpu::Tiled<Job>> items_;
  size_t shared_bytes_ = 0;
};

}  // namespace opwelld::pixels
