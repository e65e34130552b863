// The op contract. An op plans each item on the host, and a kernel then runs a batch of plans.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "kernels/core/attrs.h"
#include "kernels/core/launch.h"
#include "kernels/core/spec.h"
#include "opwell/schema.h"

namespace opwelld {

using opwell::ArgKind;
using opwell::ArgSchema;
using opwell::OpSchema;

class Device;
class Fusible;
struct Plan;
class ThreadPool;

// No tensor of one item is larger than this, so kernels can index with int.
inline constexpr int64_t kItemTensorByteLimit = 2 * kGiB - kMiB;

// A kernel. Several ops may use the same one, and their items can then share a launch.
struct KernelDef {
  // The name under which the GPU modules register the kernel.
  const char* name;
  void (*run_on_cpu)(ThreadPool&, const Launch&);
  // The error message for an item whose Item::failed flag is set, or null if the kernel never fails
  // an item. Reading the flags costs a wait for the stream.
  const char* failure = nullptr;
  // The library that Device::LoadLibrary must load for this kernel, or null.
  const char* library = nullptr;
  // Set if the kernel may decline an item, which only a chain's first step can do. Returns a plan
  // that gives the same results with no more device memory, and the item is run again with it. The
  // declined item's outputs are copied to the caller first, so they must not depend on
  // uninitialized memory.
  Plan (*fallback)(const Plan& declined) = nullptr;
  // True if the kernel needs hundreds of items to fill a device. Large jobs then get larger
  // batches.
  bool wants_large_batches = false;
};

// The bytes that a kernel receives as Item::params.
class ParamBlock {
 public:
  template <class T>
  requires std::is_trivially_copyable_v<T>
  void Append(const T& value) { AppendBytes(&value, sizeof(T)); }

  void AppendBytes(const void* data, int64_t bytes) {
    words_.resize(DivideRoundingUp(bytes_ + bytes, sizeof(uint64_t)));
    std::memcpy(reinterpret_cast<char*>(words_.data()) + bytes_, data, bytes);
    bytes_ += bytes;
  }

  // Avoids reallocation while the block grows to `bytes`.
  void Reserve(int64_t bytes) { words_.reserve(DivideRoundingUp(bytes, sizeof(uint64_t))); }

  const void* data() const { return words_.data(); }
  int64_t bytes() const { return bytes_; }

 private:
  absl::InlinedVector<uint64_t, 8> words_;
  int64_t bytes_ = 0;
};

// What a host stage can report and ask while it runs. Only the stage's own thread may use it.
class HostContext {
 public:
  // Tells the caller about a problem that does not fail the item.
  virtual void Warn(std::string message) = 0;
  // Returns an error once the item's result is no longer wanted. A stage that can take long calls
  // this every few milliseconds, and returns the error. A call costs about as much as reading the
  // clock.
  virtual absl::Status CheckWanted() const = 0;

 protected:
  ~HostContext() = default;
};

// Fills `staged` on a worker thread. `inputs` are the step's input and its data arguments in host
// memory; after a chain's first step, the input's data is null. An error fails only this item.
using HostStage = std::function<absl::Status(std::span<const TensorView> inputs,
                                             const TensorView& staged, HostContext& context)>;

// The heap memory that a CPU kernel allocates for an item: `bytes` on each thread that works on it,
// which are at most `threads`. A buffer that cannot grow past a few MiB need not be stated.
struct CpuBuffers {
  int64_t bytes = 0;
  int64_t threads = 0;
};

// Where a step moves the points of an image, as a row-major 3x3 matrix. It maps (x, y, 1) in the
// input to homogeneous coordinates in the output. The first pixel spans from 0 to 1 on each axis.
using Motion = std::array<double, 9>;

// How to run one step on one item.
struct Plan {
  const KernelDef* kernel = nullptr;
  // Items share a launch if their kernel and variant agree.
  uint32_t variant = 0;
  ParamBlock params;
  // One for each output of the schema.
  absl::InlinedVector<TensorSpec, 1> outputs;
  int64_t scratch_bytes = 0;
  // Optional, and only for an op with has_host_stage. Its result is the kernel's last input.
  HostStage host_stage;
  // The dtype and shape of the host stage's result. For a kernel with a fallback, those of the
  // fallback's host stage.
  TensorSpec staged;
  // The most memory that the host stage allocates while it runs, not counting `staged`. For a
  // kernel with a fallback, that of the fallback's host stage.
  int64_t host_scratch_bytes = 0;
  CpuBuffers cpu_buffers;
  // An estimate of the kernel's arithmetic operations, if they can far outnumber the item's bytes.
  // It keeps slow items out of other items' batches.
  int64_t work = 0;
  // How the plan fuses with its neighbours (kernels/epilogue/fusion.h), or null if it never does.
  std::shared_ptr<const Fusible> fusible;
  // For an op with OpSchema::moves_pixels, unless no matrix describes it. A fused plan needs none.
  std::optional<Motion> motion;
};

// One item's value of an argument.
struct ArgValue {
  const TensorSpec* spec;
  // The daemon's own copy of a parameter's values. Empty for a data argument.
  std::span<const double> numbers;
};

// The planner has already checked the input's dtype and rank, the attributes and the parameters'
// shapes against the schema.
struct PlanRequest {
  const TensorSpec& input;
  const Attrs& attrs;
  // In the schema's order.
  std::span<const ArgValue> args;
  // The input's bytes, for an op with reads_input_on_host, unless the batch is empty. The caller
  // can change them at any time.
  std::optional<std::string_view> input_data;
  // A device of the kind that will run the plan, for querying its capabilities. May be null.
  Device* device = nullptr;
};

struct OpDef {
  OpSchema schema;
  // Validates one item and plans it. It runs on the host and has no side effects.
  std::function<absl::StatusOr<Plan>(const PlanRequest&)> plan;
  bool has_host_stage = false;
  // A library that every plan of this op needs, or null.
  const char* library = nullptr;
  // True if `plan` reads the input's bytes, which the host stage or the kernel then reads again.
  // Such an op must be a chain's first step.
  bool reads_input_on_host = false;
  // Fuses the previous step's plan with this op's. Returns a plan with bit-identical results, or
  // nullopt. The fused plan uses the first step's inputs, and inherits its host stage unless it
  // sets one, which must stage no more bytes. An op that fuses has one output and no data
  // arguments.
  std::optional<Plan> (*fuse)(const Plan& first, const Plan& second) = nullptr;
};

using OpList = std::vector<OpDef>;

// For a kernel whose GPU launch cannot be divided, and so cannot be interrupted. Refuses an item
// whose Plan::work would hold a GPU for more than a few seconds.
absl::Status CheckUndividedWork(const PlanRequest& request, int64_t work);

absl::StatusOr<const OpDef*> FindOp(const OpList& ops, std::string_view name);

}  // namespace opwelld
