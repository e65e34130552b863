#include "kernels/gpu/architecture.h"

#include <fnmatch.h>

#include <algorithm>
#include <utility>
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

// The generic target whose code a processor runs, from LLVM's "User Guide for AMDGPU Backend".
std::string GenericTargetOf(const std::string& processor) {
  constexpr std::pair<const char*, const char*> kFamilies[] = {
      {"gfx90[02469c]", "gfx9-generic"},  {"gfx94[0-2]", "gfx9-4-generic"},
      {"gfx950", "gfx9-4-generic"},       {"gfx101[0-3]", "gfx10-1-generic"},
      {"gfx103[0-6]", "gfx10-3-generic"}, {"gfx11[05][0-3]", "gfx11-generic"},
      {"gfx120[01]", "gfx12-generic"},    {"gfx125[01]", "gfx12-5-generic"}};
  for (const auto& [pattern, target] : kFamilies) {
    if (fnmatch(pattern, processor.c_str(), 0) == 0) return target;
  }
  return processor;
}

}  // namespace

bool HasCodeFor(const std::string& targets, const std::string& card) {
  const std::vector<std::string> list = absl::StrSplit(targets, ',');
  std::vector<std::string> has = PartsOf(card);
  has.push_back(GenericTargetOf(has.front()));
  // The runtime compiles SPIR-V for whichever card it finds.
  has.emplace_back("amdgcnspirv");
  const auto fits = [&](const std::string& target) {
    return std::ranges::all_of(PartsOf(target), [&](const std::string& part) {
      return std::ranges::count(has, part) > 0;
    });
  };
  return targets.empty() || std::ranges::any_of(list, fits);
}

}  // namespace opwelld
