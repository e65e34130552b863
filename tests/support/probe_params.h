#pragma once

namespace opwelld::probe {

inline constexpr char kKernelName[] = "probe";
// An input that holds this fails in the kernel.
inline constexpr int kPoison = 255;

struct Params {
  bool overrun;
};

}  // namespace opwelld::probe
