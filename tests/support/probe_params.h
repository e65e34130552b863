#pragma once

namespace opwelld::probe {

inline constexpr char kKernelName[] = "probe";
// An input that holds this fails in the kernel.
inline constexpr int kPoison = 255;

struct Params {
  bool overrun;
  // The CPU's kernel runs out of memory, and a GPU's writes where it must not.
  bool faults;
};

}  // namespace opwelld::probe
