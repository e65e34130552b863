#include "kernels/ops/builtin_ops.h"

#include "kernels/ops/warp/warp.h"

namespace opwelld {

OpList BuiltinOps() {
  OpList ops;
  warp::AddOps(ops);
  return ops;
}

}  // namespace opwelld
