// Which chains share a launch. The conformance tests check that fusing them changes no bits.
#include <optional>
#include <utility>
#include <vector>

#include "kernels/ops/builtin_ops.h"
#include "tests/support/status_matchers.h"

namespace opwelld {
namespace {

using testing::ElementsAre;

struct TestStep {
  const char* op;
  std::vector<std::vector<double>> args;
  AttrMap attrs;
};

const TestStep kCrop = {"crop", {{1, 2, 5, 6}}};
const TestStep kResize = {"resize", {}, {{"size", std::vector<int64_t>{20, 30}}}};
const TestStep kFlip = {"flip", {{1}, {0}}};
const TestStep kHsv = {"adjust_hsv_in_yiq", {{0.3}, {1}, {1}}};
const TestStep kNormalize = {"normalize", {{1, 2, 3}, {2}}};
const TestStep kRotate = {"rotate", {{0.3}}};

// The number of steps in each launch, for an RGB image of 40 x 50.
std::vector<int> StepsInEachLaunch(DType dtype, const std::vector<TestStep>& chain) {
  static const OpList ops = BuiltinOps();
  const TensorSpec parameter;
  TensorSpec input = MakeSpec(dtype, {40, 50, 3});
  std::vector<int> counts;
  Plan last;
  for (const TestStep& step : chain) {
    const OpDef& op = *FindOp(ops, step.op).value();
    const Attrs attrs = Attrs::Check(op.schema.attrs, step.attrs).value();
    std::vector<ArgValue> args;
    args.reserve(step.args.size());
    for (const std::vector<double>& numbers : step.args) args.push_back({&parameter, numbers});
    const Plan plan = op.plan({input, attrs, args}).value();
    input = plan.outputs[0];
    const std::optional<Plan> fused =
        !counts.empty() && op.fuse != nullptr ? op.fuse(last, plan) : std::nullopt;
    if (!fused) counts.push_back(0);
    ++counts.back();
    last = fused.value_or(plan);
    EXPECT_EQ(last.outputs[0], input);
  }
  return counts;
}

TEST(Fusion, JoinsTheResamplingStepsInTheirOrder) {
  EXPECT_THAT(
      StepsInEachLaunch(DType::kUint8, {kCrop, kResize, kFlip, kCrop, kHsv, kNormalize, kFlip}),
      ElementsAre(7));
  EXPECT_THAT(StepsInEachLaunch(DType::kUint8, {kHsv, kCrop, kNormalize}), ElementsAre(3));
}

TEST(Fusion, StartsAnotherLaunchForAStepOutOfOrder) {
  EXPECT_THAT(StepsInEachLaunch(DType::kUint8, {kFlip, kResize, kResize}), ElementsAre(1, 1, 1));
  EXPECT_THAT(StepsInEachLaunch(DType::kUint8, {kNormalize, kHsv, kHsv}), ElementsAre(1, 1, 1));
}

TEST(Fusion, GivesAWarpEpiloguesButNoCropOrResize) {
  EXPECT_THAT(StepsInEachLaunch(DType::kUint8, {kRotate, kFlip, kHsv, kNormalize, kCrop}),
              ElementsAre(4, 1));
  EXPECT_THAT(StepsInEachLaunch(DType::kFloat32, {kRotate, kResize}), ElementsAre(1, 1));
  const TestStep top_rows = {"crop", {{0, 0, 39, 50}}}, whole = {"crop", {{0, 0, 40, 50}}};
  EXPECT_THAT(StepsInEachLaunch(DType::kUint8, {kRotate, whole, top_rows}), ElementsAre(2, 1));
}

TEST(Fusion, JoinsColourStepsAndTheirEpilogueIntoOneProgram) {
  const TestStep jitter = {"color_jitter", {{1.2}, {0.8}, {1.1}, {0.1}, {3, 1, 0, 2}}};
  const TestStep to_float = {"to_dtype", {}, {{"dtype", "float32"}, {"scale", true}}};
  const std::vector<TestStep> chain = {jitter,     {"grayscale"}, kFlip,      {"grayscale_to_rgb"},
                                       {"invert"}, to_float,      kNormalize, {"channels_first"}};
  EXPECT_THAT(StepsInEachLaunch(DType::kUint8, chain), ElementsAre(8));
  EXPECT_THAT(StepsInEachLaunch(DType::kFloat32, {jitter, kNormalize, {"invert"}}),
              ElementsAre(2, 1));
}

TEST(Fusion, StartsAnotherColourProgramForASecondMeasurementOrAfterATable) {
  const TestStep gamma = {"adjust_gamma", {{2}, {1}}}, hue = {"adjust_hue", {{0.1}}};
  EXPECT_THAT(StepsInEachLaunch(DType::kUint8, {{"autocontrast"}, hue, {"equalize_histogram"}}),
              ElementsAre(2, 1));
  EXPECT_THAT(StepsInEachLaunch(DType::kUint8, {hue, gamma, {"invert"}, hue}), ElementsAre(3, 1));
  EXPECT_THAT(StepsInEachLaunch(DType::kFloat32, {hue, gamma, hue}), ElementsAre(3));
  EXPECT_THAT(StepsInEachLaunch(DType::kUint8, std::vector(9, hue)), ElementsAre(8, 1));
}

TEST(Fusion, GivesFiltersEpilogues) {
  const TestStep blur = {"gaussian_blur", {{2}}, {{"kernel_size", std::vector<int64_t>{23, 23}}}};
  const TestStep gaussian = {"gaussian_filter2d", {{1}}}, planes = {"channels_first"};
  for (const TestStep& filter :
       {blur, gaussian, {"mean_filter2d"}, {"dilate"}, {"erode"}, {"median_filter2d"}}) {
    for (const DType dtype : {DType::kUint8, DType::kFloat32}) {
      EXPECT_THAT(StepsInEachLaunch(dtype, {filter, kFlip, kHsv, kNormalize, planes}),
                  ElementsAre(5));
    }
    EXPECT_THAT(StepsInEachLaunch(DType::kUint8, {filter, kNormalize, kCrop}), ElementsAre(2, 1));
  }
  EXPECT_THAT(StepsInEachLaunch(DType::kFloat16, {blur, kNormalize}), ElementsAre(2));
  EXPECT_THAT(StepsInEachLaunch(DType::kUint16, {gaussian, kNormalize}), ElementsAre(1, 1));
}

TEST(Fusion, LeavesAloneTheKernelsThatHaveNoEpilogue) {
  EXPECT_THAT(StepsInEachLaunch(DType::kInt32, {kRotate, kFlip, kHsv}), ElementsAre(1, 1, 1));
  EXPECT_THAT(StepsInEachLaunch(DType::kFloat32, {{"rotate_gradient", {{0.3}}}, kFlip, kNormalize}),
              ElementsAre(1, 2));
}

}  // namespace
}  // namespace opwelld
