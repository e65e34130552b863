#include <unistd.h>

#include <string>
#include <utility>

#include "kernels/gpu/driver.cuh"
#include "kernels/gpu/shareable.cuh"

namespace opwelld::gpu {
namespace {

struct LoadedDriver : Driver {
  // The name of a function that the driver lacks, if any.
  std::string missing;
};

const LoadedDriver& TheDriver() {
  static const LoadedDriver driver = [] {
    LoadedDriver loaded{};
    loaded.ForEach([&]<class Pointer>(Pointer& pointer, const std::string& name) {
      pointer = reinterpret_cast<Pointer>(FindDriverFunction(name.c_str()));
      if (pointer == nullptr) loaded.missing = name;
    });
    return loaded;
  }();
  return driver;
}

// Returns null for an empty text.
const char* Report(std::string failure) {
  thread_local std::string last_failure;
  last_failure = std::move(failure);
  // The next launch would take the runtime's record of an error for its own.
  (void)GPU(GetLastError)();
  return last_failure.empty() ? nullptr : last_failure.c_str();
}

Driver::Properties PropertiesOn(int device) {
  Driver::Properties properties{};
  properties.type = Driver::kPinned;
  properties.location.type = Driver::kOnDevice;
  properties.location.id = device;
  RequestDescriptor(properties);
  return properties;
}

// Returns the first error. Sets `shareable.memory` once there is a mapping to free.
Driver::Result MapAndExport(int device, Driver::Handle handle, GpuShareable& shareable) {
  const Driver& driver = TheDriver();
  const size_t bytes = shareable.bytes;
  Driver::Address address{};
  if (const Driver::Result error = driver.reserve(&address, bytes, 0, {}, 0)) return error;
  if (const Driver::Result error = driver.map(address, bytes, 0, handle, 0)) {
    (void)driver.free_address(address, bytes);
    return error;
  }
  shareable.memory = reinterpret_cast<void*>(address);
  const Driver::Access access{PropertiesOn(device).location, Driver::kReadWrite};
  if (const Driver::Result error = driver.set_access(address, bytes, &access, 1)) return error;
  return driver.export_handle(&shareable.descriptor, handle, Driver::kDescriptor, 0);
}

std::string Allocate(int device, GpuShareable& shareable) {
  const Driver& driver = TheDriver();
  if (const Error error = GPU(SetDevice)(device)) return GPU(GetErrorString)(error);
  const Driver::Properties properties = PropertiesOn(device);
  Driver::Handle handle{};
  Driver::Result result = driver.create(&handle, shareable.bytes, &properties, 0);
  if (result) return DriverErrorText(result);
  result = MapAndExport(device, handle, shareable);
  // The mapping keeps the memory alive.
  (void)driver.release(handle);
  if (result) return DriverErrorText(result);

  // The lanes' streams do not wait for the default stream, nor it for them.
  Error error = GPU(MemsetAsync)(shareable.memory, 0, shareable.bytes, nullptr);
  if (error == kSuccess) error = GPU(StreamSynchronize)(nullptr);
  return error == kSuccess ? "" : GPU(GetErrorString)(error);
}

}  // namespace

void ReadUuid(int device, char* uuid) {
  if (TheDriver().get_uuid != nullptr) (void)TheDriver().get_uuid(uuid, device);
  (void)GPU(GetLastError)();
}

const char* ShareableGranularity(int device, int64_t* bytes) {
  if (const char* failure = Report(CheckExportSupport(device))) return failure;
  const LoadedDriver& driver = TheDriver();
  if (!driver.missing.empty()) return Report("its driver is too old, and lacks " + driver.missing);
  if (const Error error = GPU(SetDevice)(device)) return Report(GPU(GetErrorString)(error));
  const Driver::Properties properties = PropertiesOn(device);
  size_t granularity = 0;
  const Driver::Result error =
      driver.get_granularity(&granularity, &properties, Driver::kRecommended);
  *bytes = static_cast<int64_t>(granularity);
  return error ? Report(DriverErrorText(error)) : nullptr;
}

const char* AllocateShareable(int device, int64_t bytes, GpuShareable* shareable) {
  *shareable = {.bytes = bytes};
  const char* failure = Report(Allocate(device, *shareable));
  if (failure != nullptr) FreeShareable(device, shareable);
  return failure;
}

void FreeShareable(int device, const GpuShareable* shareable) {
  if (shareable->memory == nullptr) return;
  const auto address = reinterpret_cast<Driver::Address>(shareable->memory);
  (void)GPU(SetDevice)(device);
  (void)TheDriver().unmap(address, shareable->bytes);
  (void)TheDriver().free_address(address, shareable->bytes);
  if (shareable->descriptor >= 0) close(shareable->descriptor);
  (void)GPU(GetLastError)();
}

}  // namespace opwelld::gpu
