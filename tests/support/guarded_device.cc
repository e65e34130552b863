#include "tests/support/guarded_device.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <new>
#include <vector>

#include "common/posix.h"
#include "kernels/core/stacks.h"
#include "tests/support/wrapped_device.h"

namespace opwelld {
namespace {

constexpr int64_t kGuardBytes = 1024;
// GPU kernels may load the whole of an aligned word that holds a byte of their input.
constexpr int64_t kWidestLoad = 16;
constexpr std::byte kGarbage{0xCD};

class GuardedStream final : public WrappedStream {
 public:
  using WrappedStream::WrappedStream;

  // The lane's "device memory" is the host's.
  void Upload(std::span<const Copy> copies) override {
    for (const Copy& copy : copies) std::memcpy(copy.device, copy.host, copy.bytes);
  }
  void Download(std::span<const Copy> copies) override {
    for (const Copy& copy : copies) std::memcpy(copy.host, copy.device, copy.bytes);
  }
  void Run(const KernelDef& kernel, const Launch& launch) override {
    Keep(RunGuarded(kernel, launch));
    buffers_.clear();
  }

 private:
  enum class Use { kRead, kWrite, kUpdate };
  struct Buffer {
    void* host;
    int64_t offset, bytes;
    Use use;
    DeviceMemory memory;
    std::vector<std::byte> before, after;
  };

  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) {
    if (!device().info().shares_host_memory) return device().Allocate(RoundUp(bytes, kWidestLoad));
    // From the heap, where AddressSanitizer watches the ends.
    constexpr std::align_val_t kAligned{256};
    return DeviceMemory(static_cast<std::byte*>(operator new(bytes, kAligned)),
                        [](std::byte* at) { operator delete(at, kAligned); });
  }

  // Returns where the bytes are on the device, aligned no better than at `host`.
  absl::StatusOr<void*> Move(void* host, int64_t bytes, Use use) {
    if (bytes == 0) return nullptr;
    const int64_t guard = use == Use::kRead ? 0 : kGuardBytes;
    const auto skew = static_cast<int64_t>(reinterpret_cast<uintptr_t>(host) % kWidestLoad);
    Buffer& buffer = buffers_.emplace_back(Buffer{host, guard + skew, bytes, use});
    buffer.before.assign(buffer.offset + bytes + guard, kGarbage);
    if (use != Use::kWrite)
      std::copy_n(static_cast<std::byte*>(host), bytes, buffer.before.data() + buffer.offset);
    OPWELL_ASSIGN_OR_RETURN(buffer.memory, Allocate(std::ssize(buffer.before)));
    inner().Upload({{{buffer.before.data(), buffer.memory.get(), std::ssize(buffer.before)}}});
    return buffer.memory.get() + buffer.offset;
  }

  absl::StatusOr<std::vector<TensorView>> Move(const TensorView* views, int count, Use use) {
    std::vector<TensorView> moved(views, views + count);
    for (TensorView& view : moved) {
      OPWELL_ASSIGN_OR_RETURN(view.data, Move(view.data, BytesOf(*view.spec), use));
    }
    return moved;
  }

  absl::Status RunGuarded(const KernelDef& kernel, const Launch& launch) {
    std::vector<Item> items(launch.items, launch.items + launch.count);
    std::deque<std::vector<TensorView>> views;
    int64_t table_bytes = 0;
    for (Item& item : items) {
      OPWELL_ASSIGN_OR_RETURN(views.emplace_back(),
                              Move(item.inputs, item.input_count, Use::kRead));
      item.inputs = views.back().data();
      OPWELL_ASSIGN_OR_RETURN(views.emplace_back(),
                              Move(item.outputs, item.output_count, Use::kWrite));
      item.outputs = views.back().data();
      OPWELL_ASSIGN_OR_RETURN(item.scratch, Move(item.scratch, item.scratch_bytes, Use::kWrite));
      if (kernel.failure != nullptr || kernel.fallback != nullptr) {
        OPWELL_ASSIGN_OR_RETURN(void* failed, Move(item.failed, sizeof(int32_t), Use::kUpdate));
        item.failed = static_cast<int32_t*>(failed);
      }
      table_bytes += kTableBytesPerItem + RoundUp(item.params_bytes, 16);
    }
    OPWELL_ASSIGN_OR_RETURN(void* table, Move(launch.table, table_bytes, Use::kWrite));
    FindStacks(items);
    inner().Run(kernel, {items.data(), launch.count, launch.variant, table, launch.interrupt});
    std::vector<Copy> copies;
    for (Buffer& buffer : buffers_) {
      buffer.after.resize(buffer.before.size());
      copies.push_back({buffer.after.data(), buffer.memory.get(), std::ssize(buffer.after)});
    }
    inner().Download(copies);
    OPWELL_RETURN_IF_ERROR(inner().Wait());
    for (Buffer& buffer : buffers_) OPWELL_RETURN_IF_ERROR(MoveBack(buffer, kernel));
    return absl::OkStatus();
  }

  static absl::Status MoveBack(Buffer& buffer, const KernelDef& kernel) {
    std::vector<std::byte>& after = buffer.after;
    if (buffer.use != Use::kRead) {
      std::copy_n(after.data() + buffer.offset, buffer.bytes, static_cast<std::byte*>(buffer.host));
      std::copy_n(buffer.before.data() + buffer.offset, buffer.bytes, after.data() + buffer.offset);
    }
    if (after == buffer.before) return absl::OkStatus();
    return absl::InternalError(Text("kernel ", kernel.name, " wrote to ",
                                    buffer.use == Use::kRead ? "an input" : "guard bytes"));
  }

  std::deque<Buffer> buffers_;
};

class GuardedDevice final : public WrappedDevice<GuardedStream> {
 public:
  explicit GuardedDevice(std::unique_ptr<Device> inner)
      : WrappedDevice(std::move(inner)), info_(WrappedDevice::info()) {
    info_.shares_host_memory = true;
    info_.uuid.clear();
  }

  const DeviceInfo& info() const override { return info_; }
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override {
    return opwell::MapPrivate(bytes);
  }

 private:
  DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Device> GuardDevice(std::unique_ptr<Device> inner) {
  return std::make_unique<GuardedDevice>(std::move(inner));
}

}  // namespace opwelld
