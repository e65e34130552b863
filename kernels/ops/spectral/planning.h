// What the plans of the spectral ops share.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "kernels/core/op.h"
#include "kernels/ops/spectral/params.h"

namespace opwelld::spectral {

// One item, before its sizes are known to fit the kernels' ints.
struct Draft {
  Op op;
  FftKind kind;
  // Of the transform.
  std::vector<int64_t> lengths;
  // How many of the input's innermost axes make a row, and the sizes that replace them.
  int row_rank;
  std::vector<int64_t> output_row;
  // All but its `fft`, `rows` and `buffer_bytes`.
  Recipe recipe{};
  // Frames are transformed one by one, so that axis is no part of a box of Rows.
  bool input_has_frames = false, output_has_frames = false;
  bool fused = false;
};

// Its params are the recipe; the caller appends any tables.
absl::StatusOr<Plan> PlanOf(const TensorSpec& input, const Draft& draft);

bool IsDouble(DType dtype);
// The input's innermost sizes.
absl::StatusOr<std::vector<int64_t>> RowOf(const TensorSpec& input, int64_t rank);
// The attribute `input_shape` of a gradient, which must have `rank` sizes.
absl::StatusOr<std::vector<int64_t>> ForwardRowOf(const Attrs& attrs, int64_t rank);
absl::Status CheckIsGradient(const TensorSpec& input, std::span<const int64_t> row);

AttrSchema LengthAttr(std::string name, std::string doc, std::optional<AttrValue> default_value,
                      int64_t most = INT32_MAX);
// `input_axes` and the output's axes are the innermost ones.
OpSchema SpectralSchema(std::string name, std::string doc, bool takes_complex,
                        std::vector<std::string> input_axes, std::vector<AttrSchema> attrs,
                        opwell::OutputSchema output);

// Adds a linear op, and the gradient for its input. `plan` is told which is wanted.
void AddLinearOp(OpList& ops, OpSchema schema, bool gives_complex,
                 const std::function<absl::StatusOr<Plan>(const PlanRequest&, bool adjoint)>& plan);

void AddFourierOps(OpList& ops);
void AddCosineOps(OpList& ops);
void AddFramedOps(OpList& ops);
void AddWhisperOp(OpList& ops);

void RunFusedOnCpu(ThreadPool& pool, const Launch& launch);
void RunWhisperOnCpu(ThreadPool& pool, const Launch& launch);

}  // namespace opwelld::spectral
