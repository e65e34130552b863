#include "server/request_decoder.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "proto/convert.h"
#include "scheduler/request_checks.h"

namespace opwelld {
namespace {

class Decoder {
 public:
  Decoder(const OpList& ops, const RegionTable& regions) : ops_(ops), regions_(regions) {}

  absl::StatusOr<DecodedRequest> Decode(const v1::RunRequest& message,
                                        const PooledData& inputs) && {
    JobRequest& job = decoded_.job;
    job.partial_results = message.partial_results();
    job.first_item = message.first_item();
    job.may_be_cut = message.may_be_cut();
    if (job.first_item < 0 || job.first_item > opwell::kMaxTensorBytes) {
      return Invalid("first_item is ", job.first_item, "; it must be from 0 to ",
                     opwell::kMaxTensorBytes);
    }
    if (message.has_output_space()) {
      const absl::StatusOr<RegionSlice> space = DecodeSlice(message.output_space());
      if (!space.ok()) return Within(space.status(), "output_space");
      decoded_.output_space = *space;
    }
    OPWELL_ASSIGN_OR_RETURN(job.inputs, DecodeTensors(message.inputs(), "inputs", inputs));

    OPWELL_RETURN_IF_ERROR(CheckStepCount(message.steps_size()));
    for (const v1::Step& step : message.steps()) {
      OPWELL_ASSIGN_OR_RETURN(const OpDef* op, FindOp(ops_, step.op()));
      absl::StatusOr<StepRequest> request = DecodeStep(step, *op);
      if (!request.ok()) return Within(request.status(), step.op());
      if (!request->when.empty() && job.identity == nullptr) {
        OPWELL_ASSIGN_OR_RETURN(job.identity, FindOp(ops_, "identity"));
      }
      job.steps.push_back(*std::move(request));
    }
    for (const v1::OutputRef& output : message.outputs()) {
      const absl::Status status = SelectOutput(output);
      if (!status.ok()) return Within(status, "outputs[", decoded_.outputs.size(), ']');
    }
    if (decoded_.outputs.empty()) decoded_.outputs.push_back({message.steps_size() - 1, 0});
    OPWELL_RETURN_IF_ERROR(CheckResidentOutputs());
    return std::move(decoded_);
  }

 private:
  absl::StatusOr<RegionSlice> DecodeSlice(const v1::Slice& slice) {
    auto& held = decoded_.regions;
    auto found = std::ranges::find(held, slice.region(), &Region::handle);
    if (found == held.end()) {
      SharedRegion region = regions_.Find(slice.region());
      if (region == nullptr) {
        return absl::NotFoundError("the region is unknown: it was closed, or the daemon restarted");
      }
      if (region->device != kAnyDevice) {
        if (decoded_.device != kAnyDevice && decoded_.device != region->device) {
          return Invalid("the slice is on another GPU than the request's other device regions");
        }
        decoded_.device = region->device;
      }
      found = held.insert(held.end(), std::move(region));
    }
    const Region& region = **found;
    if (slice.offset() < 0 || slice.size() < 0 || slice.size() > region.size - slice.offset()) {
      return Invalid("the slice at offset ", slice.offset(), " of size ", slice.size(),
                     " is outside its region of ", region.size, " bytes");
    }
    return RegionSlice{&region, slice.offset(), slice.size()};
  }

  absl::Status CheckReadable(const RegionSlice& slice, DType dtype) const {
    if (slice.offset % SizeOf(dtype) != 0) {
      return Invalid("the slice's offset is ", slice.offset, "; for ", dtype,
                     " it must be a multiple of ", SizeOf(dtype));
    }
    const std::optional<RegionSlice>& space = decoded_.output_space;
    if (space && space->region == slice.region &&
        std::max(slice.offset, space->offset) <
            std::min(slice.offset + slice.size, space->offset + space->size)) {
      return Invalid("the slice at offset ", slice.offset, " overlaps output_space");
    }
    return absl::OkStatus();
  }

  // `index` is the tensor's place in its list.
  absl::StatusOr<HostBatch> DecodeTensor(const v1::Tensor& tensor, const PooledData& pooled,
                                         size_t index) {
    const std::optional<DType> dtype = opwell::DTypeFromNumber(tensor.dtype());
    if (!dtype) return Invalid("dtype is ", tensor.dtype(), ", which is not a known dtype");
    const std::span<const int64_t> shape(tensor.shape().data(), tensor.shape().size());
    if (shape.empty() || shape.size() > kMaxRank + 1) {
      return Invalid("shape is ", ShapeText(shape),
                     "; it must have an axis that counts items, and at most ", kMaxRank, " more");
    }
    OPWELL_ASSIGN_OR_RETURN(const int64_t bytes, opwell::CheckedBytes(*dtype, shape));
    if (shape[0] > kMaxPlans) {
      return Invalid("shape ", ShapeText(shape), " has too many items; the limit is ", kMaxPlans);
    }
    HostBatch batch{MakeSpec(*dtype, shape.subspan(1)), shape[0]};
    OPWELL_ASSIGN_OR_RETURN(batch.item_bytes, CheckedBytes(batch.item));

    int64_t given = std::ssize(tensor.data());
    batch.data = reinterpret_cast<const std::byte*>(tensor.data().data());
    if (index < pooled.tensors.size()) {
      given = std::ssize(pooled.tensors[index]);
      batch.data = pooled.tensors[index].data();
      batch.pinned_range = pooled.block.get();
    } else if (tensor.has_slice()) {
      OPWELL_ASSIGN_OR_RETURN(const RegionSlice slice, DecodeSlice(tensor.slice()));
      OPWELL_RETURN_IF_ERROR(CheckReadable(slice, *dtype));
      given = slice.size;
      batch.data = slice.data();
      batch.pinned_range = slice.region->pin.get();
      batch.is_resident = slice.is_resident();
    }
    if (given != bytes) {
      return Invalid(tensor.has_slice() ? "the slice" : "data", " has ", given,
                     " bytes, but shape ", ShapeText(shape), " of ", *dtype, " needs ", bytes);
    }
    return batch;
  }

  absl::StatusOr<HostTensors> DecodeTensors(
      const google::protobuf::RepeatedPtrField<v1::Tensor>& tensors, const std::string& field,
      const PooledData& pooled = {}) {
    if (tensors.empty() || tensors.size() > kMaxPlans) {
      return Invalid(field, " has ", tensors.size(), " tensors; it must have from 1 to ",
                     kMaxPlans);
    }
    HostTensors batches;
    batches.reserve(tensors.size());
    for (const v1::Tensor& tensor : tensors) {
      const absl::StatusOr<HostBatch> batch = DecodeTensor(tensor, pooled, batches.size());
      if (!batch.ok()) return Within(batch.status(), field, '[', batches.size(), ']');
      batches.push_back(*batch);
    }
    return batches;
  }

  absl::StatusOr<StepRequest> DecodeStep(const v1::Step& step, const OpDef& op) {
    AttrMap attrs;
    for (const auto& [name, message] : step.attrs()) {
      std::optional<AttrValue> value = opwell::FromProto(message);
      if (!value) return Invalid("attribute ", Quoted(name), " has no value");
      attrs.emplace(name, *std::move(value));
    }
    const std::vector<ArgSchema>& schemas = op.schema.args;
    StepRequest request{.op = &op, .args = std::vector<HostTensors>(schemas.size())};
    if (const auto source = attrs.extract(opwell::kFromStepAttr)) {
      const auto* index = std::get_if<int64_t>(&source.mapped());
      if (index == nullptr) return Invalid(source.key(), " must be an integer");
      request.from_step = *index;
    }
    OPWELL_ASSIGN_OR_RETURN(request.attrs, Attrs::Check(op.schema.attrs, attrs));
    for (const auto& [name, list] : step.args()) {
      if (name == opwell::kWhenArg) {
        OPWELL_ASSIGN_OR_RETURN(request.when, DecodeTensors(list.tensors(), name));
        continue;
      }
      const auto schema = std::ranges::find(schemas, name, &ArgSchema::name);
      if (schema == schemas.end()) {
        return Invalid("unknown argument ", Quoted(name), "; the arguments are ",
                       Listed(schemas, std::mem_fn(&ArgSchema::name)));
      }
      OPWELL_ASSIGN_OR_RETURN(request.args[schema - schemas.begin()],
                              DecodeTensors(list.tensors(), name));
    }
    return request;
  }

  absl::Status SelectOutput(const v1::OutputRef& output) {
    const auto steps = static_cast<int>(decoded_.job.steps.size());
    if (output.step() < -steps || output.step() >= steps) {
      return Invalid("step is ", output.step(), ", but the chain has ", steps);
    }
    const int step = (output.step() + steps) % steps;
    const OpSchema& schema = decoded_.job.steps[step].op->schema;
    const std::string& name = output.name().empty() ? schema.outputs[0].name : output.name();
    SelectedOutput selected{step, SelectedOutput::kGeometry};
    if (name != opwell::kGeometryOutput) {
      const auto named = std::ranges::find(schema.outputs, name, &opwell::OutputSchema::name);
      if (named == schema.outputs.end()) {
        return Invalid(schema.name, " has no output ", Quoted(name), "; it has ",
                       Listed(schema.outputs, std::mem_fn(&opwell::OutputSchema::name)));
      }
      selected.index = static_cast<int>(named - schema.outputs.begin());
      decoded_.job.steps[step].is_wanted = true;
    }
    if (std::ranges::count(decoded_.outputs, selected) > 0) {
      return Invalid("output ", name, " of step ", step, " is asked for twice");
    }
    decoded_.outputs.push_back(selected);
    return absl::OkStatus();
  }

  absl::Status CheckResidentOutputs() const {
    if (!decoded_.output_space || !decoded_.output_space->is_resident()) return absl::OkStatus();
    for (const auto [step, index] : decoded_.outputs) {
      const OpSchema& schema = decoded_.job.steps[step].op->schema;
      if (index == SelectedOutput::kGeometry || schema.outputs[index].continues_from.empty())
        continue;
      return Invalid(schema.name, ": ", schema.outputs[index].name,
                     " cannot go to a device region, because labels are made unique on the host");
    }
    return absl::OkStatus();
  }

  const OpList& ops_;
  const RegionTable& regions_;
  DecodedRequest decoded_;
};

}  // namespace

absl::StatusOr<DecodedRequest> DecodeRequest(const v1::RunRequest& message, const OpList& ops,
                                             const RegionTable& regions, const PooledData& inputs) {
  return Decoder(ops, regions).Decode(message, inputs);
}

}  // namespace opwelld
