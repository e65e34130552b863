#include "opwell/steps.h"

#include <algorithm>
#include <numbers>
#include <random>
#include <set>
#include <vector>

#include <absl/strings/escaping.h>

#include "opwell/client.h"
#include "opwell/pipeline_steps.h"
#include "opwell/signal_steps.h"
#include "tests/client/cpp/daemon_process.h"

namespace opwell {
namespace {

using testing::ElementsAre;
using Values = std::vector<double>;

auto Near(const Values& values) { return testing::Pointwise(testing::DoubleNear(1e-4), values); }

Tensor Doubles(const Shape& shape, const Values& values) {
  Tensor tensor = Tensor::Create(DType::kFloat64, shape).value();
  std::ranges::copy(values, tensor.As<double>().begin());
  return tensor;
}

class StepsTest : public testing::Test {
 protected:
  Values Apply(const Tensor& input, const Step& step) {
    const Tensor result = client_.Apply(input, {step}).value();
    return {result.As<double>().begin(), result.As<double>().end()};
  }

  DaemonProcess daemon_;
  Client client_ = daemon_.Connect(true);
  const Tensor square_ = Doubles({1, 2, 2, 1}, {1, 2, 3, 4});
  const Tensor point_ = Doubles({1, 1, 2}, {0, 0.5});
  const Tensor corners_ = Doubles({1, 3, 2}, {0, 0, 0, 1, 1, 0});
};

TEST_F(StepsTest, RandomResizedCropAndLetterbox) {
  const Tensor images = Tensor::Create(DType::kUint8, {20, 10, 20, 1}).value();
  for (int64_t i = 0; i < images.bytes(); ++i) images.As<uint8_t>()[i] = i % 200;
  std::mt19937_64 random(1);
  // Each box is 5 x 10, and its top left pixel tells its place.
  const auto crop = steps::RandomResizedCrop(
      20, random, {1, 1},
      {.method = ResizeMethod::kNearest, .convention = ResizeConvention::kTorchvision},
      {.scale = {0.25, 0.25}, .ratio = {2, 2}});
  const Tensor corners = client_.Apply(images, crop).value();
  const std::set<int> places(corners.As<uint8_t>().begin(), corners.As<uint8_t>().end());
  EXPECT_GT(places.size(), 10);
  for (const int place : places) EXPECT_TRUE(place / 20 <= 5 && place % 20 <= 10) << place;

  const auto letterbox = steps::Letterbox({3, 2}, {7}, ResizeMethod::kNearest);
  const Tensor boxed = client_.Apply(images.Slice(0, 1), letterbox).value();
  EXPECT_THAT(std::vector<int>(boxed.As<uint8_t>().begin(), boxed.As<uint8_t>().end()),
              ElementsAre(7, 7, 0, 10, 7, 7));
}

TEST_F(StepsTest, WarpsAndFilters) {
  const std::vector<uint8_t> pixels = {1, 2, 3, 4};
  const Tensor image = *Tensor::Wrap(DType::kUint8, {1, 2, 2, 1}, pixels.data());
  const auto apply = [&](const Step& step) {
    const Tensor result = client_.Apply(image, {step}).value();
    return std::vector<int>(result.As<uint8_t>().begin(), result.As<uint8_t>().end());
  };
  EXPECT_THAT(apply(steps::Rotate({std::numbers::pi_v<float> / 2})), ElementsAre(2, 4, 1, 3));
  EXPECT_THAT(
      apply(steps::Translate({{0.5, 0}}, {Interpolation::kBilinear, FillMode::kConstant, 9})),
      ElementsAre(5, 1, 6, 3));
  EXPECT_THAT(apply(steps::Transform({{1, 0, 0, 0, 1, 0, 0, 0}}, {.fill_mode = FillMode::kPeriodic},
                                     ImageSize{1, 5})),
              ElementsAre(1, 2, 1, 2, 1));
  EXPECT_THAT(apply(steps::TranslateXy({{0, 1}}, {7})), ElementsAre(7, 7, 1, 2));
  EXPECT_THAT(apply(steps::ShearX({1}, {7})), ElementsAre(1, 2, 4, 7));
  EXPECT_THAT(apply(steps::ShearY({1}, {7})), ElementsAre(1, 4, 3, 7));
  const FilterWindow window{{1, 3}, Padding::kConstant, 9};
  EXPECT_THAT(apply(steps::MeanFilter(window)), ElementsAre(4, 4, 5, 5));
  EXPECT_THAT(apply(steps::GaussianFilter({{0, 1}}, window)), ElementsAre(3, 3, 4, 5));
  EXPECT_THAT(apply(steps::MedianFilter(window)), ElementsAre(2, 2, 4, 4));
}

TEST_F(StepsTest, Pipeline) {
  // A grey PNG of one row: 10, 20, 30, 40.
  std::string file;
  ASSERT_TRUE(
      absl::Base64Unescape("iVBORw0KGgoAAAANSUhEUgAAAAQAAAABCAAAAADcV1ARAAAA"
                           "DUlEQVR4nGPgEpHTAAAAzQBlapmEQgAAAABJRU5ErkJggg==",
                           &file));
  const std::vector<Step> chain = {
      steps::DecodeImage({.channels = 3}), steps::Crop({{0, 0.5, 1, 0.5}}, BoxUnits::kFractions),
      steps::Resize({1, 4}), steps::Flip({true, false}),
      steps::Normalize({.mean = {0, 10, 20}, .deviation = {2}, .channels_first = true})};
  // The second call offers space by what the first needed.
  for (int call = 0; call < 2; ++call) {
    const Response response = client_.Run({EncodedFiles({file, file}), chain}).value();
    const Tensor batch = Tensor::Concatenate(response.outputs[0]).value();
    EXPECT_EQ(batch.shape(), (Shape{2, 3, 1, 4}));
    const std::vector values(batch.As<float>().begin() + 8, batch.As<float>().begin() + 16);
    EXPECT_THAT(values, Near({10, 8.75, 6.25, 5, 15, 16.25, 18.75, 20}));
  }
}

TEST_F(StepsTest, Spectra) {
  const Tensor ramp = Doubles({1, 4}, {1, 2, 3, 4});
  EXPECT_THAT(Apply(ramp, steps::Rfft()), Near({10, 0, -2, 2, -2, 0}));
  const Tensor back =
      client_.Apply(ramp, {steps::Rfft(1, {5}), steps::Fft(), steps::Ifft(), steps::Irfft(1, {5})})
          .value();
  EXPECT_THAT(std::vector(back.As<double>().begin(), back.As<double>().end()),
              Near({1, 2, 3, 4, 0}));
  EXPECT_THAT(Apply(ramp, steps::Dct({.type = 1, .length = 2})), Near({3, -1}));
  EXPECT_THAT(Apply(ramp, steps::Idct({.length = 1})), Near({1}));
  EXPECT_NEAR(Apply(ramp, steps::MfccsFromLogMelSpectrograms())[0], 7.0711, 1e-4);
  EXPECT_THAT(Apply(Doubles({1, 1}, {1}), steps::SpectralGradient(steps::Dct({.length = 1}), {2})),
              Near({2, 0}));

  const Framing pairs{2, 2, std::nullopt, Window::kRectangular, {1, 2}};
  const Tensor spectra = client_.Apply(ramp, {steps::Stft(pairs)}).value();
  EXPECT_EQ(spectra.shape(), (Shape{1, 2, 2}));
  EXPECT_THAT(Apply(spectra, steps::InverseStft(pairs)), Near({1, 8, 3, 16}));
  // The one band peaks at the middle bin, whose magnitude is sqrt(8).
  const Step features =
      steps::LogMelSpectrogram({4, 4, 4, Window::kRectangular}, {4e-3, 1, 0, 2e-3});
  EXPECT_THAT(Apply(ramp, features), Near({1.0397}));
  EXPECT_THAT(Apply(ramp, steps::GradientAtInput(features, {Doubles({1, 1, 1}, {1})})),
              Near({-0.25, -0.25, 0.25, 0.25}));
}

TEST_F(StepsTest, Colour) {
  std::vector<float> pixels(27);
  pixels[12] = 13;
  const Tensor image = *Tensor::Wrap(DType::kFloat32, {1, 3, 3, 3}, pixels.data());
  const auto middle = [&](const Step& step) {
    const Tensor result = client_.Apply(image, {step}).value();
    return std::vector(result.As<float>().begin() + 12, result.As<float>().begin() + 15);
  };
  EXPECT_THAT(middle(steps::AdjustHsvInYiq({{.scale_saturation = 0}})),
              Near({3.887, 3.887, 3.887}));
  EXPECT_THAT(middle(steps::InputGradient(steps::AdjustHsvInYiq({{.scale_saturation = 0}}))),
              Near({3.887, 7.631, 1.482}));
  EXPECT_THAT(middle(steps::Blend({*Tensor::Create(DType::kFloat32, {1, 3, 3, 3})}, {0.5}, false)),
              Near({6.5, 0, 0}));
  EXPECT_THAT(middle(steps::Sharpness({0})), Near({5, 0, 0}));
  EXPECT_THAT(middle(steps::Equalize(3)), Near({2, 0, 0}));
  EXPECT_THAT(middle(steps::Cutout({2, 2}, {{2, 1}}, {1, 2, 3})), Near({1, 2, 3}));
}

TEST_F(StepsTest, SamplingAndPatches) {
  EXPECT_THAT(Apply(square_, steps::DenseImageWarp({Doubles({1, 1, 1, 2}, {0, 0.5})})),
              ElementsAre(1, 1.5, 3, 3.5));
  EXPECT_THAT(Apply(square_, steps::InterpolateBilinear({point_})), ElementsAre(1.5));
  EXPECT_THAT(Apply(square_, steps::InterpolateBilinear({point_}, Indexing::kColumnRow)),
              ElementsAre(2));
  EXPECT_THAT(Apply(square_, steps::Resampler({point_})), ElementsAre(2));
  EXPECT_THAT(Apply(square_, steps::ExtractPatches({{1, 2}, {2, 1}, {1, 1}, true})),
              ElementsAre(1, 2, 2, 0));
}

TEST_F(StepsTest, Splines) {
  const Step spline = steps::InterpolateSpline({corners_}, {Doubles({1, 3, 1}, {1, 2, 3})}, {3});
  EXPECT_THAT(Apply(point_, spline), Near({1.5}));
  EXPECT_THAT(Apply(point_, steps::GradientAtInput(spline, {Doubles({1, 1, 1}, {1})})),
              Near({2, 1}));
  const Step warp = steps::SparseImageWarp({{Doubles({1, 3, 2}, {1, 0, 1, 1, 2, 0})}, {corners_}});
  EXPECT_THAT(Apply(square_, warp), Near({3, 4, 3, 4}));
  EXPECT_THAT(
      Apply(Doubles({1, 2, 2, 2}, {1, 2, 3, 4, 5, 6, 0, 0}), steps::ControlPointGradient(warp)),
      Near({-1, -2, -3, -4, -5, -6}));
}

TEST_F(StepsTest, InputGradients) {
  const auto of = [&](const Step& forward, std::optional<ImageSize> size = std::nullopt) {
    return Apply(square_, steps::InputGradient(forward, size));
  };
  EXPECT_THAT(of(steps::MeanFilter({{1, 2}, Padding::kConstant, 9})),
              ElementsAre(0.5, 1.5, 1.5, 3.5));
  EXPECT_THAT(of(steps::GaussianFilter({{0, 0}})), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(of(steps::ShearX({1}, {7})), ElementsAre(1, 2, 0, 3));
  EXPECT_THAT(of(steps::Transform({FlatTransform{}}, {}, ImageSize{2, 2}), {{1, 1}}),
              ElementsAre(10));
  EXPECT_THAT(of(steps::Blend({square_}, {0.5}, false)), ElementsAre(0.5, 1, 1.5, 2));
  EXPECT_THAT(of(steps::Cutout({2, 2}, {{0, 0}}, {7})), ElementsAre(0, 2, 3, 4));
  EXPECT_THAT(of(steps::ExtractPatches({{1, 1}}), {{2, 2}}), ElementsAre(1, 2, 3, 4));
}

TEST_F(StepsTest, GradientsAtTheInput) {
  const auto of = [&](const Step& forward, const Shape& shape, const Values& gradient) {
    return Apply(square_, steps::GradientAtInput(forward, {Doubles(shape, gradient)}));
  };
  const Sampling bilinear{Interpolation::kBilinear};
  const Values first = {1, 0, 0, 0};
  EXPECT_THAT(of(steps::Transform({{1, 0, 0, 0, 1, 0, 0, 0}}, bilinear, ImageSize{1, 1}),
                 {1, 1, 1, 1}, {1}),
              ElementsAre(0, 0, 1, 0, 0, 2, 0, 0));
  EXPECT_THAT(of(steps::Rotate({0}, bilinear), square_.shape(), first), ElementsAre(-0.5));
  EXPECT_THAT(of(steps::Translate({{0, 0}}, bilinear), square_.shape(), first),
              ElementsAre(-1, -2));
  EXPECT_THAT(of(steps::DenseImageWarp({Doubles({1, 1, 1, 2}, {0, 0})}), square_.shape(), first),
              ElementsAre(-2, -1, 0, 0, 0, 0, 0, 0));
  EXPECT_THAT(of(steps::InterpolateBilinear({point_}), {1, 1, 1}, {1}), ElementsAre(2, 1));
  EXPECT_THAT(of(steps::Resampler({point_}), {1, 1, 1}, {1}), ElementsAre(1, 2));
  EXPECT_THAT(of(steps::MedianFilter({{1, 3}}), square_.shape(), first), ElementsAre(0, 1, 0, 0));
}

}  // namespace
}  // namespace opwell
