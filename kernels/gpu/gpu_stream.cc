#include "kernels/gpu/gpu_stream.h"

#include <cstring>
#include <utility>
#include <vector>

#include "common/posix.h"

namespace opwelld {
namespace {

class StagingStream final : public Stream {
 public:
  StagingStream(std::string device_name, const GpuModule& module, ModuleStream stream,
                opwell::Mapping staging, PinnedRange pin)
      : device_name_(std::move(device_name)),
        module_(module),
        staging_(std::move(staging)),
        pin_(std::move(pin)),
        stream_(std::move(stream)) {}

  void Upload(std::span<const Copy> copies) override { Enqueue(Direction::kToDevice, copies); }
  void Download(std::span<const Copy> copies) override { Enqueue(Direction::kToHost, copies); }

  void Zero(void* memory, int64_t bytes) override {
    if (error_ == 0) error_ = module_.zero(stream_.get(), memory, bytes);
  }

  void Run(const KernelDef& kernel, const Launch& launch) override {
    if (error_ == 0) error_ = module_.launch(stream_.get(), kernel.name, &launch);
  }

  absl::Status Wait() override {
    const int wait_error = module_.wait(stream_.get(), std::exchange(may_poll_, true));
    const int error = std::exchange(error_, 0);
    if (error == 0 && wait_error == 0) {
      for (const Unstaging& step : unstaging_) std::memcpy(step.to, step.from, step.bytes);
    }
    unstaging_.clear();
    staging_used_ = 0;

    // An error that a wait returns came from the device itself, and poisons its context.
    if (wait_error != 0) {
      return absl::UnavailableError(
          Text(device_name_, " is lost: ", module_.error_text(wait_error)));
    }
    if (error == kLaunchInterrupted) return absl::AbortedError("a launch was interrupted");
    if (error != 0) return absl::InternalError(Text(device_name_, ": ", module_.error_text(error)));
    return absl::OkStatus();
  }

  void ExpectLongWait() override { may_poll_ = false; }

  void Mark(int index) override {
    if (error_ == 0) error_ = module_.mark(stream_.get(), index);
  }

  PhaseSeconds ReadMarks() override {
    const auto since = [&](int index) { return module_.seconds_after_mark(stream_.get(), index); };
    return {since(0), since(1), since(2)};
  }

 private:
  struct Unstaging {
    const void* from;
    void* to;
    int64_t bytes;
  };

  void Enqueue(Direction direction, std::span<const Copy> copies) {
    if (error_ != 0 || copies.empty()) return;
    direct_.assign(copies.begin(), copies.end());
    for (Copy& copy : direct_) {
      if (!copy.pinned) Stage(direction, copy);
    }
    error_ =
        module_.copy(stream_.get(), direction, direct_.data(), static_cast<int>(direct_.size()));
  }

  // Points `copy` at the staging buffer, if that has room. If not, the driver stages it.
  void Stage(Direction direction, Copy& copy) {
    // Aligned as the device's end is, so that it can move in wide words.
    constexpr int64_t kAlignment = 128;
    const auto skew = static_cast<int64_t>(reinterpret_cast<uintptr_t>(copy.device) % kAlignment);
    const int64_t offset = RoundUp(staging_used_, kAlignment) + skew;
    if (offset + copy.bytes > kStagingBytes) return;
    staging_used_ = offset + copy.bytes;
    std::byte* staged = staging_.get() + offset;
    if (direction == Direction::kToDevice) {
      std::memcpy(staged, copy.host, copy.bytes);
    } else {
      unstaging_.push_back({staged, copy.host, copy.bytes});
    }
    copy.host = staged;
    copy.pinned = true;
  }

  std::string device_name_;
  const GpuModule& module_;
  opwell::Mapping staging_;
  PinnedRange pin_;
  ModuleStream stream_;
  std::vector<Copy> direct_;
  // Since the last Wait:
  std::vector<Unstaging> unstaging_;
  int64_t staging_used_ = 0;
  int error_ = 0;
  bool may_poll_ = true;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> WrapGpuStream(Device& device, const GpuModule& module,
                                                      ModuleStream stream) {
  OPWELL_ASSIGN_OR_RETURN(opwell::Mapping staging, opwell::MapPrivate(kStagingBytes));
  OPWELL_ASSIGN_OR_RETURN(PinnedRange pin, device.Pin(staging.get(), kStagingBytes));
  return std::make_unique<StagingStream>(device.info().name, module, std::move(stream),
                                         std::move(staging), std::move(pin));
}

}  // namespace opwelld
