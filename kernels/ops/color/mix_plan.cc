#include <array>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/schemas.h"
#include "kernels/ops/color/arguments.h"
#include "kernels/ops/color/color.h"
#include "kernels/ops/color/mix.h"

namespace opwelld::color {
namespace {

constexpr KernelDef kKernel{kMixKernelName, RunMixOnCpu};

// An image's sizes, in the layout that the step's channels_first gives.
struct Image {
  bool channels_first;
  int height, width, channels;

  Image(const TensorSpec& spec, bool is_channels_first)
      : channels_first(is_channels_first),
        height(static_cast<int>(spec.dims[channels_first ? 1 : 0])),
        width(static_cast<int>(spec.dims[channels_first ? 2 : 1])),
        channels(static_cast<int>(spec.dims[channels_first ? 0 : 2])) {}

  explicit Image(const PlanRequest& request)
      : Image(request.input, request.attrs.Bool("channels_first")) {}

  Region RegionOf(const PixelBox& box) const {
    const int step = channels_first ? 1 : channels;
    return {channels_first ? channels : 1,
            height,
            width * step,
            box.top,
            box.height,
            box.left * step,
            box.width * step};
  }
};

Plan PlanOf(MixOp op, const TensorSpec& input, const MixParams& params) {
  Plan plan;
  plan.kernel = &kKernel;
  plan.variant = BitCast<uint32_t>(MixVariant{op, static_cast<uint16_t>(StoredAs(input.dtype))});
  plan.params.Append(params);
  plan.outputs.push_back(input);
  return plan;
}

absl::StatusOr<PixelBox> CheckedBox(std::span<const double> box, const Image& image) {
  const double top = box[0], left = box[1], height = box[2], width = box[3];
  if (height >= 0 && width >= 0 && (height == 0 || width == 0)) return PixelBox();
  if (top >= 0 && left >= 0 && height > 0 && width > 0 && top + height <= image.height &&
      left + width <= image.width) {
    return PixelBox{static_cast<int>(top), static_cast<int>(left), static_cast<int>(height),
                    static_cast<int>(width)};
  }
  return Invalid("box is [", Listed(box, std::identity()),
                 "]; it must be empty, or lie inside the image of [", image.height, ", ",
                 image.width, "]");
}

// Every number is a different seed, so a client may draw whole numbers or fractions.
absl::StatusOr<uint64_t> SeedOf(const ArgValue& seed) {
  OPWELL_RETURN_IF_ERROR(CheckFinite("seed", seed.numbers[0]));
  return BitCast<uint64_t>(seed.numbers[0] + 0.0);
}

// torchvision's sampler: the first of ten boxes that is smaller than the image, or else none.
PixelBox SampleBox(uint64_t seed, std::span<const double> scale, std::span<const double> ratio,
                   const Image& image) {
  constexpr uint32_t kTries = 10;
  const double pixels = static_cast<double>(image.height) * image.width;
  for (uint32_t attempt = 0; attempt < kTries; ++attempt) {
    const Four<uint32_t> words = RandomWords(seed, RandomStream::kBoxes, attempt);
    const auto uniform = [&](int i) { return words.values[i] * 0x1p-32; };
    const double area = pixels * std::lerp(scale[0], scale[1], uniform(0));
    const double aspect = std::exp(std::lerp(std::log(ratio[0]), std::log(ratio[1]), uniform(1)));
    const double height = std::rint(std::sqrt(area * aspect));
    const double width = std::rint(std::sqrt(area / aspect));
    if (!(height < image.height && width < image.width)) continue;
    return {static_cast<int>(uniform(2) * (image.height - height + 1)),
            static_cast<int>(uniform(3) * (image.width - width + 1)), static_cast<int>(height),
            static_cast<int>(width)};
  }
  return {};
}

absl::StatusOr<Plan> PlanFill(const PlanRequest& request, const Image& image, const PixelBox& box,
                              std::span<const double> fill, uint64_t seed) {
  const DType dtype = request.input.dtype;
  if (request.attrs.Bool("noise")) {
    if (!MixTypes::Has(dtype)) {
      return Invalid("the input's dtype is ", dtype, "; for noise it must be one of ",
                     Listed(DTypesOf<MixTypes>(), std::identity()));
    }
    return PlanOf(MixOp::kEraseWithNoise, request.input,
                  {.box = image.RegionOf(box), .seed = seed});
  }
  OPWELL_RETURN_IF_ERROR(
      CheckColour("value", fill, MakeSpec(dtype, {image.height, image.width, image.channels})));
  return PlanFilledBox(request.input, image.channels_first, box, fill);
}

absl::StatusOr<Plan> PlanErase(const PlanRequest& request) {
  const Image image(request);
  OPWELL_ASSIGN_OR_RETURN(const PixelBox box, CheckedBox(request.args[0].numbers, image));
  OPWELL_ASSIGN_OR_RETURN(const uint64_t seed, SeedOf(request.args[2]));
  return PlanFill(request, image, box, request.args[1].numbers, seed);
}

absl::StatusOr<Plan> PlanEraseRandomBox(const PlanRequest& request) {
  const Image image(request);
  OPWELL_ASSIGN_OR_RETURN(const uint64_t seed, SeedOf(request.args[0]));
  const std::span<const double> scale = request.args[1].numbers, ratio = request.args[2].numbers;
  if (!(scale[0] >= 0 && scale[0] <= scale[1] && scale[1] <= 1)) {
    return Invalid("scale is [", Listed(scale, std::identity()),
                   "]; it must be a low and a high bound, from 0 to 1");
  }
  if (!(ratio[0] > 0 && ratio[0] <= ratio[1] && ratio[1] <= kLargestFloat)) {
    return Invalid("ratio is [", Listed(ratio, std::identity()),
                   "]; it must be a low and a high bound, both positive and finite");
  }
  return PlanFill(request, image, SampleBox(seed, scale, ratio, image), request.args[3].numbers,
                  seed);
}

absl::StatusOr<Plan> PlanNoise(const PlanRequest& request) {
  const double mean = request.args[1].numbers[0], sigma = request.args[2].numbers[0];
  constexpr double kLargest = 1e30;
  OPWELL_ASSIGN_OR_RETURN(const uint64_t seed, SeedOf(request.args[0]));
  OPWELL_RETURN_IF_ERROR(CheckRange("mean", mean, -kLargest, kLargest));
  OPWELL_RETURN_IF_ERROR(CheckRange("sigma", sigma, 0, kLargest));
  const double white = request.input.dtype == DType::kUint8 ? UINT8_MAX : 1;
  return PlanOf(MixOp::kAddNoise, request.input,
                {.first = static_cast<float>(mean * white),
                 .second = static_cast<float>(sigma * white),
                 .seed = seed,
                 .clips = request.attrs.Bool("clip")});
}

absl::StatusOr<Plan> PlanMixUp(const PlanRequest& request) {
  OPWELL_RETURN_IF_ERROR(CheckSpec("partner", *request.args[0].spec, request.input));
  const double weight = request.args[1].numbers[0];
  OPWELL_RETURN_IF_ERROR(CheckRange("weight", weight, 0, 1));
  return PlanOf(MixOp::kMixUp, request.input,
                {.first = static_cast<float>(weight), .second = static_cast<float>(1 - weight)});
}

absl::StatusOr<Plan> PlanCutMix(const PlanRequest& request) {
  OPWELL_RETURN_IF_ERROR(CheckSpec("partner", *request.args[0].spec, request.input));
  const Image image(request);
  OPWELL_ASSIGN_OR_RETURN(const PixelBox box, CheckedBox(request.args[1].numbers, image));
  return PlanOf(MixOp::kCutMix, request.input, {.box = image.RegionOf(box)});
}

OpSchema MixSchema(std::string name, std::vector<DType> dtypes, std::string doc,
                   std::vector<ArgSchema> args, std::vector<AttrSchema> attrs = {}) {
  return {.name = std::move(name),
          .doc = std::move(doc),
          .input_axes = {"height", "width", "channels"},
          .dtypes = std::move(dtypes),
          .attrs = std::move(attrs),
          .args = std::move(args),
          .outputs = {{"images", "The changed images, with the input's shape and dtype."}}};
}

}  // namespace

Plan PlanFilledBox(const TensorSpec& image, bool channels_first, const PixelBox& box,
                   std::span<const double> fill) {
  Plan plan = PlanOf(MixOp::kErase, image,
                     {.box = Image(image, channels_first).RegionOf(box),
                      .fill_count = static_cast<int>(fill.size())});
  RealTypes::Visit(StoredAs(image.dtype), [&]<class T>(T) {
    for (const double value : fill)
      plan.params.Append(Narrow<T>(image.dtype == DType::kBool && value != 0 ? 1 : value));
  });
  return plan;
}

void AddMixOps(OpList& ops) {
  const AttrSchema channels_first{
      "channels_first", "If true, the layout of the input and output is [channels, height, width].",
      AttrType::kBool, false};
  const AttrSchema noise{"noise",
                         "If true, the box is filled with standard normal noise instead of value. "
                         "That suits normalized images.",
                         AttrType::kBool, false};
  const ArgSchema box{.name = "box",
                      .doc =
                          "The box, as [top, left, height, width] in pixels. It must be empty "
                          "or lie inside the image.",
                      .shape = {4},
                      .integer = true};
  const ArgSchema value{.name = "value",
                        .doc =
                            "The fill colour, as one value or one for each channel. It is "
                            "clamped to the range of the image's dtype.",
                        .shape = {-1},
                        .default_value = {0}};
  const ArgSchema seed{"seed",
                       "Any finite number. A seed gives the same result on every device, so each "
                       "image usually has its own."};
  const ArgSchema partner{"partner",
                          "The image to mix in. It must have the input's dtype and shape.",
                          ArgKind::kData,
                          {-1, -1, -1}};

  ops.push_back(
      {MixSchema(
           "erase", DTypesOf<RealTypes>(),
           "Fills a box of each image with a colour, or with noise.",
           {box, value, {.name = "seed", .doc = "The seed of the noise.", .default_value = {0}}},
           {noise, channels_first}),
       PlanErase});
  ops.push_back(
      {MixSchema("erase_random_box", DTypesOf<RealTypes>(),
                 "Erases a box that is sampled from a seed, as torchvision's RandomErasing "
                 "samples it. If none of ten boxes is smaller than the image, it is unchanged.",
                 {seed,
                  {.name = "scale",
                   .doc = "The bounds of the box's area, as fractions of the image's.",
                   .shape = {2},
                   .default_value = {0.02, 0.33}},
                  {.name = "ratio",
                   .doc = "The bounds of the box's height divided by its width.",
                   .shape = {2},
                   .default_value = {0.3, 3.3}},
                  value},
                 {noise, channels_first}),
       PlanEraseRandomBox});
  ops.push_back(
      {MixSchema(
           "gaussian_noise", DTypesOf<MixTypes>(),
           "Adds normally distributed noise to each element, as torchvision does. The mean and "
           "sigma are on a scale where white is 1, also for uint8.",
           {seed,
            {.name = "mean", .doc = "The mean of the noise.", .default_value = {0}},
            {.name = "sigma",
             .doc = "The standard deviation of the noise.",
             .default_value = {0.1}}},
           {{"clip",
             "If true, results are clamped between black and white. Otherwise uint8 wraps around.",
             AttrType::kBool, true}}),
       PlanNoise});
  ops.push_back({MixSchema("mixup", DTypesOf<MixTypes>(),
                           "Computes weight * image + (1 - weight) * partner, in any layout. uint8 "
                           "results are rounded to nearest.",
                           {partner, {"weight", "The weight of the input image, from 0 to 1."}}),
                 PlanMixUp});
  ops.push_back({MixSchema("cutmix", DTypesOf<RealTypes>(),
                           "Replaces a box of each image with the same box of its partner.",
                           {partner, box}, {channels_first}),
                 PlanCutMix});
}

}  // namespace opwelld::color
