#pragma once

#include <span>

#include <absl/status/status.h>

#include "kernels/core/op.h"
#include "kernels/ops/spline/model.h"

namespace opwelld::spline {

struct FitOptions {
  double regularization;
  // The relative error that the centres' own dtype allows them.
  double rounding;
  // What errors call the centres.
  const char* name;
};

// `tables` arrives with the centres in place, and the value at each in place of its coefficients.
// The inverse is written if there is room for it. Centres on one line, or in one plane, get the
// solution of least norm, and the pseudo-inverse.
absl::Status Fit(const Model& model, const FitOptions& options, std::span<double> tables,
                 const HostContext& context);

// The most memory that Fit allocates.
int64_t FitScratchBytes(const Model& model);

}  // namespace opwelld::spline
