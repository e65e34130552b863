#include "kernels/cpu/cpu_quota.h"

#include <algorithm>
#include <fstream>

namespace opwelld {
namespace {

std::optional<int64_t> QuotaOf(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  // The files of version 2, and then those of version 1.
  if (!(std::ifstream(group + "/cpu.max") >> quota >> period)) {
    std::ifstream(group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(group + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota + period - 1) / period;
}

}  // namespace

std::optional<int64_t> CpuQuota(const std::string& memberships, const std::string& mount) {
  std::optional<int64_t> least;
  std::ifstream lines(memberships);
  // Each is ID:CONTROLLERS:PATH, and version 2 names no controllers.
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const std::string root = controllers.empty() ? mount : mount + "/cpu";
    // A container may be given only its own group, as the root.
    for (size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      if (const auto cores = QuotaOf(root + path)) least = std::min(*cores, least.value_or(*cores));
    }
  }
  return least;
}

}  // namespace opwelld
