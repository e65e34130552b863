#pragma once

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/device.h"
#include "kernels/cpu/thread_pool.h"

namespace opwelld {

// Behaves as a GPU does: it has memory of its own, and a download arrives only at Wait. A test can
// hold its streams there, and make them fail.
class FakeDevice final : public Device {
 public:
  FakeDevice(std::string name, int lanes) : info_{std::move(name), "fake", false, lanes} {}

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override {
    // From the heap, where AddressSanitizer watches the ends.
    constexpr std::align_val_t kAligned{256};
    auto* memory = static_cast<std::byte*>(operator new(bytes, kAligned));
    std::memset(memory, 0xEE, bytes);
    return DeviceMemory(memory, [](std::byte* at) { operator delete(at, kAligned); });
  }
  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    return std::make_unique<FakeStream>(*this);
  }
  absl::StatusOr<PinnedRange> Pin(void* /*host*/, int64_t /*bytes*/) override {
    return PinnedRange();
  }

  void Hold() {
    Change([this] { holding_ = true; });
  }
  void Release() {
    Change([this] { holding_ = false; });
  }
  void FailNextWait(absl::Status error) {
    Change([&] { next_error_ = std::move(error); });
  }
  void AwaitHeldStreams(int count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return held_ == count; });
  }

  std::atomic<int> launches = 0, launched_items = 0, uploads = 0, downloads = 0;
  std::atomic<int64_t> uploaded_bytes = 0, downloaded_bytes = 0;
  // A launch fails, as in a library, if it has an input of this size.
  std::atomic<int64_t> failing_input_bytes = -1;

 private:
  class FakeStream final : public Stream {
   public:
    explicit FakeStream(FakeDevice& device) : device_(device) {}

    void Upload(std::span<const Copy> copies) override {
      device_.uploads += static_cast<int>(copies.size());
      for (const Copy& copy : copies) {
        device_.uploaded_bytes += copy.bytes;
        std::memcpy(copy.device, copy.host, copy.bytes);
      }
    }
    void Download(std::span<const Copy> copies) override {
      device_.downloads += static_cast<int>(copies.size());
      for (const Copy& copy : copies) device_.downloaded_bytes += copy.bytes;
      pending_.insert(pending_.end(), copies.begin(), copies.end());
    }
    void Zero(void* memory, int64_t bytes) override { std::memset(memory, 0, bytes); }
    void Run(const KernelDef& kernel, const Launch& launch) override {
      ++device_.launches;
      device_.launched_items += launch.count;
      for (const Item& item : std::span(launch.items, launch.count)) {
        if (BytesOf(*item.inputs[0].spec) != device_.failing_input_bytes) continue;
        return device_.FailNextWait(absl::InternalError("the library failed"));
      }
      kernel.run_on_cpu(pool_, launch);
    }
    absl::Status Wait() override {
      absl::Status status = device_.PassGate();
      for (const Copy& copy : std::exchange(pending_, {}))
        std::memcpy(copy.host, copy.device, copy.bytes);
      return status;
    }

   private:
    FakeDevice& device_;
    ThreadPool pool_{1};
    std::vector<Copy> pending_;
  };

  void Change(const std::function<void()>& change) {
    const std::scoped_lock lock(mutex_);
    change();
    changed_.notify_all();
  }

  absl::Status PassGate() {
    std::unique_lock lock(mutex_);
    ++held_;
    changed_.notify_all();
    changed_.wait(lock, [this] { return !holding_; });
    --held_;
    return std::exchange(next_error_, absl::OkStatus());
  }

  DeviceInfo info_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool holding_ = false;
  int held_ = 0;
  absl::Status next_error_;
};

}  // namespace opwelld
