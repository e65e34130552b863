#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>

#include <absl/status/status.h>

namespace opwelld {

// Bounds the bytes of accepted work. A client may hold no more than is still free, so alone it gets
// half the budget, and no job takes the last quarter of what is free, so a smaller one always fits.
// A job counts as half the budget at most, or the largest could never run. Not thread-safe.
class Admission {
 public:
  explicit Admission(int64_t budget_bytes) : budget_(budget_bytes) {}

  absl::Status Admit(const std::string& client, int64_t bytes);
  void Release(const std::string& client, int64_t bytes);

  int64_t admitted_bytes() const { return total_; }

 private:
  int64_t ChargeFor(int64_t bytes) const { return std::min(bytes, budget_ / 2); }

  int64_t budget_;
  int64_t total_ = 0;
  std::map<std::string, int64_t> held_;
};

}  // namespace opwelld
