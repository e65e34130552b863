// Crops and padding. Each op chooses a window. One that lies inside its image is a plan for the
// resampling kernel, which fuses, and any other is a plan for the padding kernel.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/core/matrix3.h"
#include "kernels/cpu/cpu_runner.h"
#include "kernels/ops/pixels/pad.h"
#include "kernels/ops/pixels/planning.h"

namespace opwelld::pixels {
namespace {

// In the order of the attributes' choices.
enum class Units { kPixels, kFractions, kPlaced, kArea };
enum class Rounding { kDown, kEven };

struct Window {
  // The top row and the left column, which are negative in the padding.
  Size start;
  Size size;

  Motion motion() const {
    return matrix3::Shift(static_cast<double>(-start[1]), static_cast<double>(-start[0]));
  }
};

struct Margins {
  Size before, after;
};

void PadOnCpu(ThreadPool& pool, const Launch& launch) {
  CpuRunner runner(pool);
  runner.Run<PadPixels>(
      DescribeItems(launch, [&](const Item& item) { return PadWorkOf(runner, item); }));
}

constexpr KernelDef kPadKernel{kPadKernelName, PadOnCpu};

Plan PlanInside(const TensorSpec& input, const Window& window) {
  ResampleBuilder builder(input);
  const auto axis = [&](int i) {
    const auto length = static_cast<int>(window.size[i]);
    return Axis{static_cast<int>(window.start[i]), length, length};
  };
  builder.geometry.down = axis(0);
  builder.geometry.across = axis(1);
  builder.epilogue.height = builder.geometry.down.size;
  builder.epilogue.width = builder.geometry.across.size;
  Plan plan = builder.ToPlan();
  plan.motion = window.motion();
  return plan;
}

// Appends the fill as elements of the image's dtype.
absl::Status AppendFill(std::span<const double> fill, DType dtype, ParamBlock& params) {
  for (const double value : fill) {
    bool fits = true;
    if (dtype == DType::kBool) params.Append(value != 0);
    RealTypes::Visit(dtype, [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        fits = value >= static_cast<double>(std::numeric_limits<T>::min()) &&
               value <= static_cast<double>(std::numeric_limits<T>::max());
      }
      params.Append(Narrow<T>(value));
    });
    if (!fits)
      return Invalid("fill has ", value, ", which the input's dtype ", dtype, " cannot hold");
  }
  return absl::OkStatus();
}

// For an op whose last argument is the fill.
absl::StatusOr<Plan> PlanWindow(const PlanRequest& request, const Window& window, PadMode mode) {
  const TensorSpec& input = request.input;
  const std::span<const double> fill = request.args.back().numbers;
  OPWELL_RETURN_IF_ERROR(CheckColour("fill", fill, input));
  if (window.size[0] < 1 || window.size[1] < 1 ||
      std::max(window.size[0], window.size[1]) > kItemTensorByteLimit) {
    return Invalid("the padded image would be ", ShapeText(window.size),
                   "; each side must be from 1 to ", kItemTensorByteLimit);
  }
  if (mode != PadMode::kConstant && (input.dims[0] == 0 || input.dims[1] == 0)) {
    return Invalid("the input is ", input, ", which is empty, so padding_mode must be constant");
  }
  const auto axis = [&](int i) {
    return PadAxis{window.start[i], static_cast<int>(window.size[i]),
                   static_cast<int>(input.dims[i])};
  };
  Plan plan{.kernel = &kPadKernel,
            .outputs = {MakeSpec(input.dtype, {window.size[0], window.size[1], input.dims[2]})}};
  plan.params.Append(PadParams{axis(0), axis(1), mode, static_cast<int>(input.dims[2]),
                               SizeOf(input.dtype), static_cast<int>(fill.size())});
  // A bad fill is refused for every window, so that the error does not depend on a draw.
  OPWELL_RETURN_IF_ERROR(AppendFill(fill, input.dtype, plan.params));
  const auto inside = [&](int i) {
    return window.start[i] >= 0 && window.start[i] + window.size[i] <= input.dims[i];
  };
  if (inside(0) && inside(1)) return PlanInside(input, window);
  plan.motion = window.motion();
  return plan;
}

absl::Status CheckShares(std::string_view name, std::span<const double> shares) {
  for (const double share : shares) {
    if (!(share >= 0 && share <= 1))
      return Invalid(name, " has ", share, "; it must be from 0 to 1");
  }
  return absl::OkStatus();
}

// A whole number from 0 to `slack`. A uniform share makes each as likely as another.
int64_t Placed(double share, int64_t slack) {
  return std::min(static_cast<int64_t>(share * static_cast<double>(slack + 1)), slack);
}

absl::StatusOr<Margins> MarginsOf(std::span<const double> padding) {
  if (padding.size() != 1 && padding.size() != 2 && padding.size() != 4) {
    return Invalid("padding has ", padding.size(), " values; it must have 1, 2 or 4");
  }
  for (const double amount : padding) {
    if (std::abs(amount) <= kLongestSide) continue;
    return Invalid("padding has ", amount, "; it must be from ", -kLongestSide, " to ",
                   kLongestSide);
  }
  const auto at = [&](size_t i) { return static_cast<int64_t>(padding[i % padding.size()]); };
  return Margins{{at(1), at(0)}, {at(3), at(2)}};
}

absl::Status TooSmall(const Size& image, const Size& size) {
  return Invalid("size is ", ShapeText(size), "; it must lie inside the image of ",
                 ShapeText(image), " unless pad_if_needed is set");
}

// [top, left, height, width] in whole pixels, which may lie outside the image.
absl::StatusOr<std::array<double, 4>> PixelsOf(std::span<const double> box, Units units,
                                               const std::array<double, 2>& image) {
  std::array<double, 4> pixels = {box[0], box[1], box[2], box[3]};
  if (units == Units::kPixels) return pixels;
  if (units == Units::kArea) {
    if (!(box[2] > 0 && box[3] > 0)) return Invalid("box's area and aspect ratio must be positive");
    const double height = std::sqrt(box[2] * image[0] * image[1] / box[3]);
    pixels[2] = std::min({height, image[0], image[1] / box[3]});
    pixels[3] = pixels[2] * box[3];
  }
  for (int axis = 0; axis < 2; ++axis) {
    double &start = pixels[axis], &size = pixels[2 + axis];
    if (units == Units::kFractions) {
      const double end = std::round((start + size) * image[axis]);
      start = std::round(start * image[axis]);
      if (size > 0 && end == start && start == image[axis]) --start;
      size = size > 0 ? std::max(end - start, 1.0) : size;
      continue;
    }
    if (units == Units::kArea) size = std::max(std::round(size), 1.0);
    // Every position is as likely as another for a uniform share, and 1/2 is the middle.
    const double slack = image[axis] - size;
    start = units == Units::kPlaced && slack < 0
                ? 0
                : (start == 1 ? slack : std::floor(start * (slack + 1) - (start == 0.5 ? 0.5 : 0)));
  }
  return pixels;
}

absl::StatusOr<Plan> PlanCrop(const PlanRequest& request) {
  const std::span<const double> box = request.args[0].numbers;
  const std::array image = {static_cast<double>(request.input.dims[0]),
                            static_cast<double>(request.input.dims[1])};
  OPWELL_ASSIGN_OR_RETURN(const auto pixels,
                          PixelsOf(box, request.attrs.Choice<Units>("units"), image));
  Window window{};
  for (int i = 0; i < 2; ++i) {
    const double start = pixels[i], size = pixels[2 + i];
    if (!(start >= 0 && size >= 1 && start + size <= image[i]) || start != std::trunc(start) ||
        size != std::trunc(size)) {
      return Invalid(
          "box is [", Listed(box, std::identity()),
          "]; it must be whole pixels, cover at least one pixel, and lie inside the image of ",
          ShapeText(ShapeOf(request.input).first(2)));
    }
    window.start[i] = static_cast<int64_t>(start);
    window.size[i] = static_cast<int64_t>(size);
  }
  return PlanInside(request.input, window);
}

absl::StatusOr<Plan> PlanCenterCrop(const PlanRequest& request) {
  const Attrs& attrs = request.attrs;
  const Size image = {request.input.dims[0], request.input.dims[1]};
  Window window{.size = {attrs.Ints("size")[0], attrs.Ints("size")[1]}};
  const bool to_even = attrs.Choice<Rounding>("rounding") == Rounding::kEven;
  for (int i = 0; i < 2; ++i) {
    const int64_t slack = image[i] - window.size[i];
    if (slack < 0 && !attrs.Bool("pad_if_needed")) return TooSmall(image, window.size);
    window.start[i] = slack / 2 + (to_even && slack % 4 == 3 ? 1 : 0);
  }
  return PlanWindow(request, window, PadMode::kConstant);
}

absl::StatusOr<Plan> PlanRandomCrop(const PlanRequest& request) {
  const Attrs& attrs = request.attrs;
  const std::span<const double> place = request.args[0].numbers;
  OPWELL_RETURN_IF_ERROR(CheckShares("place", place));
  OPWELL_ASSIGN_OR_RETURN(const Margins margins, MarginsOf(request.args[1].numbers));
  Size padded{};
  for (int i = 0; i < 2; ++i)
    padded[i] = margins.before[i] + request.input.dims[i] + margins.after[i];
  Window window{.size = {attrs.Ints("size")[0], attrs.Ints("size")[1]}};
  for (int i = 0; i < 2; ++i) {
    const int64_t slack = padded[i] - window.size[i];
    if (slack < 0 && !attrs.Bool("pad_if_needed")) return TooSmall(padded, window.size);
    // Padding both sides by the shortfall leaves that much slack.
    window.start[i] =
        Placed(place[i], std::abs(slack)) + std::min<int64_t>(slack, 0) - margins.before[i];
  }
  return PlanWindow(request, window, attrs.Choice<PadMode>("padding_mode"));
}

// The caller's uniform numbers, and then more from a generator that they seed.
class Draws {
 public:
  explicit Draws(std::span<const double> given) : given_(given) {}

  double Next() {
    // This is SplitMix64, which needs no set-up.
    const auto mix = [](uint64_t bits) {
      bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
      bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
      return bits ^ bits >> 31;
    };
    if (given_.empty())
      return static_cast<double>(mix(state_ += 0x9E3779B97F4A7C15) >> 11) * 0x1p-53;
    const double next = given_.front();
    given_ = given_.subspan(1);
    state_ = mix(state_ + BitCast<uint64_t>(next));
    return next;
  }

 private:
  std::span<const double> given_;
  uint64_t state_ = 0;
};

absl::StatusOr<Plan> PlanRandomAreaCrop(const PlanRequest& request) {
  constexpr int kTries = 10;
  const TensorSpec& input = request.input;
  const std::span<const double> given = request.args[0].numbers, scale = request.args[1].numbers,
                                ratio = request.args[2].numbers;
  if (given.empty()) return Invalid("draws is empty; it must have at least one number");
  OPWELL_RETURN_IF_ERROR(CheckShares("draws", given));
  if (!(scale[0] >= 0 && scale[1] >= 0 && std::isfinite(scale[0] + scale[1]))) {
    return Invalid("scale is [", Listed(scale, std::identity()),
                   "]; it must be finite, and not negative");
  }
  if (!(ratio[0] > 0 && ratio[1] > 0 && std::isfinite(ratio[0] + ratio[1]))) {
    return Invalid("ratio is [", Listed(ratio, std::identity()),
                   "]; it must be finite and positive");
  }
  if (input.dims[0] == 0 || input.dims[1] == 0) {
    return Invalid("the input is ", input, ", which is empty");
  }
  const auto height = static_cast<double>(input.dims[0]),
             width = static_cast<double>(input.dims[1]);
  Draws draws(given);
  const std::array place = {draws.Next(), draws.Next()};
  for (int tries = 0; tries < kTries; ++tries) {
    const double area = height * width * std::lerp(scale[0], scale[1], draws.Next());
    const double aspect = ratio[0] * std::pow(ratio[1] / ratio[0], draws.Next());
    const double rows = std::rint(std::sqrt(area / aspect));
    const double columns = std::rint(std::sqrt(area * aspect));
    if (!(rows >= 1 && rows <= height && columns >= 1 && columns <= width)) continue;
    Window window{.size = {static_cast<int64_t>(rows), static_cast<int64_t>(columns)}};
    for (int i = 0; i < 2; ++i) window.start[i] = Placed(place[i], input.dims[i] - window.size[i]);
    return PlanInside(input, window);
  }
  // The largest central box whose ratio is allowed.
  const auto [narrowest, widest] = std::minmax(ratio[0], ratio[1]);
  const std::array sides = {std::clamp(std::rint(width / narrowest), 1.0, height),
                            std::clamp(std::rint(height * widest), 1.0, width)};
  Window window{};
  for (int i = 0; i < 2; ++i) {
    window.size[i] = static_cast<int64_t>(sides[i]);
    window.start[i] = (input.dims[i] - window.size[i]) / 2;
  }
  return PlanInside(input, window);
}

absl::StatusOr<Plan> PlanPad(const PlanRequest& request) {
  OPWELL_ASSIGN_OR_RETURN(const Margins margins, MarginsOf(request.args[0].numbers));
  Window window{};
  for (int i = 0; i < 2; ++i) {
    window.start[i] = -margins.before[i];
    window.size[i] = margins.before[i] + request.input.dims[i] + margins.after[i];
  }
  return PlanWindow(request, window, request.attrs.Choice<PadMode>("padding_mode"));
}

absl::StatusOr<Plan> PlanZoomOut(const PlanRequest& request) {
  const double factor = request.args[0].numbers[0];
  const std::span<const double> place = request.args[1].numbers;
  if (!(factor >= 1 && factor <= kLongestSide)) {
    return Invalid("factor is ", factor, "; it must be from 1 to ", kLongestSide);
  }
  OPWELL_RETURN_IF_ERROR(CheckShares("place", place));
  // torchvision multiplies in float32, which decides how the results are truncated.
  const auto times = [](int64_t pixels, double by) {
    return static_cast<int64_t>(static_cast<float>(pixels) * static_cast<float>(by));
  };
  Window window{};
  for (int i = 0; i < 2; ++i) {
    const int64_t side = request.input.dims[i];
    window.size[i] = std::max(times(side, factor), side);
    window.start[i] = -times(window.size[i] - side, place[i]);
  }
  return PlanWindow(request, window, PadMode::kConstant);
}

void AddCrop(OpList& ops) {
  AddImageOp(
      ops, PlanCrop,
      {.name = "crop",
       .doc = "Crops a box out of each image. A crop directly before a resize is fused with it, "
              "and costs nothing.",
       .attrs = {Choice(
           "units",
           "How box is read. With pixels, it is [top, left, height, width]. With fractions, it is "
           "the same four values as fractions of the image's size. With placed, it is [y, x, "
           "height, width], where the size is in pixels, and y and x move the box from the top or "
           "left edge (0) to the bottom or right edge (1). With area, it is [y, x, fraction of the "
           "image's area, width / height], with y and x as for placed, and the box shrinks if it "
           "does not fit.",
           {"pixels", "fractions", "placed", "area"})},
       .args = {{.name = "box",
                 .doc = "The box to keep, as four numbers whose meaning depends on units.",
                 .shape = {4}}},
       .outputs =
           {{.name = "images",
             .doc = "The cropped images, in the input's dtype.",
             .shape =
                 "[*(box[2:] if units in ('pixels', 'placed') else [unknown, unknown]), channels]",
             .axes = {"height", "width", "channels"}}},
       .moves_pixels = true});
}

ArgSchema FillArg() {
  return {.name = "fill",
          .doc =
              "The value of constant padding, as one value or one for each channel. An integer "
              "image truncates it.",
          .shape = {-1},
          .default_value = {0}};
}

ArgSchema PaddingArg(std::vector<double> by_default) {
  return {.name = "padding",
          .doc =
              "The pixels to add, in torchvision's order: one number for all sides, [left and "
              "right, top and bottom], or [left, top, right, bottom]. A negative number crops.",
          .shape = {-1},
          .default_value = std::move(by_default),
          .integer = true};
}

AttrSchema PaddingModeAttr() {
  return Choice("padding_mode",
                "What the padding holds. constant is the fill, and edge repeats the nearest pixel. "
                "reflect and symmetric mirror the image, and only symmetric repeats its edge.",
                {"constant", "edge", "reflect", "symmetric"});
}

void AddSizedCrops(OpList& ops) {
  const AttrSchema size = SizeAttr("size", "The height and width of the crop.");
  const opwell::OutputSchema cropped =
      ImagesOutput("The cropped images, in the input's dtype.", "[*size, channels]");
  AddImageOp(
      ops, PlanCenterCrop,
      {.name = "center_crop",
       .doc = "Crops the middle of each image. torchvision's CenterCrop is this op with "
              "pad_if_needed, and with rounding set to even.",
       .attrs = {size,
                 Switch("pad_if_needed",
                        "If true, an image that is too small is padded on both sides, with an odd "
                        "pixel at the bottom or the right. Otherwise it is an error."),
                 Choice("rounding",
                        "How an offset that ends in a half is rounded: down, as in TensorFlow and "
                        "Hugging Face's processors, or to the even number, as in torchvision.",
                        {"down", "even"})},
       .args = {FillArg()},
       .outputs = {cropped},
       .moves_pixels = true});
  AddImageOp(
      ops, PlanRandomCrop,
      {.name = "random_crop",
       .doc = "Pads each image, and crops it at a place that the caller draws, as torchvision's "
              "RandomCrop does.",
       .attrs = {size,
                 Switch("pad_if_needed",
                        "If true, an image that is too small after padding is padded again, on "
                        "both sides, by the whole shortfall. Otherwise it is an error."),
                 PaddingModeAttr()},
       .args = {{.name = "place",
                 .doc = "[y, x], which move the crop from the top or left edge (0) to the bottom "
                        "or right edge (1). Uniform numbers make every place equally likely.",
                 .shape = {2}},
                PaddingArg({0}),
                FillArg()},
       .outputs = {cropped},
       .moves_pixels = true});
}

void AddRandomAreaCrop(OpList& ops) {
  AddImageOp(
      ops, PlanRandomAreaCrop,
      {.name = "random_area_crop",
       .doc = "Crops a box that is sampled as in torchvision's RandomResizedCrop. It tries up to "
              "ten areas and aspect ratios, and takes the first that fits. If none does, it takes "
              "the largest central box whose ratio is allowed. It fuses with a resize after it.",
       .args = {{.name = "draws",
                 .doc = "Uniform random numbers from 0 to 1: the box's y and x, and then an area "
                        "and a ratio for each try. One number is enough, because those that are "
                        "missing come from a generator that the others seed.",
                 .shape = {-1}},
                {.name = "scale",
                 .doc = "The range of the box's area, as fractions of the image's.",
                 .shape = {2},
                 .default_value = {0.08, 1}},
                {.name = "ratio",
                 .doc = "The range of the box's width / height, whose logarithm is uniform.",
                 .shape = {2},
                 .default_value = {3.0 / 4, 4.0 / 3}}},
       .outputs = {ImagesOutput("The cropped images, in the input's dtype.",
                                "[unknown, unknown, channels]")},
       .moves_pixels = true});
}

void AddPadding(OpList& ops) {
  AddImageOp(ops, PlanPad,
             {.name = "pad",
              .doc = "Pads the sides of images.",
              .attrs = {PaddingModeAttr()},
              .args = {PaddingArg({}), FillArg()},
              .outputs = {ImagesOutput(
                  "The padded images, in the input's dtype.",
                  "[height + padding[-1] + padding[1 if len(padding) == 4 else -1], "
                  "width + padding[0] + padding[2 if len(padding) == 4 else 0], channels]")},
              .moves_pixels = true});
  AddImageOp(
      ops, PlanZoomOut,
      {.name = "zoom_out",
       .doc = "Puts each image on a larger canvas, as torchvision's RandomZoomOut does.",
       .args = {{.name = "factor",
                 .doc = "The canvas' sides, as a multiple of the image's. It is at least 1."},
                {.name = "place",
                 .doc = "[y, x], which are the shares of the padding that go above the image and "
                        "to its left.",
                 .shape = {2},
                 .default_value = {0.5, 0.5}},
                FillArg()},
       .outputs = {ImagesOutput("The padded images, in the input's dtype.",
                                "[unknown, unknown, channels]")},
       .moves_pixels = true});
}

}  // namespace

void AddCropOps(OpList& ops) {
  AddCrop(ops);
  AddSizedCrops(ops);
  AddRandomAreaCrop(ops);
  AddPadding(ops);
}

}  // namespace opwelld::pixels
