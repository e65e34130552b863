#include "server/regions.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/uuid.h"
#include "server/log.h"

namespace opwelld {

RegionTable::RegionTable(Device& pinner, int64_t limit_bytes,
                         std::span<const std::unique_ptr<Device>> devices,
                         int64_t device_limit_bytes)
    : pinner_(pinner), devices_(devices), budgets_{{kAnyDevice, "--shared-memory", limit_bytes}} {
  for (int i = 0; i < std::ssize(devices); ++i) {
    const bool is_gpu = !devices[i]->info().uuid.empty();
    budgets_.push_back({i, "--shared-device-memory", is_gpu ? device_limit_bytes : 0});
  }
}

absl::StatusOr<RegionTable::Created> RegionTable::Create(const std::string& client, int64_t size,
                                                         int64_t preferred_size,
                                                         const std::string& device_uuid) {
  int device = kAnyDevice;
  int64_t page = sysconf(_SC_PAGESIZE);
  if (!device_uuid.empty()) {
    OPWELL_ASSIGN_OR_RETURN(device, FindGpu(device_uuid));
    OPWELL_ASSIGN_OR_RETURN(page, devices_[device]->ShareableGranularity());
  }
  Budget& budget = budgets_[device + 1];
  if (size < 1 || size > opwell::kMaxTensorBytes) {
    return Invalid("a region's size is ", size, "; it must be from 1 to ", budget.limit);
  }
  OPWELL_ASSIGN_OR_RETURN(const std::shared_ptr<Region> region,
                          Reserve(budget, page, client, size, preferred_size));
  OPWELL_ASSIGN_OR_RETURN(opwell::UniqueFd file, device == kAnyDevice ? AllocateOnHost(*region)
                                                                      : AllocateOnDevice(*region));
  const std::scoped_lock lock(mutex_);
  regions_[region->handle] = region;
  return Created{region, std::move(file)};
}

absl::StatusOr<int> RegionTable::FindGpu(const std::string& uuid) const {
  if (uuid.size() != opwell::kUuidBytes) {
    return Invalid("device_uuid has ", uuid.size(), " bytes; it must have ", opwell::kUuidBytes);
  }
  std::vector<std::string> others;
  for (int i = 0; i < std::ssize(devices_); ++i) {
    const DeviceInfo& info = devices_[i]->info();
    if (info.uuid.empty()) continue;
    if (info.uuid == uuid) {
      if (limit_bytes(i) > 0) return i;
      return absl::FailedPreconditionError(
          "the daemon shares no GPU memory (--shared-device-memory is 0)");
    }
    others.push_back(opwell::UuidText(info.uuid));
  }
  if (others.empty()) return absl::FailedPreconditionError("the daemon runs on the CPU");
  return absl::FailedPreconditionError(
      Text("the daemon does not use the caller's GPU, ", opwell::UuidText(uuid), "; it uses ",
           others.front(), others.size() > 1 ? Text(" and ", others.size() - 1, " more") : ""));
}

absl::StatusOr<opwell::UniqueFd> RegionTable::AllocateOnHost(Region& region) {
  opwell::UniqueFd file(memfd_create("opwell-region", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // Allocating the pages now turns a shortage into an error here, instead of a fault later.
  if (!file || fallocate(file.get(), 0, 0, region.size) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return opwell::SystemError("cannot make a region of " + BytesText(region.size));
  }
  OPWELL_ASSIGN_OR_RETURN(region.memory, opwell::MapShared(file, region.size));
  if (absl::StatusOr<PinnedRange> pin = pinner_.Pin(region.memory.get(), region.size); pin.ok()) {
    region.pin = *std::move(pin);
  } else {
    LogWarning(pin.status().message(), "; the region will be slower");
  }
  return file;
}

absl::StatusOr<opwell::UniqueFd> RegionTable::AllocateOnDevice(Region& region) {
  OPWELL_ASSIGN_OR_RETURN(ShareableMemory made,
                          devices_[region.device]->AllocateShareable(region.size));
  region.memory = std::move(made.memory);
  opwell::UniqueFd file(fcntl(made.descriptor, F_DUPFD_CLOEXEC, 0));
  if (!file) return opwell::SystemError("cannot make a region of " + BytesText(region.size));
  return file;
}

absl::StatusOr<std::shared_ptr<Region>> RegionTable::Reserve(Budget& budget, int64_t page,
                                                             const std::string& client,
                                                             int64_t size, int64_t preferred_size) {
  constexpr int kMaxRegionsPerClient = 256;
  const std::scoped_lock lock(mutex_);
  const Share share = budget.shares.contains(client) ? budget.shares[client] : Share();
  const int64_t limit = budget.limit, allowed = limit - limit / 4 - share.bytes;
  size = std::max(RoundUp(size, page),
                  std::min({preferred_size, (limit - budget.used) / 4, allowed}) / page * page);
  if (budget.used + size > limit) {
    return absl::ResourceExhaustedError(Text("no room for a region of ", BytesText(size), ": ",
                                             BytesText(budget.used), " of ", BytesText(limit),
                                             " is in use (", budget.flag, ')'));
  }
  if (size > allowed || share.regions >= kMaxRegionsPerClient) {
    return absl::ResourceExhaustedError(
        Text("no room for a region of ", BytesText(size), ": this client has ", share.regions,
             " regions totalling ", BytesText(share.bytes), "; its limit is ", kMaxRegionsPerClient,
             " regions and three quarters of ", BytesText(limit), " (", budget.flag, ')'));
  }
  budget.used += size;
  budget.shares[client] = {share.bytes + size, share.regions + 1};
  const uint64_t handle = opwell::UnguessableNumber();
  return std::shared_ptr<Region>(new Region{handle, size, budget.device},
                                 [this, &budget, client, handle, size](Region* region) {
                                   delete region;
                                   const std::scoped_lock relock(mutex_);
                                   regions_.erase(handle);
                                   budget.used -= size;
                                   budget.shares[client].bytes -= size;
                                   if (--budget.shares[client].regions == 0)
                                     budget.shares.erase(client);
                                 });
}

SharedRegion RegionTable::Find(uint64_t handle) const {
  const std::scoped_lock lock(mutex_);
  const auto found = regions_.find(handle);
  return found != regions_.end() ? found->second.lock() : nullptr;
}

int64_t RegionTable::used_bytes(int device) const {
  const std::scoped_lock lock(mutex_);
  return device < std::ssize(devices_) ? budgets_[device + 1].used : 0;
}

int64_t RegionTable::limit_bytes(int device) const {
  return device < std::ssize(devices_) ? budgets_[device + 1].limit : 0;
}

}  // namespace opwelld
