#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace opwelld {

// The tightest CPU quota of a process's control group and of the groups above it, in whole cores,
// rounded up. `memberships` is the process's `cgroup` file, and `mount` is where the groups are.
std::optional<int64_t> CpuQuota(const std::string& memberships, const std::string& mount);

}  // namespace opwelld
