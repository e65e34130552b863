// Steps over a baseline JPEG's Huffman codes, to check them without decoding them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace opwell::codecs {

class HuffmanTable {
 public:
  // `table` is 16 counts and as many symbols as they add up to. False if they make no code.
  bool Define(std::string_view table, bool is_dc);

  // Where one or more codes lead, with the value bits that follow each.
  struct Step {
    // Zero if there is no such code.
    uint8_t bits;
    uint8_t coefficients;
  };
  // Among a step's coefficients, for the code that ends a block.
  static constexpr int kEndOfBlock = 128;

  // `bits` has the next ones at its top.
  Step OneCode(uint64_t bits) const;
  // As many as one look-up tells, which may be none. They may run past the end of a block.
  Step SeveralCodes(uint64_t bits) const { return several_[bits >> (64 - kLookupBits)]; }

 private:
  static constexpr int kLookupBits = 11, kLongestCode = 16;

  void JoinCodes(std::span<const uint8_t> lengths);

  std::array<Step, 1 << kLookupBits> one_{}, several_{};
  // For longer codes, by length: the first number that is none, and where the steps start.
  std::array<int, kLongestCode + 1> ends_{}, offsets_{};
  std::array<Step, 256> steps_{};
};

struct BlockTables {
  const HuffmanTable *dc, *ac;
};

// Whether `data`, which has no stuffed bytes, is exactly `units` times the blocks of one unit.
// It appends to `data`.
bool HoldsWholeBlocks(std::string& data, std::span<const BlockTables> unit, int64_t units);

}  // namespace opwell::codecs
