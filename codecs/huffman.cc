#include "codecs/huffman.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace opwell::codecs {
namespace {

using Step = HuffmanTable::Step;

constexpr int kCoefficients = 64;
// No coefficient takes over 32 bits, and the reader looks 16 bytes ahead.
constexpr int kMostBytesOfABlock = kCoefficients * 4 + 16;

Step StepOf(int symbol, int length, bool is_dc) {
  constexpr int kSixteenZeros = 0xF0;
  const int zeros = symbol >> 4, value_bits = symbol & 15;
  const auto bits = static_cast<uint8_t>(length + value_bits);
  if (is_dc) return symbol <= 11 ? Step{bits, 1} : Step{};
  if (symbol == 0) return {bits, HuffmanTable::kEndOfBlock};
  if (value_bits > 10 || (value_bits == 0 && symbol != kSixteenZeros)) return {};
  return {bits, static_cast<uint8_t>(zeros + 1)};
}

class BitReader {
 public:
  explicit BitReader(const char* data) : start_(data), next_(data) {}

  // At least 56 bits, at the top.
  uint64_t Peek() {
    uint64_t word = 0;
    std::memcpy(&word, next_, sizeof(word));
    if constexpr (std::endian::native == std::endian::little) word = __builtin_bswap64(word);
    bits_ |= word >> count_;
    next_ += (63 - count_) >> 3;
    count_ |= 56;
    return bits_;
  }
  void Skip(int count) {
    bits_ <<= count;
    count_ -= count;
  }
  int64_t bytes_begun() const { return next_ - start_ - count_ / 8; }

 private:
  const char *start_, *next_;
  uint64_t bits_ = 0;
  int count_ = 0;
};

bool SkipBlock(BitReader& reader, const BlockTables& tables) {
  const Step dc = tables.dc->OneCode(reader.Peek());
  if (dc.bits == 0) return false;
  reader.Skip(dc.bits);
  int done = 1;
  while (done < kCoefficients) {
    const uint64_t bits = reader.Peek();
    Step step = tables.ac->SeveralCodes(bits);
    // A full block has no end code, so what follows its last coefficient is the next block's.
    if (step.bits == 0 || done + step.coefficients % HuffmanTable::kEndOfBlock >= kCoefficients) {
      step = tables.ac->OneCode(bits);
      if (step.bits == 0) return false;
    }
    reader.Skip(step.bits);
    done += step.coefficients;
  }
  return done == kCoefficients || done > HuffmanTable::kEndOfBlock;
}

}  // namespace

bool HuffmanTable::Define(std::string_view table, bool is_dc) {
  if (table.size() > kLongestCode + steps_.size()) return false;
  std::array<uint8_t, 1 << kLookupBits> lengths{};
  int code = 0, index = 0;
  for (int length = 1; length <= kLongestCode; ++length, code *= 2) {
    offsets_[length] = index - code;
    ends_[length] = code + static_cast<uint8_t>(table[length - 1]);
    // No code may be all ones.
    if (ends_[length] >= 1 << length) return false;
    for (; code < ends_[length]; ++code, ++index) {
      steps_[index] = StepOf(static_cast<uint8_t>(table[kLongestCode + index]), length, is_dc);
      if (steps_[index].bits == 0) return false;
      if (length > kLookupBits) continue;
      const int span = 1 << (kLookupBits - length), first = code * span;
      std::fill_n(one_.begin() + first, span, steps_[index]);
      std::fill_n(lengths.begin() + first, span, length);
    }
  }
  if (!is_dc) JoinCodes(lengths);
  return true;
}

void HuffmanTable::JoinCodes(std::span<const uint8_t> lengths) {
  for (size_t bits = 0; bits < several_.size(); ++bits) {
    Step& all = several_[bits] = one_[bits];
    // The bound keeps the count of coefficients clear of kEndOfBlock.
    while (all.bits > 0 && all.bits < kLookupBits && all.coefficients < kCoefficients) {
      const size_t rest = (bits << all.bits) % several_.size();
      if (one_[rest].bits == 0 || all.bits + lengths[rest] > kLookupBits) break;
      all.bits += one_[rest].bits;
      all.coefficients += one_[rest].coefficients;
    }
  }
}

Step HuffmanTable::OneCode(uint64_t bits) const {
  if (const Step step = one_[bits >> (64 - kLookupBits)]; step.bits > 0) return step;
  for (int length = kLookupBits + 1; length <= kLongestCode; ++length) {
    const auto code = static_cast<int>(bits >> (64 - length));
    if (code < ends_[length]) return steps_[offsets_[length] + code];
  }
  return {};
}

bool HoldsWholeBlocks(std::string& data, std::span<const BlockTables> unit, int64_t units) {
  const int64_t bytes = std::ssize(data);
  data.append(kMostBytesOfABlock, '\0');
  BitReader reader(data.data());
  for (int64_t i = 0; i < units; ++i) {
    for (const BlockTables& block : unit) {
      if (!SkipBlock(reader, block) || reader.bytes_begun() > bytes) return false;
    }
  }
  return reader.bytes_begun() == bytes;
}

}  // namespace opwell::codecs
