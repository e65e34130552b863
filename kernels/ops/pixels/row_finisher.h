#pragma once

#include <cstdint>
#include <vector>

#include "kernels/ops/pixels/finish.h"

namespace opwelld::pixels {

// Target::Store for the CPU, a row at a time.
class RowFinisher {
 public:
  explicit RowFinisher(const Target& target);

  // To be filled before each Store.
  float* row() { return row_.data(); }
  void Store(int y);

 private:
  template <class T>
  void StoreAs(int y);

  Target target_;
  std::vector<float> row_;
  // For bytes that are normalized: each level's result in each channel, as its bits.
  std::vector<uint32_t> table_;
};

}  // namespace opwelld::pixels
