// Bases for devices and streams that pass most calls on to real ones.
#pragma once

#include <memory>
#include <utility>

#include "kernels/core/device.h"

namespace opwelld {

class WrappedStream : public Stream {
 public:
  WrappedStream(Device& device, std::unique_ptr<Stream> inner)
      : device_(device), inner_(std::move(inner)) {}

  void Upload(std::span<const Copy> copies) override { inner_->Upload(copies); }
  void Download(std::span<const Copy> copies) override { inner_->Download(copies); }
  void Zero(void* memory, int64_t bytes) override { inner_->Zero(memory, bytes); }
  void Run(const KernelDef& kernel, const Launch& launch) override { inner_->Run(kernel, launch); }
  absl::Status Wait() override {
    Keep(inner_->Wait());
    return std::exchange(error_, absl::OkStatus());
  }
  void ExpectLongWait() override { inner_->ExpectLongWait(); }
  void Mark(int index) override { inner_->Mark(index); }
  PhaseSeconds ReadMarks() override { return inner_->ReadMarks(); }

 protected:
  Device& device() { return device_; }
  Stream& inner() { return *inner_; }
  // For the next Wait.
  void Keep(const absl::Status& status) { error_.Update(status); }

 private:
  Device& device_;
  std::unique_ptr<Stream> inner_;
  absl::Status error_;
};

// A device whose streams are wrapped in a WrappedStream of type S.
template <class S>
class WrappedDevice : public Device {
 public:
  explicit WrappedDevice(std::unique_ptr<Device> inner) : inner_(std::move(inner)) {}

  static std::unique_ptr<Device> Wrap(std::unique_ptr<Device> inner) {
    return std::make_unique<WrappedDevice>(std::move(inner));
  }

  const DeviceInfo& info() const override { return inner_->info(); }
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override { return inner_->Allocate(bytes); }
  absl::StatusOr<int64_t> ShareableGranularity() override { return inner_->ShareableGranularity(); }
  absl::StatusOr<ShareableMemory> AllocateShareable(int64_t bytes) override {
    return inner_->AllocateShareable(bytes);
  }
  absl::StatusOr<PinnedRange> Pin(void* host, int64_t bytes) override {
    return inner_->Pin(host, bytes);
  }
  absl::Status LoadLibrary(const char* name) override { return inner_->LoadLibrary(name); }
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    OPWELL_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, inner_->CreateStream());
    return std::make_unique<S>(*inner_, std::move(stream));
  }

 private:
  std::unique_ptr<Device> inner_;
};

}  // namespace opwelld
