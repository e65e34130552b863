#include "kernels/gpu/architecture.h"

#include <algorithm>
#include <vector>

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

namespace opwelld {
namespace {

// The processor, then its features as "name+" or "name-".
std::vector<std::string> PartsOf(const std::string& name) {
  // Before ROCm 4.1 it was "sram-ecc", and a feature that was on came as "+name".
  const std::string modern = absl::StrReplaceAll(
      name, {{"+sram-ecc", ":sramecc+"}, {"+xnack", ":xnack+"}, {"sram-ecc", "sramecc"}});
  return absl::StrSplit(modern, ':');
}

}  // namespace

bool HasCodeFor(const std::string& targets, const std::string& card) {
  const std::vector<std::string> has = PartsOf(card), list = absl::StrSplit(targets, ',');
  const auto fits = [&](const std::string& target) {
    return std::ranges::all_of(PartsOf(target), [&](const std::string& part) {
      return std::ranges::count(has, part) > 0;
    });
  };
  return targets.empty() || std::ranges::any_of(list, fits);
}

}  // namespace opwelld
