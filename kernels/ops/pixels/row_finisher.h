#pragma once

#include <vector>

#include "kernels/ops/pixels/finish.h"

namespace opwelld::pixels {

// Target::Store for the CPU, a row at a time.
class RowFinisher {
 public:
  // The floats after a row that may be written too, so that a pixel can be stored as a vector.
  static constexpr int kSlack = 4;

  struct Buffers {
    std::vector<float> row;
    // For each element of a row.
    std::vector<float> means, deviations;
    // A channel at a time; and the results, if they are still to be flipped.
    std::vector<float> planes, unflipped;
  };

  explicit RowFinisher(const Target& target);

  // To be filled before each Store.
  float* row() { return buffers_.row.data(); }
  void Store(int y);

 private:
  Target target_;
  Buffers buffers_;
};

}  // namespace opwelld::pixels
