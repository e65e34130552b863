#include "server/output_layout.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace opwelld {
namespace {

// The alignment of each tensor in a region.
constexpr int64_t kAlignment = 64;
// The most that a tensor's dtype and shape take in a message.
constexpr int64_t kTensorHeaderBytes = 96;

// One item of a step's "geometry" output.
struct Geometry {
  Motion motion;
  double height, width;
};
constexpr TensorSpec kGeometrySpec{DType::kFloat64, 1, {sizeof(Geometry) / sizeof(double)}};

Geometry GeometryOf(Job& job, int item, int step) {
  if (!job.item_statuses[item].ok()) return {};
  const int64_t* sizes = job.operand(item, job.steps[step].first_output).spec->dims;
  Geometry geometry{
      {1, 0, 0, 0, 1, 0, 0, 0, 1}, static_cast<double>(sizes[0]), static_cast<double>(sizes[1])};
  if (const Plan* plan = job.item_step(item, step).unfused; plan != nullptr && plan->motion) {
    geometry.motion = *plan->motion;
  } else if (plan != nullptr && job.steps[step].op->schema.moves_pixels) {
    geometry.motion.fill(std::numeric_limits<double>::quiet_NaN());
  }
  return geometry;
}

}  // namespace

OutputLayout::OutputLayout(const DecodedRequest& request, Job& job) : request_(request), job_(job) {
  const int64_t start = request.output_space ? request.output_space->offset : 0;
  int64_t end = start;
  for (int output = 0; output < std::ssize(request.outputs); ++output) {
    int item = 0;
    do {
      const Operand first = OperandOf(output, item);
      Run run{output, item, item};
      while (run.end < job.item_count && *OperandOf(output, run.end).spec == *first.spec) ++run.end;
      run.offset = request.output_space ? RoundUp(end, kAlignment) : end + kTensorHeaderBytes;
      end = run.offset + (run.end - run.begin) * first.bytes;
      item = runs_.emplace_back(run).end;
    } while (item < job.item_count);
  }
  bytes_ = end - start;
}

Operand OutputLayout::OperandOf(int output, int item) const {
  const auto [step, index] = request_.outputs[output];
  if (index == SelectedOutput::kGeometry) return {&kGeometrySpec, sizeof(Geometry)};
  return job_.operand(item, job_.steps[step].first_output + index);
}

void OutputLayout::Bind(v1::RunResponse& response) const {
  for (const Run& run : runs_) {
    if (run.output == response.outputs_size()) response.add_outputs();
    v1::Tensor& tensor = *response.mutable_outputs(run.output)->add_tensors();
    const Operand first = OperandOf(run.output, run.begin);
    const int64_t bytes = (run.end - run.begin) * first.bytes;
    tensor.set_dtype(static_cast<v1::DType>(first.spec->dtype));
    tensor.add_shape(run.end - run.begin);
    for (const int64_t size : ShapeOf(*first.spec)) tensor.add_shape(size);

    std::byte* host = nullptr;
    const void* pinned_range = nullptr;
    if (request_.output_space) {
      const Region& region = *request_.output_space->region;
      tensor.mutable_slice()->set_region(region.handle);
      tensor.mutable_slice()->set_offset(run.offset);
      tensor.mutable_slice()->set_size(bytes);
      host = region.memory.get() + run.offset;
      pinned_range = region.pin.get();
    } else {
      tensor.mutable_data()->resize(bytes);
      host = reinterpret_cast<std::byte*>(tensor.mutable_data()->data());
    }
    const auto [step, index] = request_.outputs[run.output];
    for (int item = run.begin; item < run.end; ++item, host += first.bytes) {
      if (index == SelectedOutput::kGeometry) {
        const Geometry geometry = GeometryOf(job_, item, step);
        std::memcpy(host, &geometry, sizeof(geometry));
      } else {
        BindOutput(job_, item, job_.steps[step].first_output + index, host, pinned_range);
      }
    }
  }
}

}  // namespace opwelld
