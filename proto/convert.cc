#include "proto/convert.h"

#include <vector>

#include "opwell/v1/opwell.pb.h"

namespace opwell {
namespace {

template <class Repeated>
auto VectorOf(const Repeated& values) {
  return std::vector(values.begin(), values.end());
}

template <class Values, class Repeated>
void Assign(const Values& values, Repeated* field) {
  field->Assign(values.begin(), values.end());
}

// The wire's enums start with "unspecified", and are otherwise in the same order.
template <class To, class From>
To Shifted(From value, int by) {
  return static_cast<To>(static_cast<int>(value) + by);
}

}  // namespace

void ToProto(const AttrValue& value, v1::AttrValue& message) {
  if (const auto* flag = std::get_if<bool>(&value)) message.set_bool_value(*flag);
  if (const auto* integer = std::get_if<int64_t>(&value)) message.set_int_value(*integer);
  if (const auto* number = std::get_if<double>(&value)) message.set_float_value(*number);
  if (const auto* text = std::get_if<std::string>(&value)) message.set_string_value(*text);
  if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
    Assign(*list, message.mutable_ints_value()->mutable_values());
  }
}

std::optional<AttrValue> FromProto(const v1::AttrValue& message) {
  if (message.has_bool_value()) return message.bool_value();
  if (message.has_int_value()) return message.int_value();
  if (message.has_float_value()) return message.float_value();
  if (message.has_string_value()) return message.string_value();
  if (message.has_ints_value()) return VectorOf(message.ints_value().values());
  return std::nullopt;
}

void ToProto(const OpSchema& schema, v1::OpSchema& message) {
  message.set_name(schema.name);
  message.set_doc(schema.doc);
  message.set_unavailable(schema.unavailable);
  message.set_moves_pixels(schema.moves_pixels);
  Assign(schema.input_axes, message.mutable_input_axes());
  for (const DType dtype : schema.dtypes) message.add_dtypes(static_cast<v1::DType>(dtype));
  for (const AttrSchema& attr : schema.attrs) {
    v1::AttrSchema& out = *message.add_attrs();
    out.set_name(attr.name);
    out.set_doc(attr.doc);
    out.set_type(Shifted<v1::AttrType>(attr.type, 1));
    if (attr.default_value) ToProto(*attr.default_value, *out.mutable_default_value());
    Assign(attr.choices, out.mutable_choices());
    out.set_length(attr.length);
    out.set_min(attr.min);
    out.set_max(attr.max);
  }
  for (const ArgSchema& arg : schema.args) {
    v1::ArgSchema& out = *message.add_args();
    out.set_name(arg.name);
    out.set_doc(arg.doc);
    out.set_kind(Shifted<v1::ArgKind>(arg.kind, 1));
    Assign(arg.shape, out.mutable_shape());
    Assign(arg.default_value, out.mutable_default_value());
    out.set_integer(arg.integer);
  }
  for (const OutputSchema& output : schema.outputs) {
    v1::OutputSchema& out = *message.add_outputs();
    out.set_name(output.name);
    out.set_doc(output.doc);
    out.set_continues_from(output.continues_from);
    out.set_shape(output.shape);
    Assign(output.axes, out.mutable_axes());
    for (const DTypeRule& rule : output.dtype) {
      v1::DTypeRule& added = *out.add_dtype();
      added.set_dtype(rule.dtype);
      for (const auto& [name, value] : rule.when) ToProto(value, (*added.mutable_when())[name]);
    }
  }
}

OpSchema FromProto(const v1::OpSchema& message) {
  OpSchema schema{message.name(), message.doc(), VectorOf(message.input_axes())};
  schema.unavailable = message.unavailable();
  schema.moves_pixels = message.moves_pixels();
  for (const int number : message.dtypes()) {
    if (const std::optional<DType> dtype = DTypeFromNumber(number)) schema.dtypes.push_back(*dtype);
  }
  for (const v1::AttrSchema& attr : message.attrs()) {
    schema.attrs.push_back({attr.name(), attr.doc(), Shifted<AttrType>(attr.type(), -1),
                            FromProto(attr.default_value()), VectorOf(attr.choices()),
                            attr.length(), attr.min(), attr.max()});
  }
  for (const v1::ArgSchema& arg : message.args()) {
    schema.args.push_back({arg.name(), arg.doc(), Shifted<ArgKind>(arg.kind(), -1),
                           VectorOf(arg.shape()), VectorOf(arg.default_value()), arg.integer()});
  }
  for (const v1::OutputSchema& output : message.outputs()) {
    schema.outputs.push_back({output.name(),
                              output.doc(),
                              {},
                              output.shape(),
                              VectorOf(output.axes()),
                              output.continues_from()});
    for (const v1::DTypeRule& rule : output.dtype()) {
      DTypeRule& added = schema.outputs.back().dtype.emplace_back(DTypeRule{rule.dtype()});
      for (const auto& entry : rule.when()) {
        if (auto value = FromProto(entry.second)) added.when[entry.first] = *std::move(value);
      }
    }
  }
  return schema;
}

void ToProto(const DaemonInfo& info, v1::GetInfoResponse& message) {
  message.set_version(info.version);
  for (const std::string& warning : info.warnings) message.add_warnings(warning);
  for (const DeviceSummary& device : info.devices) {
    v1::DeviceSummary& out = *message.add_devices();
    out.set_name(device.name);
    out.set_model(device.model);
    out.set_lanes(device.lanes);
    out.set_memory_bytes(device.memory_bytes);
    out.set_batches(device.batches);
    out.set_items(device.items);
    out.set_used_memory_bytes(device.used_memory_bytes);
    out.set_uuid(device.uuid);
    out.set_region_bytes(device.region_bytes);
    out.set_region_limit_bytes(device.region_limit_bytes);
  }
  message.set_queue_bytes(info.queue_bytes);
  message.set_queue_limit_bytes(info.queue_limit_bytes);
  message.set_shared_memory_bytes(info.shared_memory_bytes);
  message.set_shared_memory_limit_bytes(info.shared_memory_limit_bytes);
  message.set_connections(info.connections);
  message.set_requests(info.requests);
  message.set_errors(info.errors);
  message.set_queue_nanoseconds(info.queue_nanoseconds);
  message.set_shared_bytes(info.shared_bytes);
  message.set_inline_bytes(info.inline_bytes);
  message.set_host_stage_nanoseconds(info.host_stage_nanoseconds);
  message.set_run_nanoseconds(info.run_nanoseconds);
  message.set_idle_nanoseconds(info.idle_nanoseconds);
}

DaemonInfo FromProto(const v1::GetInfoResponse& message) {
  DaemonInfo info{.version = message.version(),
                  .queue_bytes = message.queue_bytes(),
                  .queue_limit_bytes = message.queue_limit_bytes(),
                  .shared_memory_bytes = message.shared_memory_bytes(),
                  .shared_memory_limit_bytes = message.shared_memory_limit_bytes(),
                  .connections = message.connections(),
                  .requests = message.requests(),
                  .errors = message.errors(),
                  .queue_nanoseconds = message.queue_nanoseconds(),
                  .shared_bytes = message.shared_bytes(),
                  .inline_bytes = message.inline_bytes(),
                  .host_stage_nanoseconds = message.host_stage_nanoseconds(),
                  .run_nanoseconds = message.run_nanoseconds(),
                  .idle_nanoseconds = message.idle_nanoseconds()};
  info.warnings.assign(message.warnings().begin(), message.warnings().end());
  for (const v1::DeviceSummary& device : message.devices()) {
    info.devices.push_back({device.name(), device.model(), device.lanes(), device.memory_bytes(),
                            device.batches(), device.items(), device.used_memory_bytes(),
                            device.uuid(), device.region_bytes(), device.region_limit_bytes()});
  }
  return info;
}

}  // namespace opwell
