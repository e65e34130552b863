#include "kernels/ops/filter/fusion.h"

#include <memory>

#include "kernels/epilogue/fusion.h"
#include "kernels/ops/filter/rows.h"
#include "kernels/ops/filter/separable.h"

namespace opwelld::filter {
namespace {

const SeparableParams& ParamsOf(const Plan& plan) {
  return *static_cast<const SeparableParams*>(plan.params.data());
}

// The epilogue that the plan has absorbed so far.
EpilogueBuilder AbsorbedBy(const Plan& plan) {
  EpilogueBuilder builder(plan.outputs[0]);
  if (const Epilogue* epilogue = EpilogueOf(plan.params.data())) {
    static_cast<Epilogue&>(builder) = *epilogue;
    const auto* moments = reinterpret_cast<const Moments*>(epilogue + 1);
    builder.moments.assign(moments, moments + epilogue->moment_count);
  }
  return builder;
}

// A plan's params hold its epilogue, so one object without state serves all plans.
class SeparableStep final : public Fusible {
 public:
  std::optional<Plan> Absorb(const Plan& plan, const EpilogueBuilder& next) const override {
    EpilogueBuilder epilogue = AbsorbedBy(plan);
    const bool makes_integers = (next.moment_count > 0 || next.out_dtype != epilogue.dtype) &&
                                !FloatTypes::Has(next.out_dtype);
    if (next.dtype != epilogue.out_dtype || !EpilogueTypes::Has(next.out_dtype) || makes_integers ||
        !epilogue.Append(next)) {
      return std::nullopt;
    }
    SeparableParams start = ParamsOf(plan);
    if (start.epilogue_offset == 0) {
      // ParamBlock has zeros up to the end of its last word.
      start.epilogue_offset = static_cast<int>(
          DivideRoundingUp(plan.params.bytes(), alignof(Epilogue)) * int64_t{alignof(Epilogue)});
    }

    Plan fused = plan;
    fused.outputs = {epilogue.Output()};
    fused.params = {};
    fused.params.Append(start);
    fused.params.AppendBytes(&ParamsOf(plan) + 1, start.epilogue_offset - int64_t{sizeof(start)});
    epilogue.WriteTo(fused.params);
    // The filtered row is no larger than the epilogue's own.
    fused.cpu_buffers.bytes += 2 * epilogue.RowBufferBytes();
    if (EpilogueOf(plan.params.data()) != nullptr) {
      fused.cpu_buffers.bytes -= 2 * AbsorbedBy(plan).RowBufferBytes();
    }
    return fused;
  }
};

const SeparableStep kSeparableStep;

}  // namespace

void AllowEpilogue(Plan& plan) { plan.fusible = {std::shared_ptr<void>(), &kSeparableStep}; }

}  // namespace opwelld::filter
