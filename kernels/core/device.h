// What the scheduler knows of hardware. Neither class knows any op.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/core/launch.h"
#include "kernels/core/op.h"

namespace opwelld {

struct PhaseSeconds {
  double upload = 0, compute = 0, download = 0;
};

// An ordered queue of work, used by one thread. Everything but Wait may return before the work is
// done, and keeps its error for Wait.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual void Upload(std::span<const Copy> copies) = 0;
  virtual void Download(std::span<const Copy> copies) = 0;
  virtual void Zero(void* memory, int64_t bytes) = 0;
  // `launch` need only last for the call.
  virtual void Run(const KernelDef& kernel, const Launch& launch) = 0;

  // Returns once nothing of this stream touches host memory, with the first error since the last
  // Wait. UNAVAILABLE means that the device is lost for good, and ABORTED that a launch was
  // interrupted.
  virtual absl::Status Wait() = 0;
  // Tells the next Wait to sleep at once, because the work is too long to busy-wait for.
  virtual void ExpectLongWait() {}

  // Notes when the work so far ends. Marks 0 to 3 stand before, between and after the phases.
  virtual void Mark(int index) { marks_[index] = std::chrono::steady_clock::now(); }
  // After a Wait.
  virtual PhaseSeconds ReadMarks() {
    const auto since = [&](int i) {
      return std::chrono::duration<double>(marks_[i + 1] - marks_[i]).count();
    };
    return {since(0), since(1), since(2)};
  }

 private:
  std::chrono::steady_clock::time_point marks_[4];
};

struct DeviceInfo {
  std::string name;
  std::string model;
  // Kernels can work on host memory in place, so there is nothing to copy.
  bool shares_host_memory = false;
  // How many streams keep the device busy.
  int lanes = 1;
  // It has the kernel that decodes baseline JPEG files.
  bool decodes_jpeg = false;
  // The 16 bytes that identify a GPU in every process and container. It is empty for the CPU.
  std::string uuid;
};

// Aligned to 256 bytes, and freed when the last copy goes.
using DeviceMemory = std::shared_ptr<std::byte>;
// Host memory stays pinned for as long as this lives.
using PinnedRange = std::shared_ptr<void>;

// Device memory that another process can map.
struct ShareableMemory {
  DeviceMemory memory;
  // The file descriptor to import it from, which is open for as long as `memory` lives.
  int descriptor;
};

// Thread-safe, and outlives what it hands out.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) = 0;
  // The unit of size of shareable memory. FAILED_PRECONDITION says why the device has none.
  virtual absl::StatusOr<int64_t> ShareableGranularity() {
    return absl::FailedPreconditionError(info().name + " has no memory to share");
  }
  // The memory is zeroed. `bytes` is a multiple of the granularity.
  virtual absl::StatusOr<ShareableMemory> AllocateShareable(int64_t /*bytes*/) {
    return absl::FailedPreconditionError(info().name + " has no memory to share");
  }
  virtual absl::StatusOr<std::unique_ptr<Stream>> CreateStream() = 0;
  // Lets every device of this kind copy to and from the range directly.
  virtual absl::StatusOr<PinnedRange> Pin(void* host, int64_t bytes) = 0;
  // Loads a vendor's library on its first use. FAILED_PRECONDITION says what was looked for.
  virtual absl::Status LoadLibrary(const char* /*name*/) { return absl::OkStatus(); }
};

using Devices = std::vector<std::unique_ptr<Device>>;

}  // namespace opwelld
