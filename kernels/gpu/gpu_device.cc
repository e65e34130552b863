#include "kernels/gpu/gpu_device.h"

#include <dlfcn.h>

#include <numeric>
#include <string_view>
#include <utility>

#include "kernels/gpu/architecture.h"
#include "kernels/gpu/gpu_stream.h"

extern "C" const char opwell_source_hash[];

namespace opwelld {
namespace {

// The error's code in both CUDA and HIP.
constexpr int kOutOfMemory = 2;

class GpuDevice final : public Device {
 public:
  GpuDevice(const GpuModule& module, int index, DeviceInfo info, int poll_microseconds)
      : module_(module),
        index_(index),
        info_(std::move(info)),
        poll_microseconds_(poll_microseconds) {}

  const DeviceInfo& info() const override { return info_; }

  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override {
    void* memory = nullptr;
    if (const int error = module_.allocate(index_, bytes, &memory)) {
      return Exhausted(Text("allocate ", BytesText(bytes)), error);
    }
    return DeviceMemory(static_cast<std::byte*>(memory),
                        [this](std::byte* at) { module_.free(index_, at); });
  }

  absl::StatusOr<int64_t> ShareableGranularity() override {
    int64_t bytes = 0;
    if (const char* failure = module_.shareable_granularity(index_, &bytes)) {
      return absl::FailedPreconditionError(Text(info_.name, " cannot share its memory: ", failure));
    }
    return bytes;
  }

  absl::StatusOr<ShareableMemory> AllocateShareable(int64_t bytes) override {
    GpuShareable made;
    if (const char* failure = module_.allocate_shareable(index_, bytes, &made)) {
      return absl::ResourceExhaustedError(
          Text(info_.name, " cannot allocate ", BytesText(bytes), " to share: ", failure));
    }
    const auto free = [this, made](std::byte*) { module_.free_shareable(index_, &made); };
    return ShareableMemory{{static_cast<std::byte*>(made.memory), free}, made.descriptor};
  }

  absl::StatusOr<std::unique_ptr<Stream>> CreateStream() override {
    GpuStream* created = nullptr;
    const int error = module_.create_stream(index_, poll_microseconds_, &created);
    ModuleStream stream(created, module_.destroy_stream);
    if (error != 0) return Exhausted("create a stream", error);
    return WrapGpuStream(*this, module_, std::move(stream));
  }

  absl::StatusOr<PinnedRange> Pin(void* host, int64_t bytes) override {
    if (const int error = module_.pin(index_, host, bytes)) {
      return Exhausted(Text("pin ", BytesText(bytes)), error);
    }
    return PinnedRange(host, [this](void* at) { module_.unpin(index_, at); });
  }

  absl::Status LoadLibrary(const char* name) override {
    const char* failure = module_.load_library(name);
    return failure != nullptr ? absl::FailedPreconditionError(failure) : absl::OkStatus();
  }

 private:
  absl::Status Exhausted(const std::string& action, int error) const {
    return absl::ResourceExhaustedError(
        Text(info_.name, " cannot ", action, ": ", module_.error_text(error)));
  }

  const GpuModule& module_;
  int index_;
  DeviceInfo info_;
  int poll_microseconds_;
};

absl::StatusOr<std::unique_ptr<Device>> OpenOne(const GpuModule& module, const std::string& kind,
                                                int index, int poll_microseconds) {
  // One uploads, one computes, one downloads, and one is with the host.
  DeviceInfo info{
      .name = Text(kind, ':', index), .model = "unknown model", .lanes = 4, .decodes_jpeg = true};
  GpuDescription description{};
  int error = module.describe(index, &description);
  if (error == 0) {
    info.model = Text(description.model, ", ", description.architecture);
    info.uuid.assign(description.uuid, sizeof(description.uuid));
    // Some HIP runtimes abort on a card that there is no code for, so that is checked first.
    if (!HasCodeFor(module.architectures, description.architecture)) {
      return absl::FailedPreconditionError(
          Text("cannot use ", info.name, " (", info.model, "): the module was built for ",
               module.architectures, "; add this card to the CMake option ",
               module.architecture_option));
    }
    error = module.open(index);
  }
  if (error != 0) {
    const std::string why =
        Text("cannot use ", info.name, " (", info.model, "): ", module.error_text(error));
    if (error == kOutOfMemory) return absl::ResourceExhaustedError(why);
    return absl::FailedPreconditionError(
        Text(why, ". If the module has no code for it, add it to the CMake option ",
             module.architecture_option));
  }
  return std::make_unique<GpuDevice>(module, index, std::move(info), poll_microseconds);
}

}  // namespace

absl::StatusOr<const GpuModule*> LoadGpuModule(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, kModuleEntryPoint) : nullptr;
  if (entry == nullptr) {
    return absl::FailedPreconditionError(Text("cannot load the module: ", dlerror()));
  }
  const auto* hash = static_cast<const char*>(dlsym(library, kSourceHashSymbol));
  if (hash == nullptr || std::string_view(hash) != opwell_source_hash) {
    return absl::FailedPreconditionError(
        Text(path, " was built from other sources than this daemon (hash ",
             hash != nullptr ? hash : "unknown", ", not ", std::string_view(opwell_source_hash),
             "); build or install both from the same version"));
  }
  return reinterpret_cast<const GpuModule* (*)()>(entry)();
}

absl::StatusOr<Devices> OpenGpuDevices(const GpuModule& module, const std::string& kind,
                                       std::span<const int> indices, int poll_microseconds) {
  int count = 0;
  if (const int error = module.count_devices(&count)) {
    return absl::FailedPreconditionError(
        Text("found no ", kind, " device: ", module.error_text(error)));
  }
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);

  Devices devices;
  absl::Status unusable = absl::FailedPreconditionError(Text("found no ", kind, " device"));
  for (const int index : indices.empty() ? all : indices) {
    if (index >= count) {
      return Invalid("there is no ", kind, ':', index, "; the last device is ", kind, ':',
                     count - 1);
    }
    absl::StatusOr<std::unique_ptr<Device>> device =
        OpenOne(module, kind, index, poll_microseconds);
    if (device.ok()) {
      devices.push_back(*std::move(device));
    } else if (indices.empty()) {
      unusable = device.status();
    } else {
      return device.status();
    }
  }
  if (devices.empty()) return unusable;
  return devices;
}

}  // namespace opwelld
