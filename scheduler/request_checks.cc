#include "scheduler/request_checks.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels/core/element.h"

namespace opwelld {
namespace {

const ArgSchema kWhenSchema{.name = opwell::kWhenArg, .default_value = {1}};

absl::Status CheckParameter(const ArgSchema& schema, const HostBatch& batch) {
  const std::span<const int64_t> shape = ShapeOf(batch.item);
  const auto matches = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  if (!std::ranges::equal(schema.shape, shape, matches)) {
    return Invalid(schema.name, " has shape ", ShapeText(shape), " for each item; it must be ",
                   ShapeText(schema.shape));
  }
  const bool is_condition = &schema == &kWhenSchema && batch.item.dtype == DType::kBool;
  if (!is_condition && !RealTypes::Has(batch.item.dtype)) {
    return Invalid(schema.name, " is ", batch.item.dtype, "; it must be integers or floats");
  }
  if (const int64_t values = batch.item_bytes / SizeOf(batch.item.dtype);
      values > kMaxParameterValues) {
    return Invalid(schema.name, " has ", values, " values for each item; the limit is ",
                   kMaxParameterValues);
  }
  return absl::OkStatus();
}

absl::Status CheckOnHost(std::string_view name, const HostTensors& batches) {
  if (std::ranges::none_of(batches, &HostBatch::is_resident)) return absl::OkStatus();
  return Invalid(name, " is in a device region, but the daemon reads it on the host");
}

absl::Status CheckArg(const ArgSchema& schema, const HostTensors& given, int64_t items) {
  if (given.empty()) {
    return schema.default_value.empty() ? Invalid(schema.name, " is missing") : absl::OkStatus();
  }
  if (const int64_t count = CountItems(given); count != 1 && count != items) {
    return Invalid(schema.name, " has values for ", count,
                   " items; it must have 1, or one for "
                   "each of the ",
                   items, " inputs");
  }
  if (schema.kind == ArgKind::kData) return absl::OkStatus();
  OPWELL_RETURN_IF_ERROR(CheckOnHost(schema.name, given));
  for (const HostBatch& batch : given) OPWELL_RETURN_IF_ERROR(CheckParameter(schema, batch));
  return absl::OkStatus();
}

// Checks `when` and `from_step`.
absl::Status CheckRouting(const JobRequest& request, int64_t index, int64_t items) {
  const StepRequest& step = request.steps[index];
  if (!step.when.empty()) {
    if (step.op->reads_input_on_host || step.op->schema.outputs.size() != 1) {
      return Invalid("when is given, but no item can skip this op");
    }
    OPWELL_RETURN_IF_ERROR(CheckArg(kWhenSchema, step.when, items));
  }
  // Files may never reach the device.
  const int64_t first = index > 0 && request.steps[0].op->reads_input_on_host ? 0 : -1;
  if (step.from_step && (*step.from_step < first || *step.from_step >= index)) {
    return Invalid("from_step is ", *step.from_step, "; it must be from ", first, " to ",
                   index - 1);
  }
  return absl::OkStatus();
}

// Checks that the step's plan and host stage can read what they are given.
absl::Status CheckHostReads(const JobRequest& request, const StepRequest& step) {
  if (!step.op->has_host_stage && !step.op->reads_input_on_host) return absl::OkStatus();
  if (&step == &request.steps.front()) {
    OPWELL_RETURN_IF_ERROR(CheckOnHost("the input", request.inputs));
  }
  for (size_t i = 0; i < step.args.size(); ++i) {
    OPWELL_RETURN_IF_ERROR(CheckOnHost(step.op->schema.args[i].name, step.args[i]));
  }
  return absl::OkStatus();
}

}  // namespace

int64_t CountItems(const HostTensors& batches) {
  int64_t count = 0;
  for (const HostBatch& batch : batches) count += batch.count;
  return count;
}

absl::Status CheckStepCount(int64_t steps) {
  if (steps >= 1 && steps <= kMaxSteps) return absl::OkStatus();
  return Invalid("steps has ", steps, " entries; it must have from 1 to ", kMaxSteps);
}

absl::Status CheckRequest(const JobRequest& request) {
  if (request.inputs.empty()) return Invalid("inputs is empty; give at least one tensor");
  const auto steps = std::ssize(request.steps);
  OPWELL_RETURN_IF_ERROR(CheckStepCount(steps));
  const int64_t items = CountItems(request.inputs);
  if (items > kMaxPlans / steps) {
    return Invalid("inputs has ", items, " items; the limit for a chain of ", steps, " is ",
                   kMaxPlans / steps);
  }
  for (const StepRequest& step : request.steps) {
    const OpSchema& schema = step.op->schema;
    if (!schema.outputs.front().continues_from.empty() && &step != &request.steps.back()) {
      return Invalid(
          schema.name,
          " must be the last step: its labels are made unique only after the chain has run");
    }
    if (step.op->reads_input_on_host && &step != &request.steps.front()) {
      return Invalid(schema.name, " must be the first step");
    }
    for (size_t i = 0; i < schema.args.size(); ++i) {
      const absl::Status status = CheckArg(schema.args[i], step.args[i], items);
      if (!status.ok()) return Within(status, schema.name);
    }
    absl::Status status = CheckRouting(request, &step - request.steps.data(), items);
    status.Update(CheckHostReads(request, step));
    if (!status.ok()) return Within(status, schema.name);
  }
  return absl::OkStatus();
}

absl::Status CheckInput(const OpSchema& schema, const TensorSpec& input) {
  const bool any_rank = schema.input_axes.empty() || schema.input_axes[0] == opwell::kAnyAxes;
  if (!any_rank && input.rank != std::ssize(schema.input_axes)) {
    return Invalid("the input has shape ", ShapeText(ShapeOf(input)),
                   " for each item; it must "
                   "have rank ",
                   schema.input_axes.size(), ": ", Listed(schema.input_axes, std::identity()));
  }
  if (std::ranges::count(schema.dtypes, input.dtype) == 0) {
    return Invalid("the input's dtype is ", input.dtype, "; it must be one of ",
                   Listed(schema.dtypes, std::identity()));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> BytesOfItemTensor(const TensorSpec& spec, const std::string& what) {
  absl::StatusOr<int64_t> bytes = CheckedBytes(spec);
  if (!bytes.ok()) return Within(bytes.status(), what);
  // An empty axis counts as one, so that no product of some of the sizes overflows a kernel's int.
  int64_t extent = SizeOf(spec.dtype);
  for (const int64_t size : ShapeOf(spec)) extent *= std::max<int64_t>(size, 1);
  if (extent > kItemTensorByteLimit) {
    return Invalid(what, " is ", spec, ", over the limit of ", BytesText(kItemTensorByteLimit),
                   " for one item");
  }
  return bytes;
}

absl::Status CheckIntegers(const ArgSchema& schema, std::span<const double> numbers) {
  if (!schema.integer) return absl::OkStatus();
  for (const double number : numbers) {
    if (number != std::trunc(number))
      return Invalid(schema.name, " has ", number, "; it must be whole");
  }
  return absl::OkStatus();
}

}  // namespace opwelld
