// cuFFT or hipFFT, loaded on first use. Building needs neither their headers nor their libraries.
#pragma once

#include <memory>
#include <string>

#include "kernels/core/fft.h"
#include "kernels/gpu/vendor.cuh"

namespace opwelld::gpu {

// Why the library cannot be used, or null if it can.
const char* LoadFftLibrary();

// One stream's FFTs. No other stream sees its plans.
class StreamFfts {
 public:
  explicit StreamFfts(GPU(Stream_t) stream);
  ~StreamFfts();

  // Returns what went wrong, if anything.
  std::string Enqueue(FftBatch batch);

 private:
  class Plan;
  struct Key {
    FftShape shape;
    int count;

    bool operator==(const Key&) const = default;
  };

  std::unique_ptr<Plan> PlanFor(const Key& key);

  GPU(Stream_t) stream_;
  PlanCache<Key, Plan> idle_plans_;
};

}  // namespace opwelld::gpu
