#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/pixels/convert.h"
#include "kernels/ops/pixels/planning.h"

namespace opwelld::pixels {
namespace {

void ConvertOnCpu(ThreadPool& pool, const Launch& launch) {
  CpuRunner(pool).Run<ConvertElements>(DescribeItems(launch, ConvertWorkOf));
}

constexpr KernelDef kConvertKernel{kConvertKernelName, ConvertOnCpu};

// The bits of an integer dtype, without its sign. It is 1 for bool, and 0 for floats.
int ValueBits(DType dtype) {
  int bits = 1;
  RealTypes::Visit(dtype, [&]<class T>(T) {
    bits = std::is_integral_v<T> ? std::numeric_limits<T>::digits : 0;
  });
  return bits;
}

absl::StatusOr<Plan> PlanToDType(const PlanRequest& request) {
  const DType from = request.input.dtype, to = ChosenDType(request.attrs).value_or(from);
  ResampleBuilder builder(request.input);
  if (from == to) return builder.ToPlan();

  Conversion conversion{from == DType::kBool ? DType::kUint8 : from, to, 0, 1};
  if (request.attrs.Bool("scale")) {
    if (to == DType::kBool) return Invalid("scale is true, but values cannot be scaled to bool");
    const int from_bits = ValueBits(from), to_bits = ValueBits(to);
    if (from_bits > 0 && to_bits > 0) {
      conversion.shift = to_bits - from_bits;
    } else if (from_bits > 0) {
      conversion.factor = 1 / (std::ldexp(1.0, from_bits) - 1);
    } else if (to_bits > 0) {
      // Every integer gets an equal share of the range, and 1 gives the largest.
      conversion.factor = std::ldexp(1.0, to_bits) - 1e-3;
    }
  }
  if (FloatTypes::Has(to) && to != DType::kFloat64) {
    builder.epilogue.moments = {{0, 1}};
    builder.epilogue.moment_count = 1;
    builder.epilogue.scale = static_cast<float>(conversion.factor);
    builder.epilogue.out_dtype = to;
    return builder.ToPlan();
  }
  Plan plan{.kernel = &kConvertKernel, .outputs = {request.input}};
  plan.outputs[0].dtype = to;
  plan.params.Append(conversion);
  return plan;
}

}  // namespace

void AddToDType(OpList& ops) {
  std::vector<std::string> names;
  for (const DType dtype : BoolAndRealDTypes()) names.emplace_back(NameOf(dtype));
  AddImageOp(
      ops, PlanToDType,
      {.name = "to_dtype",
       .doc = "Converts images to another dtype, as torchvision's ToDtype does. A float that "
              "becomes an integer is truncated and clamped, and NaN becomes 0. An integer that "
              "does not fit in a narrower one keeps its low bits.",
       .attrs = {{.name = "dtype",
                  .doc = "The dtype of the output.",
                  .type = AttrType::kChoice,
                  .choices = names},
                 Switch("scale",
                        "If true, values are scaled from the input dtype's range to the output's. "
                        "The range is from 0 to the largest value for an integer, and from 0 to 1 "
                        "for a float.")},
       .outputs = {{.name = "images", .doc = "The converted images.", .dtype = {{"dtype"}}}}});
}

}  // namespace opwelld::pixels
