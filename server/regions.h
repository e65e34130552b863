// Memory that the daemon shares with clients.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include <absl/status/statusor.h>

#include "common/posix.h"
#include "kernels/core/device.h"
#include "scheduler/job.h"

namespace opwelld {

struct Region {
  uint64_t handle;
  int64_t size;
  // The index of the GPU that holds the memory, or kAnyDevice for host memory.
  int device;
  opwell::Mapping memory;
  // Null for device memory, on the CPU device, or if the driver refused.
  PinnedRange pin;
};

// A region is kept alive by its connection, and by each job that uses it.
using SharedRegion = std::shared_ptr<const Region>;

// Thread-safe, and outlives its regions.
class RegionTable {
 public:
  // `pinner` pins the regions of host memory. Each GPU among `devices` has a budget of its own.
  RegionTable(Device& pinner, int64_t limit_bytes,
              std::span<const std::unique_ptr<Device>> devices = {},
              int64_t device_limit_bytes = 0);

  struct Created {
    SharedRegion region;
    // A file of host memory is sealed, so that the client cannot shrink it while the daemon uses
    // it.
    opwell::UniqueFd file;
  };
  // The region grows towards `preferred_size` only while that leaves most of the free budget to
  // other clients. It is on the GPU that has `device_uuid`, unless that is empty. The error is
  // RESOURCE_EXHAUSTED if a later request may succeed.
  absl::StatusOr<Created> Create(const std::string& client, int64_t size, int64_t preferred_size,
                                 const std::string& device_uuid = "");

  // Null if there is no such region.
  SharedRegion Find(uint64_t handle) const;

  // Of a device's budget, or by default of the host's.
  int64_t used_bytes(int device = kAnyDevice) const;
  int64_t limit_bytes(int device = kAnyDevice) const;

 private:
  struct Share {
    int64_t bytes = 0;
    int regions = 0;
  };
  struct Budget {
    // As Region::device.
    int device;
    // The flag that sets the limit.
    const char* flag;
    int64_t limit;
    int64_t used = 0;
    std::unordered_map<std::string, Share> shares;
  };

  absl::StatusOr<int> FindGpu(const std::string& uuid) const;
  // These give an empty region its memory, and return the file to send.
  absl::StatusOr<opwell::UniqueFd> AllocateOnHost(Region& region);
  absl::StatusOr<opwell::UniqueFd> AllocateOnDevice(Region& region);
  // Counts the bytes as used, until the empty region that it returns is destroyed.
  absl::StatusOr<std::shared_ptr<Region>> Reserve(Budget& budget, int64_t page,
                                                  const std::string& client, int64_t size,
                                                  int64_t preferred_size);

  Device& pinner_;
  const std::span<const std::unique_ptr<Device>> devices_;
  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, std::weak_ptr<const Region>> regions_;
  // The host's, then each device's.
  std::vector<Budget> budgets_;
};

}  // namespace opwelld
