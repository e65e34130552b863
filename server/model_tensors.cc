#include "server/model_tensors.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace opwelld {
namespace {

// Of one item.
struct Form {
  DType dtype;
  int rank;
};

struct UnlikeOutput {
  std::string_view op, output;
  Form form;
};

// The outputs that differ from the usual input in type or rank, which a schema does not say.
constexpr UnlikeOutput kUnlikeOutputs[] = {
    {"transform_matrix_gradient", "gradient", {DType::kFloat32, 1}},
    {"rotate_angle_gradient", "gradient", {DType::kFloat32, 0}},
    {"translate_shift_gradient", "gradient", {DType::kFloat32, 1}},
    {"interpolate_bilinear", "values", {DType::kFloat32, 2}},
    {"interpolate_bilinear_gradient", "gradient", {DType::kFloat32, 3}},
    {"interpolate_bilinear_points_gradient", "gradient", {DType::kFloat32, 2}},
    {"resampler", "values", {DType::kFloat32, 2}},
    {"resampler_gradient", "gradient", {DType::kFloat32, 3}},
    {"resampler_warp_gradient", "gradient", {DType::kFloat32, 2}},
    {"sparse_image_warp_points_gradient", "source", {DType::kFloat32, 2}},
    {"sparse_image_warp_points_gradient", "dest", {DType::kFloat32, 2}},
    {"blend", "images", {DType::kFloat32, 3}},
    {"euclidean_dist_transform", "distances", {DType::kFloat32, 3}},
    {"connected_components", "labels", {DType::kInt32, 2}},
    {"connected_components", "count", {DType::kInt32, 0}},
    {"decode_image", "images", {DType::kUint8, 3}},
    {"resize", "images", {DType::kFloat32, 3}},
    {"normalize", "images", {DType::kFloat32, 3}},
    {"rfft", "output", {DType::kComplex64, 1}},
    {"rfft_gradient", "gradient", {DType::kFloat32, 1}},
    {"irfft", "output", {DType::kFloat32, 1}},
    {"irfft_gradient", "gradient", {DType::kComplex64, 1}},
    {"stft", "output", {DType::kComplex64, 2}},
    {"stft_gradient", "gradient", {DType::kFloat32, 1}},
    {"inverse_stft", "output", {DType::kFloat32, 1}},
    {"inverse_stft_gradient", "gradient", {DType::kComplex64, 2}},
    {"log_mel_spectrogram", "output", {DType::kFloat32, 2}},
};

Form UsualInput(const OpSchema& schema) {
  Form form{schema.dtypes[0], static_cast<int>(schema.input_axes.size())};
  for (const DType better : {DType::kFloat32, DType::kUint8}) {
    if (std::ranges::count(schema.dtypes, better) > 0) form.dtype = better;
  }
  const bool takes_frames = schema.name == "inverse_stft" || schema.name == "stft_gradient";
  if (schema.input_axes.empty() || takes_frames) form.rank = 2;
  return form;
}

ModelTensor BatchOf(std::string name, DType dtype, std::vector<int64_t> item_shape) {
  ModelTensor tensor{std::move(name), DatatypeOf(dtype), std::move(item_shape)};
  tensor.shape.insert(tensor.shape.begin(), -1);
  if (IsComplex(dtype)) tensor.shape.push_back(2);
  return tensor;
}

ModelTensor BatchOf(std::string name, Form form) {
  return BatchOf(std::move(name), form.dtype, std::vector<int64_t>(form.rank, -1));
}

}  // namespace

bool IsComplex(DType dtype) { return dtype == DType::kComplex64 || dtype == DType::kComplex128; }

const Datatype& DatatypeOf(DType dtype) {
  if (IsComplex(dtype)) dtype = dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  return *std::ranges::find(kDatatypes, dtype, &Datatype::dtype);
}

std::vector<ModelTensor> InputsOf(const OpDef& op) {
  const Form usual = UsualInput(op.schema);
  std::vector inputs = {op.reads_input_on_host ? ModelTensor{kInputName, kBytes, {-1}}
                                               : BatchOf(kInputName, usual)};
  for (const ArgSchema& arg : op.schema.args) {
    const DType dtype = arg.kind == ArgKind::kData ? usual.dtype : DType::kFloat32;
    inputs.push_back(BatchOf(arg.name, dtype, arg.shape));
    inputs.back().optional = !arg.default_value.empty();
  }
  return inputs;
}

std::vector<ModelTensor> OutputsOf(const OpDef& op) {
  std::vector<ModelTensor> outputs;
  for (const opwell::OutputSchema& output : op.schema.outputs) {
    Form form = UsualInput(op.schema);
    for (const UnlikeOutput& unlike : kUnlikeOutputs) {
      if (unlike.op == op.schema.name && unlike.output == output.name) form = unlike.form;
    }
    outputs.push_back(BatchOf(output.name, form));
  }
  return outputs;
}

}  // namespace opwelld
