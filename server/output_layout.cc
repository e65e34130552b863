#include "server/output_layout.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace opwelld {
namespace {

// The alignment of each tensor in a region. DLPack asks for the larger one on a GPU.
constexpr int64_t kHostAlignment = 64, kDeviceAlignment = 256;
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
      const int64_t bytes = (run.end - run.begin) * first.bytes;
      if (IsInline(output)) {
        inline_bytes_ += kTensorHeaderBytes + bytes;
      } else {
        run.offset =
            RoundUp(end, request.output_space->is_resident() ? kDeviceAlignment : kHostAlignment);
        end = run.offset + bytes;
      }
      item = runs_.emplace_back(run).end;
    } while (item < job.item_count);
  }
  space_bytes_ = end - start;
}

bool OutputLayout::IsInline(int output) const {
  const std::optional<RegionSlice>& space = request_.output_space;
  return !space ||
         (space->is_resident() && request_.outputs[output].index == SelectedOutput::kGeometry);
}

Operand OutputLayout::OperandOf(int output, int item) const {
  const auto [step, index] = request_.outputs[output];
  if (index == SelectedOutput::kGeometry) return {&kGeometrySpec, sizeof(Geometry)};
  return job_.operand(item, job_.steps[step].first_output + index);
}

void OutputLayout::Bind(v1::RunResponse& response, PooledTensors& pooled) const {
  // The space for each tensor's header covers its alignment.
  static_assert(kTensorHeaderBytes >= PooledData::kAlignment);
  PooledData& outputs = pooled.outputs;
  if (pooled.pool != nullptr && !request_.output_space)
    outputs.block = pooled.pool->Allocate(inline_bytes_);
  std::byte* pooled_end = outputs.block.get();
  for (const Run& run : runs_) {
    if (run.output == response.outputs_size()) response.add_outputs();
    v1::Tensor& tensor = *response.mutable_outputs(run.output)->add_tensors();
    const Operand first = OperandOf(run.output, run.begin);
    const int64_t bytes = (run.end - run.begin) * first.bytes;
    tensor.set_dtype(static_cast<v1::DType>(first.spec->dtype));
    tensor.add_shape(run.end - run.begin);
    for (const int64_t size : ShapeOf(*first.spec)) tensor.add_shape(size);

    std::byte* place = nullptr;
    bool is_resident = false;
    const void* pinned_range = nullptr;
    if (!IsInline(run.output)) {
      const Region& region = *request_.output_space->region;
      tensor.mutable_slice()->set_region(region.handle);
      tensor.mutable_slice()->set_offset(run.offset);
      tensor.mutable_slice()->set_size(bytes);
      place = region.memory.get() + run.offset;
      is_resident = request_.output_space->is_resident();
      pinned_range = region.pin.get();
    } else if (outputs.block != nullptr) {
      place = outputs.tensors.emplace_back(pooled_end, bytes).data();
      pooled_end += RoundUp(bytes, PooledData::kAlignment);
      pinned_range = outputs.block.get();
    } else {
      tensor.mutable_data()->resize(bytes);
      place = reinterpret_cast<std::byte*>(tensor.mutable_data()->data());
    }
    const auto [step, index] = request_.outputs[run.output];
    for (int item = run.begin; item < run.end; ++item, place += first.bytes) {
      if (index == SelectedOutput::kGeometry) {
        const Geometry geometry = GeometryOf(job_, item, step);
        std::memcpy(place, &geometry, sizeof(geometry));
      } else if (is_resident) {
        BindResidentOutput(job_, item, job_.steps[step].first_output + index, place);
      } else {
        BindOutput(job_, item, job_.steps[step].first_output + index, place, pinned_range);
      }
    }
  }
}

}  // namespace opwelld
