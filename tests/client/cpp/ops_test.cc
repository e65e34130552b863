#include "opwell/ops.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "opwell/client.h"
#include "opwell/pipeline_steps.h"
#include "opwell/signal_steps.h"
#include "opwell/steps.h"
#include "tests/client/cpp/daemon_process.h"

namespace opwell {
namespace {

using testing::ElementsAre;

template <class T>
std::vector<double> ValuesAs(const Tensor& tensor) {
  return {tensor.As<T>().begin(), tensor.As<T>().end()};
}

std::vector<double> ValuesOf(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat64) return ValuesAs<double>(tensor);
  return tensor.dtype() == DType::kInt32 ? ValuesAs<int32_t>(tensor) : ValuesAs<float>(tensor);
}

// Builds a step that has only the required values, each with a placeholder of the right type.
Step MinimalStep(const OpSchema& op, const Tensor& data) {
  Step step{op.name};
  for (const AttrSchema& attr : op.attrs) {
    if (attr.default_value) continue;
    const int64_t integer =
        std::clamp<int64_t>(op.name == "gaussian_blur" ? 3 : 2, attr.min, attr.max);
    const std::vector<AttrValue> by_type = {false, integer, 16000.0,
                                            attr.choices.empty() ? "" : attr.choices.front(),
                                            Shape(std::max(attr.length, 1), integer)};
    step.attrs[attr.name] = by_type[static_cast<size_t>(attr.type)];
  }
  for (const ArgSchema& arg : op.args) {
    if (!arg.default_value.empty()) continue;
    Shape shape = {1};
    for (const int64_t size : arg.shape)
      shape.push_back(size < 0 ? (op.name == "pad" ? 4 : 3) : size);
    const Tensor values = Tensor::Create(DType::kFloat64, shape).value();
    std::ranges::fill(values.As<double>(), op.name == "adjust_hue" ? 0.5 : 1);
    if (op.name == "permute_channels")
      std::iota(values.As<double>().begin(), values.As<double>().end(), 0);
    step.args[arg.name] = {arg.kind == ArgKind::kData ? data : values};
  }
  return step;
}

void ExpectDefaults(const OpSchema& op, const Step& step) {
  for (const AttrSchema& attr : op.attrs) {
    if (!attr.default_value) continue;
    const AttrValue value = step.attrs.contains(attr.name) ? step.attrs.at(attr.name) : Shape();
    EXPECT_EQ(value, *attr.default_value) << attr.name;
  }
  for (const ArgSchema& arg : op.args) {
    ASSERT_TRUE(step.args.contains(arg.name)) << arg.name;
    if (arg.default_value.empty()) continue;
    ASSERT_EQ(step.args.at(arg.name).size(), 1) << arg.name;
    EXPECT_THAT(ValuesOf(step.args.at(arg.name).front()),
                testing::Pointwise(testing::FloatEq(), arg.default_value))
        << arg.name;
  }
}

class OpsTest : public testing::Test {
 protected:
  // Calls `check` with the schema of every built-in op, and with the step that its builder makes
  // from the defaults.
  template <class Check>
  void ForEachOp(Check check) {
    const std::vector<Step> built = {
#include "tests/client/cpp/default_steps.inc"
    };
    std::vector<OpSchema> listed = client_.ListOps().value();
    std::erase_if(listed, [](const OpSchema& op) { return op.name == "probe"; });
    EXPECT_EQ(built.size(), listed.size());
    for (const OpSchema& op : listed) {
      SCOPED_TRACE(op.name);
      const auto step = std::ranges::find(built, op.name, &Step::op);
      ASSERT_NE(step, built.end()) << "the op has no builder; run scripts/generate.py";
      check(op, *step);
    }
  }

  std::vector<double> Apply(const Step& step) {
    return ValuesOf(client_.Apply(rows_, {step}).value());
  }

  DaemonProcess daemon_;
  Client client_ = daemon_.Connect();
  const std::vector<float> pixels_ = {1, 2, 3, 4};
  // Two images, each one row of two pixels.
  const Tensor rows_ = *Tensor::Wrap(DType::kFloat32, {2, 1, 2, 1}, pixels_.data());
};

TEST_F(OpsTest, EveryBuilderHasTheSchemasDefaults) { ForEachOp(ExpectDefaults); }

// The batch is empty, so the daemon validates and plans the step without needing real data.
TEST_F(OpsTest, TheDaemonAcceptsEveryBuildersDefaults) {
  ForEachOp([&](const OpSchema& op, Step step) {
    Shape shape = op.input_axes.size() == 3 ? Shape{1, 4, 4, 3} : Shape{1, 4, 4};
    if (op.input_axes.size() == 1) shape = {1, 4};
    // A bool image cannot be interpolated.
    const DType dtype = op.dtypes[op.dtypes.front() == DType::kBool ? 1 : 0];
    const Tensor item = Tensor::Create(dtype, shape).value();
    const Step minimal = MinimalStep(op, item);
    for (const auto& [name, value] : minimal.attrs) step.attrs[name] = value;
    for (const auto& [name, value] : minimal.args) step.args[name] = value;

    const absl::Status status = client_.Apply(item.Slice(0, 0), {step}).status();
    EXPECT_EQ(status, client_.Apply(item.Slice(0, 0), {minimal}).status());
    // A placeholder may have the wrong shape for a tensor argument or for a gradient's input.
    const bool needs_matching_shapes =
        op.name.ends_with("_gradient") ||
        std::ranges::count(op.args, ArgKind::kData, &ArgSchema::kind) > 0;
    EXPECT_TRUE(status.ok() || needs_matching_shapes || !op.unavailable.empty()) << status;
  });
}

TEST_F(OpsTest, TheStructsHaveTheSchemasDefaults) {
  const std::vector<OpSchema> listed = client_.ListOps().value();
  for (const Step& step :
       {steps::Transform({}), steps::InterpolateSpline({}, {}), steps::SparseImageWarp({}),
        steps::ExtractPatches({}), steps::MeanFilter(), steps::AdjustHsvInYiq({HsvChange()}),
        steps::DecodeImage(), steps::Crop({}), steps::Resize({}), steps::Flip(),
        steps::Normalize({}), steps::Dct(), steps::LogMelSpectrogram({}, {})}) {
    SCOPED_TRACE(step.op);
    const auto op = std::ranges::find(listed, step.op, &OpSchema::name);
    ASSERT_NE(op, listed.end());
    ExpectDefaults(*op, step);
  }
}

TEST_F(OpsTest, OptionsReachTheDaemon) {
  EXPECT_THAT(Apply(steps::MeanFilter2d(
                  {.filter_shape = {1, 2}, .padding = Padding::kConstant, .constant_values = 8})),
              ElementsAre(1.5, 5, 3.5, 6));
  EXPECT_THAT(Apply(ops::Transform({{1, 0, 1, 0, 1, 0, 0, 0}}, {.output_shape = {{1, 1}}})),
              ElementsAre(2, 4));
  EXPECT_THAT(Apply(ops::TranslateGradient({{1, 0}, {-1, 0}})), ElementsAre(2, 0, 0, 3));
}

TEST_F(OpsTest, AnOpWithNoHandWrittenCodeIsAStep) {
  EXPECT_THAT(Apply(steps::Dilate({.filter_shape = {1, 3}})), ElementsAre(2, 2, 4, 4));
  const Step erode = steps::Erode({.filter_shape = {1, 3}, .padding = Padding::kSymmetric});
  EXPECT_THAT(Apply(erode), ElementsAre(1, 1, 3, 3));
  EXPECT_THAT(Apply(steps::GradientAtInput(erode, {rows_})), ElementsAre(3, 0, 7, 0));
}

TEST_F(OpsTest, ANumberListIsSharedOrPerItem) {
  EXPECT_THAT(Apply(ops::Normalize({.mean = {2}})), ElementsAre(-1, 0, 1, 2));
  const Tensor means = *Tensor::Wrap(DType::kFloat32, {2, 1}, pixels_.data());
  EXPECT_THAT(Apply(ops::Normalize({.mean = means})), ElementsAre(0, 1, 1, 2));
}

}  // namespace
}  // namespace opwell
