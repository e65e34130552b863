#include "codecs/bmp_runs.h"

#include <algorithm>
#include <vector>

#include "codecs/numbers.h"

namespace opwell::codecs {
namespace {

// A code is two bytes: a count and the indices to repeat, or a zero and one of these. Any larger
// value is the number of literal indices that follow.
constexpr int kEndOfRow = 0, kEndOfPicture = 1, kMove = 2;
constexpr char kOverrun[] = "a run goes past the end of its row, so some pixels may be wrong";

// Codes that pass the end of a row act as in Pillow: a repeat is cut, and the others wrap around.
class Decoder {
 public:
  Decoder(std::string_view codes, const RunLengthLayout& layout, Canvas& canvas)
      : rest_(codes), layout_(layout), canvas_(canvas), row_(layout.width) {}

  absl::Status Decode() {
    bool has_ended = false;
    while (rows_done_ < layout_.height && canvas_.Advance(1)) {
      OPWELL_ASSIGN_OR_RETURN(const NumberReader code, Take(2));
      const int64_t count = code(0, 1), value = code(1, 1);
      if (count > 0) {
        Repeat(count, value);
      } else if (value == kEndOfRow) {
        if (column_ > 0 || x_ == 0) EndRow();
        x_ = 0;
      } else if (value == kEndOfPicture) {
        // Some writers leave out the last row's own end.
        if (rows_done_ + 1 < layout_.height || x_ == 0) {
          canvas_.NoteDamage("its runs end early, so some pixels are missing");
        }
        Skip(layout_.height * layout_.width);
        has_ended = true;
      } else if (value == kMove) {
        OPWELL_RETURN_IF_ERROR(Move());
      } else {
        OPWELL_RETURN_IF_ERROR(Copy(value));
      }
    }
    if (!has_ended && HasMoreRows()) {
      canvas_.NoteDamage("it has more rows than it declares");
    }
    return canvas_.status();
  }

 private:
  // After the last pixel. Other data may follow the codes, but only after kEndOfPicture.
  bool HasMoreRows() const {
    const NumberReader read{rest_};
    return read(0, 2) == kEndOfRow && read(2, 2) > kEndOfPicture;
  }

  absl::StatusOr<NumberReader> Take(int64_t bytes) {
    if (std::ssize(rest_) < bytes) return Invalid(kTruncated);
    const NumberReader taken{rest_.substr(0, bytes)};
    rest_.remove_prefix(bytes);
    return taken;
  }

  // The index that `byte` holds for a code's pixel number `i`.
  uint8_t IndexIn(int64_t byte, int64_t i) const {
    return layout_.bits == 8 ? byte : (i % 2 == 0 ? byte >> 4 : byte & 15);
  }

  void Repeat(int64_t count, int64_t byte) {
    // Some writers code the padding that an uncompressed row would have.
    const int64_t per_word = 32 / layout_.bits;
    if (x_ + count > (layout_.width + per_word - 1) / per_word * per_word) {
      canvas_.NoteDamage(kOverrun);
    }
    for (int64_t i = 0; i < count && x_ < layout_.width; ++i, ++x_) Append(IndexIn(byte, i));
  }

  absl::Status Copy(int64_t count) {
    if (x_ + count > layout_.width) canvas_.NoteDamage(kOverrun);
    count = std::min(count, (layout_.height - rows_done_) * layout_.width - column_);
    const int64_t bytes = (count * layout_.bits + 7) / 8;
    OPWELL_ASSIGN_OR_RETURN(const NumberReader read, Take(bytes));
    for (int64_t i = 0; i < count; ++i) Append(IndexIn(read(i * layout_.bits / 8, 1), i));
    x_ += count;
    rest_ = Part(rest_, bytes % 2);
    return absl::OkStatus();
  }

  absl::Status Move() {
    OPWELL_ASSIGN_OR_RETURN(const NumberReader read, Take(2));
    x_ += read(0, 1);
    Skip(read(0, 1) + read(1, 1) * layout_.width);
    if (x_ > layout_.width) {
      canvas_.NoteDamage(kOverrun);
      x_ = column_;
    }
    return absl::OkStatus();
  }

  void Append(uint8_t index) {
    row_[column_] = index;
    if (++column_ == layout_.width) EndRow();
  }

  void Skip(int64_t pixels) {
    int64_t column = column_ + pixels;
    for (; column >= layout_.width && rows_done_ < layout_.height; column -= layout_.width) {
      if (!EndRow()) return;
    }
    column_ = column;
  }

  bool EndRow() {
    const int64_t y = layout_.is_top_down ? rows_done_ : layout_.height - 1 - rows_done_;
    const bool may_continue = canvas_.Put({y, 0, layout_.width}, 1, row_.data());
    std::ranges::fill(row_, 0);
    ++rows_done_;
    column_ = 0;
    return may_continue;
  }

  std::string_view rest_;
  RunLengthLayout layout_;
  Canvas& canvas_;
  std::vector<uint8_t> row_;
  // Where the next pixel goes. A row is put as soon as it is full.
  int64_t rows_done_ = 0, column_ = 0;
  // How far the codes have advanced since the last kEndOfRow.
  int64_t x_ = 0;
};

}  // namespace

absl::Status DecodeRuns(std::string_view codes, const RunLengthLayout& layout, Canvas& canvas) {
  return Decoder(codes, layout, canvas).Decode();
}

}  // namespace opwell::codecs
