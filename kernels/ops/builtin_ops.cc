#include "kernels/ops/builtin_ops.h"

#include "kernels/ops/color/color.h"
#include "kernels/ops/components/components.h"
#include "kernels/ops/compress/compress.h"
#include "kernels/ops/distance/distance.h"
#include "kernels/ops/filter/filter.h"
#include "kernels/ops/grid/grid.h"
#include "kernels/ops/patches/patches.h"
#include "kernels/ops/pixels/pixels.h"
#include "kernels/ops/sample/sample.h"
#include "kernels/ops/spectral/spectral.h"
#include "kernels/ops/spline/spline.h"
#include "kernels/ops/warp/warp.h"

namespace opwelld {

OpList BuiltinOps() {
  OpList ops;
  warp::AddOps(ops);
  grid::AddOps(ops);
  sample::AddOps(ops);
  spline::AddOps(ops);
  filter::AddOps(ops);
  color::AddOps(ops);
  compress::AddOps(ops);
  distance::AddOps(ops);
  components::AddOps(ops);
  patches::AddOps(ops);
  pixels::AddOps(ops);
  spectral::AddOps(ops);
  return ops;
}

}  // namespace opwelld
