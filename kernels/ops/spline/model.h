// A fitted spline, as the host stage hands it to the kernel.
#pragma once

#include <cstdint>

#include "kernels/core/element.h"

namespace opwelld::spline {

// The model is float64, in three row-major tables:
//   centres       [centres, axes]
//   coefficients  [terms, channels]: for each centre, each axis, and the constant
//   inverse       [terms, terms], of the system that gave the coefficients; only for gradients
struct Model {
  int centres, axes, channels, order;

  OPWELL_HOST_DEVICE int terms() const { return centres + axes + 1; }
  OPWELL_HOST_DEVICE int64_t coefficients_at() const { return int64_t{centres} * axes; }
  OPWELL_HOST_DEVICE int64_t inverse_at() const {
    return coefficients_at() + int64_t{terms()} * channels;
  }
  int64_t size(bool with_inverse) const {
    return inverse_at() + (with_inverse ? int64_t{terms()} * terms() : 0);
  }
};

}  // namespace opwelld::spline
