#include "server/devices.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <system_error>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "kernels/cpu/cpu_device.h"
#include "kernels/gpu/gpu_device.h"
#include "server/log.h"

namespace opwelld {
namespace {

namespace fs = std::filesystem;

struct Vendor {
  const char* kind;
  const char* name;
  unsigned pci_id;
  // The variables by which a user hides the vendor's cards.
  std::vector<const char*> visibility;
};

std::vector<fs::path> FilesIn(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    files.push_back(at->path());
  }
  return files;
}

// This asks the PCI bus, which knows of a card even if its driver or the module is missing.
bool HasVisibleCard(const Vendor& vendor) {
  const auto hides_all = [](const char* variable) {
    const char* list = std::getenv(variable);
    return list != nullptr && (*list == '\0' || *list == '-');
  };
  const auto is_card = [&](const fs::path& device) {
    constexpr unsigned kDisplayController = 0x03, kAccelerator = 0x12;
    unsigned id = 0, type = 0;
    std::ifstream(device / "vendor") >> std::hex >> id;
    std::ifstream(device / "class") >> std::hex >> type;
    return id == vendor.pci_id && (type >> 16 == kDisplayController || type >> 16 == kAccelerator);
  };
  return std::ranges::none_of(vendor.visibility, hides_all) &&
         std::ranges::any_of(FilesIn("/sys/bus/pci/devices"), is_card);
}

// The module with no version in its name, and then the others from the newest.
absl::StatusOr<std::vector<fs::path>> FindModules(const std::string& name,
                                                  const std::string& kind) {
  std::error_code error;
  const fs::path daemon = fs::read_symlink("/proc/self/exe", error);
  if (error) return absl::FailedPreconditionError("cannot find the daemon's own folder in /proc");
  const fs::path folder = daemon.parent_path().parent_path() / "lib/opwell";
  const std::string stem = Text("lib", name, '_', kind);
  const fs::path plain = folder / (stem + ".so");
  std::map<unsigned, fs::path, std::greater<>> by_version;
  for (const fs::path& path : FilesIn(folder)) {
    const std::string file = path.filename();
    absl::string_view digits = file;
    unsigned version = 0;
    if (absl::ConsumePrefix(&digits, stem) && absl::ConsumeSuffix(&digits, ".so") &&
        absl::SimpleAtoi(digits, &version)) {
      by_version[version] = path;
    }
  }
  std::vector<fs::path> paths;
  if (fs::exists(plain, error)) paths.push_back(plain);
  for (const auto& [version, path] : by_version) paths.push_back(path);
  if (paths.empty()) {
    return absl::FailedPreconditionError(
        Text("this build has no ", kind, " module (", plain.string(), ")"));
  }
  return paths;
}

// Only one is ever loaded, since two versions of a runtime cannot share a process.
absl::StatusOr<const GpuModule*> LoadModule(const std::string& name, const std::string& kind) {
  OPWELL_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, FindModules(name, kind));
  std::vector<std::string> failures;
  for (const fs::path& path : paths) {
    absl::StatusOr<const GpuModule*> module = LoadGpuModule(path);
    if (module.ok()) return module;
    failures.emplace_back(module.status().message());
  }
  return absl::FailedPreconditionError(absl::StrJoin(failures, "; "));
}

void Warn(const std::string& text, std::vector<std::string>& warnings) {
  LogWarning(text);
  // The reason may hold a path, and the protocol carries only UTF-8.
  std::ranges::replace_if(
      warnings.emplace_back(text), [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
}

// A card that has no room for --device-memory is as unusable as one that does not open.
absl::StatusOr<Devices> OpenWithRoom(const GpuModule& module, const std::string& kind,
                                     std::span<const int> indices, const Options& options) {
  absl::StatusOr<Devices> devices =
      OpenGpuDevices(module, kind, indices, options.poll_microseconds);
  absl::Status status = devices.status();
  for (size_t i = 0; status.ok() && i < devices->size(); ++i) {
    status = (*devices)[i]->Allocate(options.scheduler.device_bytes).status();
  }
  if (!absl::IsResourceExhausted(status)) return devices;
  return absl::ResourceExhaustedError(
      Text(status.message(),
           ". Leave room on the card for --device-memory, or lower that. TensorFlow takes all of a "
           "card unless TF_FORCE_GPU_ALLOW_GROWTH=true, and JAX most of it unless "
           "XLA_PYTHON_CLIENT_PREALLOCATE=false"));
}

// With no `indices`, it opens every card that works and warns of the rest.
absl::StatusOr<Devices> OpenGpus(const std::string& module_name, const std::string& kind,
                                 std::span<const int> indices, const Options& options,
                                 std::vector<std::string>& warnings) {
  OPWELL_ASSIGN_OR_RETURN(const GpuModule* module, LoadModule(module_name, kind));
  int count = 0;
  if (!indices.empty() || module->count_devices(&count) != 0 || count == 0) {
    return OpenWithRoom(*module, kind, indices, options);
  }
  Devices devices;
  std::vector<std::string> failures;
  for (int index = 0; index < count; ++index) {
    if (auto one = OpenWithRoom(*module, kind, {&index, 1}, options); one.ok()) {
      devices.push_back(std::move(one->front()));
    } else {
      failures.emplace_back(one.status().message());
    }
  }
  if (devices.empty()) return absl::FailedPreconditionError(absl::StrJoin(failures, "; "));
  for (const std::string& failure : failures) Warn(failure, warnings);
  return devices;
}

Devices OpenCpu(int threads) {
  Devices devices;
  devices.push_back(OpenCpuDevice(threads));
  return devices;
}

}  // namespace

absl::StatusOr<Devices> OpenDevices(const Options& options, const std::string& module,
                                    std::span<const std::string> gpu_kinds,
                                    std::vector<std::string>& warnings) {
  const std::string& choice = options.device;
  if (choice == "cpu") return OpenCpu(options.cpu_threads);
  if (choice == "auto") {
    const std::array vendors = {
        Vendor{"cuda", "NVIDIA", 0x10DE, {"CUDA_VISIBLE_DEVICES"}},
        Vendor{"hip",
               "AMD",
               0x1002,
               {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}}};
    for (const Vendor& vendor : vendors) {
      absl::StatusOr<Devices> devices = OpenGpus(module, vendor.kind, {}, options, warnings);
      if (devices.ok()) return devices;
      const std::string why = Text("passing over ", vendor.kind, ": ", devices.status().message());
      if (HasVisibleCard(vendor)) {
        Warn(Text("this host's ", vendor.name, " card is not used; ", why), warnings);
      } else {
        LogInfo(why);
      }
    }
    return OpenCpu(options.cpu_threads);
  }

  const std::string kind = choice.substr(0, choice.find(':'));
  bool valid = std::ranges::count(gpu_kinds, kind) > 0;
  std::vector<int> indices;
  if (kind != choice) {
    const std::string list = choice.substr(kind.size() + 1);
    for (const absl::string_view word : absl::StrSplit(list, ',')) {
      int index = -1;
      valid = valid && absl::SimpleAtoi(word, &index) && index >= 0 &&
              std::ranges::count(indices, index) == 0;
      indices.push_back(index);
    }
  }
  if (!valid) {
    return Invalid(
        "--device is ", Quoted(choice),
        "; it must be auto, cpu, cuda, hip, or a list of distinct GPUs such as cuda:0,1");
  }
  return OpenGpus(module, kind, indices, options, warnings);
}

}  // namespace opwelld
