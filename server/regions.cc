#include "server/regions.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "server/log.h"

namespace opwelld {

absl::StatusOr<RegionTable::Created> RegionTable::Create(int64_t size, int64_t preferred_size) {
  if (size < 1 || size > opwell::kMaxTensorBytes) {
    return Invalid("a region's size is ", size, "; it must be from 1 to ", limit_);
  }
  size = std::max(size, std::min(preferred_size, (limit_ - used_bytes()) / 4));
  OPWELL_ASSIGN_OR_RETURN(const std::shared_ptr<Region> region,
                          Reserve(RoundUp(size, sysconf(_SC_PAGESIZE))));
  opwell::UniqueFd file(memfd_create("opwell-region", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // Taking the pages now turns a shortage into an error here, and not a fault later.
  if (!file || fallocate(file.get(), 0, 0, region->size) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return opwell::SystemError("cannot make a region of " + BytesText(size));
  }
  OPWELL_ASSIGN_OR_RETURN(region->memory, opwell::MapShared(file, region->size));
  if (absl::StatusOr<PinnedRange> pin = device_.Pin(region->memory.get(), region->size); pin.ok()) {
    region->pin = *std::move(pin);
  } else {
    LogWarning(pin.status().message(), "; the region will be slower");
  }
  const std::scoped_lock lock(mutex_);
  regions_[region->handle] = region;
  return Created{region, std::move(file)};
}

absl::StatusOr<std::shared_ptr<Region>> RegionTable::Reserve(int64_t size) {
  const std::scoped_lock lock(mutex_);
  if (used_ + size > limit_) {
    return absl::ResourceExhaustedError(Text("no room for a region of ", BytesText(size), ": ",
                                             BytesText(used_), " of ", BytesText(limit_),
                                             " is in use (--shared-memory)"));
  }
  used_ += size;
  const uint64_t handle = opwell::UnguessableNumber();
  return std::shared_ptr<Region>(new Region{handle, size}, [this, handle, size](Region* region) {
    delete region;
    const std::scoped_lock relock(mutex_);
    regions_.erase(handle);
    used_ -= size;
  });
}

SharedRegion RegionTable::Find(uint64_t handle) const {
  const std::scoped_lock lock(mutex_);
  const auto found = regions_.find(handle);
  return found != regions_.end() ? found->second.lock() : nullptr;
}

int64_t RegionTable::used_bytes() const {
  const std::scoped_lock lock(mutex_);
  return used_;
}

}  // namespace opwelld
