#include "kernels/cpu/cpu_device.h"

#include <cstring>
#include <utility>

#include <hwy/targets.h>

#include "common/posix.h"
#include "kernels/cpu/interruption.h"
#include "kernels/cpu/thread_pool.h"

namespace opwelld {
namespace {

// Does everything at once, so there is never anything to wait for.
class CpuStream final : public Stream {
 public:
  explicit CpuStream(ThreadPool& pool) : pool_(pool) {}

  void Upload(std::span<const Copy> copies) override {
    for (const Copy& copy : copies) std::memcpy(copy.device, copy.host, copy.bytes);
  }
  void Download(std::span<const Copy> copies) override {
    if (!error_.ok()) return;
    for (const Copy& copy : copies) std::memcpy(copy.host, copy.device, copy.bytes);
  }
  void Zero(void* memory, int64_t bytes) override { std::memset(memory, 0, bytes); }
  void Run(const KernelDef& kernel, const Launch& launch) override {
    if (!error_.ok()) return;
    const InterruptScope scope(launch.interrupt);
    try {
      kernel.run_on_cpu(pool_, launch);
    } catch (const Interrupted&) {
      error_ = absl::AbortedError(Text("the ", kernel.name, " kernel was interrupted"));
    } catch (const UnknownVariant&) {
      error_ = absl::InternalError(
          Text("the ", kernel.name, " kernel has no code for variant ", launch.variant));
    }
  }
  absl::Status Wait() override { return std::exchange(error_, absl::OkStatus()); }

 private:
  ThreadPool& pool_;
  // After a failed launch, later ones would read memory that it never wrote.
  absl::Status error_;
};

const char* BestVectorTarget() {
  // Highway gives better targets lower bits.
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(targets & -targets);
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads)
      : info_{.name = "cpu",
              .model = Text(threads, threads == 1 ? " thread, " : " threads, ", BestVectorTarget()),
              .shares_host_memory = true,
              // The second fills the pool while the first finishes a loop.
              .lanes = threads == 1 ? 1 : 2},
        pool_(threads) {}

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override {
    return opwell::MapPrivate(bytes);
  }
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    return std::make_unique<CpuStream>(pool_);
  }
  absl::StatusOr<PinnedRange> Pin(void* /*host*/, int64_t /*bytes*/) override {
    return PinnedRange();
  }

 private:
  DeviceInfo info_;
  ThreadPool pool_;
};

}  // namespace

std::unique_ptr<Device> OpenCpuDevice(int threads) { return std::make_unique<CpuDevice>(threads); }

}  // namespace opwelld
