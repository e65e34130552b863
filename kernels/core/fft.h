// What the ops ask of an FFT library, on any device.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <utility>

#include "kernels/core/element.h"

namespace opwelld {

// KernelDef::library, for a kernel that calls the device's FFT library.
inline constexpr char kFftLibrary[] = "fft";

// All unscaled. The complex side of a real transform has half of the last axis, and one bin more.
enum class FftKind : uint8_t { kForward, kInverse, kFromReal, kToReal };

// Three axes, the last being the innermost. Fewer are padded with ones in front.
struct Box3 {
  int sizes[3] = {1, 1, 1};

  OPWELL_HOST_DEVICE int64_t volume() const { return int64_t{sizes[0]} * sizes[1] * sizes[2]; }
  bool operator==(const Box3&) const = default;
};

struct FftShape {
  FftKind kind;
  bool is_double;
  Box3 lengths;

  OPWELL_HOST_DEVICE bool reads_real() const { return kind == FftKind::kFromReal; }
  OPWELL_HOST_DEVICE bool writes_real() const { return kind == FftKind::kToReal; }
  OPWELL_HOST_DEVICE int bins() const {
    return reads_real() || writes_real() ? lengths.sizes[2] / 2 + 1 : lengths.sizes[2];
  }
  Box3 spectrum() const { return {{lengths.sizes[0], lengths.sizes[1], bins()}}; }
  Box3 in() const { return reads_real() ? lengths : spectrum(); }
  Box3 out() const { return writes_real() ? lengths : spectrum(); }
  int64_t complex_bytes() const { return is_double ? 16 : 8; }
  int64_t in_bytes() const { return in().volume() * complex_bytes() / (reads_real() ? 2 : 1); }
  int64_t out_bytes() const { return out().volume() * complex_bytes() / (writes_real() ? 2 : 1); }
  bool operator==(const FftShape&) const = default;
};

// Transforms that lie one after another. Both sides are aligned as a complex number is. kToReal
// needs a truly Hermitian input, and overwrites it.
struct FftBatch {
  FftShape shape;
  int count;
  void *in, *out;
  void* work;
  int64_t work_bytes;
};

inline bool HasOnlyFactorsUpTo(int64_t length, int64_t largest) {
  for (int64_t factor = 2; factor <= largest; ++factor) {
    while (length > 1 && length % factor == 0) length /= factor;
  }
  return length <= 1;
}

// Plans that are not in use. Taking one out is what keeps two threads from sharing it.
template <class Key, class Plan>
class PlanCache {
 public:
  PlanCache(size_t most_plans, int64_t most_bytes)
      : most_plans_(most_plans), most_bytes_(most_bytes) {}

  // Null if there is none.
  std::unique_ptr<Plan> Take(const Key& key) {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (!(entry->key == key)) continue;
      std::unique_ptr<Plan> plan = std::move(entry->plan);
      entries_.erase(entry);
      bytes_ -= plan->bytes();
      return plan;
    }
    return nullptr;
  }

  // Drops those that have been idle longest, to stay within the bounds.
  void Put(const Key& key, std::unique_ptr<Plan> plan) {
    if (plan->bytes() > most_bytes_) return;
    bytes_ += plan->bytes();
    entries_.push_front({key, std::move(plan)});
    while (entries_.size() > most_plans_ || bytes_ > most_bytes_) {
      bytes_ -= entries_.back().plan->bytes();
      entries_.pop_back();
    }
  }

 private:
  // Not a std::pair, on which Debian 12's hipcc crashes.
  struct Entry {
    Key key;
    std::unique_ptr<Plan> plan;
  };

  size_t most_plans_;
  int64_t most_bytes_;
  int64_t bytes_ = 0;
  std::list<Entry> entries_;
};

}  // namespace opwelld
