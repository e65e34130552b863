#include "kernels/ops/pixels/decode.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <string>
#include <utility>

#include "codecs/baseline.h"
#include "codecs/picture.h"
#include "kernels/core/device.h"
#include "kernels/ops/jpeg/layout.h"
#include "kernels/ops/pixels/planning.h"
#include "kernels/ops/pixels/resample_builder.h"

namespace opwelld::pixels {
namespace {

namespace codecs = opwell::codecs;
using codecs::Window;

enum class Decoder { kAuto, kLibjpeg };

struct HostDecoding {
  codecs::Target target;
  bool strict;
  int64_t file_bytes;

  int64_t scratch_bytes() const { return file_bytes + target.decoder_bytes; }

  absl::Status operator()(std::span<const TensorView> inputs, const TensorView& staged,
                          HostContext& context) const {
    // The decoders may read a byte twice, and the caller may be changing it.
    const std::string file(static_cast<const char*>(inputs[0].data), BytesOf(*inputs[0].spec));
    OPWELL_ASSIGN_OR_RETURN(
        std::string damage,
        codecs::DecodeWindow(file, target, staged.data, [&] { return context.CheckWanted(); }));
    if (damage.empty()) return absl::OkStatus();
    if (strict) return Invalid(damage, " (rejected because strict is set)");
    context.Warn(std::move(damage));
    return absl::OkStatus();
  }
};

struct GpuDecoding {
  jpeg::Params params;
  // The part of the picture that `params` decode.
  Window window;
  HostDecoding fallback;
};

Plan PlanOnHost(ResampleBuilder builder, HostDecoding decoding, const Window& part);
Plan PlanOnGpu(const ResampleBuilder& builder, const GpuDecoding& decoding);

// The start and size of what the taps cover along an axis, for `outputs` pixels. That is less than
// the axis' window if a crop follows the resize.
std::pair<int, int> UnderTaps(const Geometry& geometry, const Axis& axis, int outputs) {
  if (geometry.method == Method::kNone) return {axis.start, axis.size};
  const float reach = geometry.Radius(axis) + 2;
  const int first = axis.Clamped(std::floor(axis.Centre(0) - reach));
  const int last = axis.Clamped(std::ceil(axis.Centre(outputs - 1) + reach));
  return {axis.start + first, last - first + 1};
}

Window UnderTaps(const ResampleBuilder& builder) {
  const auto [top, height] =
      UnderTaps(builder.geometry, builder.geometry.down, builder.epilogue.height);
  const auto [left, width] =
      UnderTaps(builder.geometry, builder.geometry.across, builder.epilogue.width);
  return {top, left, height, width};
}

// When a decoding step absorbs a crop, it decodes only the pixels that are still read.
struct DecodeStep : ResampleStep {
  using ResampleStep::ResampleStep;
  const EpilogueBuilder* AsEpilogue() const override { return nullptr; }
};

struct HostDecodeStep final : DecodeStep {
  HostDecoding decoding;

  HostDecodeStep(ResampleBuilder builder, const HostDecoding& host_decoding)
      : DecodeStep(std::move(builder)), decoding(host_decoding) {}

  Plan Replan(const ResampleBuilder& extended) const override {
    if (extended.IsFixedPoint()) return PlanOnHost(extended, decoding, UnderTaps(extended));
    // The CPU's other kernels read whole rows of the window.
    const Axis &down = extended.geometry.down, &across = extended.geometry.across;
    return PlanOnHost(extended, decoding, {down.start, across.start, down.size, across.size});
  }
};

struct GpuDecodeStep final : DecodeStep {
  GpuDecoding decoding;

  GpuDecodeStep(const ResampleBuilder& builder, const GpuDecoding& gpu_decoding)
      : DecodeStep(builder), decoding(gpu_decoding) {}

  Plan Replan(const ResampleBuilder& extended) const override {
    return PlanOnGpu(extended, decoding);
  }
};

TensorSpec SpecOf(const ResampleBuilder& builder, const Window& source) {
  return MakeSpec(builder.geometry.source_dtype,
                  {source.height, source.width, builder.epilogue.channels});
}

// `part` is the part of the target's window that the builder reads, relative to that window.
Plan PlanOnHost(ResampleBuilder builder, HostDecoding decoding, const Window& part) {
  Window& window = decoding.target.window;
  window = {window.top + part.top, window.left + part.left, part.height, part.width};
  builder.geometry.MoveSource(part.top, part.left, part.width);
  builder.geometry.staged = true;
  Plan plan = builder.ToBarePlan();
  plan.staged = SpecOf(builder, part);
  plan.host_stage = decoding;
  plan.host_scratch_bytes = decoding.scratch_bytes();
  plan.fusible = std::make_shared<HostDecodeStep>(std::move(builder), decoding);
  return plan;
}

Plan FallBackToHost(const Plan& declined) {
  const auto& step = dynamic_cast<const GpuDecodeStep&>(*declined.fusible);
  return PlanOnHost(step.builder(), step.decoding.fallback, step.decoding.window);
}

constexpr KernelDef kJpegKernel{
    .name = kJpegKernelName, .fallback = FallBackToHost, .wants_large_batches = true};

// The geometry's source stays the whole picture, and the kernel adjusts it to the decoded window.
// The scratch for resampling follows the decoder's.
Plan PlanOnGpu(const ResampleBuilder& builder, const GpuDecoding& decoding) {
  Plan plan = builder.ToBarePlan(sizeof(jpeg::Params));
  auto step = std::make_shared<GpuDecodeStep>(builder, decoding);
  auto& [params, window, fallback] = step->decoding;
  // Most steps leave the window as it is.
  if (const Window read = UnderTaps(builder); read != window) {
    window = read;
    jpeg::SetWindow(window, params);
  }
  plan.staged = SpecOf(builder, window);
  plan.host_scratch_bytes = fallback.scratch_bytes();
  plan.kernel = &kJpegKernel;
  plan.params.Append(params);
  plan.scratch_bytes += params.scratch_bytes;
  plan.fusible = std::move(step);
  return plan;
}

// `stored` is what ReadHeader found.
std::optional<jpeg::Params> ParamsForGpu(const PlanRequest& request,
                                         const codecs::PictureInfo& stored,
                                         const codecs::PictureInfo& wanted) {
  if (!request.input_data || request.device == nullptr || !request.device->info().decodes_jpeg ||
      request.attrs.Choice<Decoder>("decoder") == Decoder::kLibjpeg) {
    return std::nullopt;
  }
  const std::optional<codecs::BaselineJpeg> header = codecs::ReadBaselineJpeg(*request.input_data);
  if (!header || header->height != stored.height || header->width != stored.width) {
    return std::nullopt;
  }
  return jpeg::PlanPicture(*header, stored.orientation, wanted);
}

absl::StatusOr<codecs::Header> CheckedHeader(const PlanRequest& request) {
  if (!request.input_data) return codecs::Header{{1, 1, 3}};
  absl::StatusOr<codecs::Header> header =
      codecs::ReadHeader(*request.input_data, request.attrs.Bool("upright"));
  const int64_t max_pixels = request.attrs.Int("max_pixels");
  if (!header.ok() || header->height * header->width <= max_pixels) return header;
  return Invalid("the file declares a size of ", header->width, 'x', header->height,
                 ", over the limit of ", max_pixels, " pixels (max_pixels)");
}

// The factor that Pillow's `draft` chooses.
int ReductionFor(const PlanRequest& request, const codecs::PictureInfo& upright) {
  const std::span<const int64_t> least = request.attrs.Ints("min_size");
  if (least.empty() || !request.input_data || !codecs::IsJpeg(*request.input_data)) return 1;
  const int64_t most = std::min(upright.height / least[0], upright.width / least[1]);
  return static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(most, 1, 8)));
}

HostDecoding DecodingOf(const PlanRequest& request, const codecs::Header& header, int channels,
                        int reduction) {
  const Attrs& attrs = request.attrs;
  const codecs::PictureInfo picture = header.Upright().Reduced(reduction);
  return {.target = {.height = picture.height,
                     .width = picture.width,
                     .window = picture.Whole(),
                     .channels = channels,
                     .dtype = opwell::DTypeFromName(attrs.ChoiceName("dtype")).value(),
                     .upright = attrs.Bool("upright"),
                     .reduction = reduction,
                     .decoder_bytes = header.decoder_bytes},
          .strict = attrs.Bool("strict"),
          .file_bytes = BytesOf(request.input)};
}

ResampleBuilder BuilderFor(const codecs::Target& target) {
  return ResampleBuilder(MakeSpec(target.dtype, {target.height, target.width, target.channels}));
}

}  // namespace

absl::StatusOr<Plan> PlanDecodeImage(const PlanRequest& request) {
  OPWELL_ASSIGN_OR_RETURN(const codecs::Header header, CheckedHeader(request));
  codecs::PictureInfo wanted = header.Upright();
  if (const int64_t channels = request.attrs.Int("channels"); channels > 0) {
    wanted.channels = static_cast<int>(channels);
  }
  const HostDecoding decoding =
      DecodingOf(request, header, wanted.channels, ReductionFor(request, wanted));
  wanted.is_16_bit = decoding.target.dtype == DType::kUint16;
  const ResampleBuilder builder = BuilderFor(decoding.target);
  if (decoding.target.reduction == 1) {
    if (const auto params = ParamsForGpu(request, header, wanted)) {
      return PlanOnGpu(builder, {*params, decoding.target.window, decoding});
    }
  }
  Plan plan = PlanOnHost(builder, decoding, decoding.target.window);
  if (decoding.target.reduction > 1) {
    plan.motion = Scaling({wanted.height, wanted.width}, ShapeOf(plan.outputs[0]));
  }
  return plan;
}

absl::StatusOr<Plan> PlanDecodeMask(const PlanRequest& request) {
  OPWELL_ASSIGN_OR_RETURN(const codecs::Header header, CheckedHeader(request));
  HostDecoding decoding = DecodingOf(request, header, /*channels=*/1, /*reduction=*/1);
  decoding.target.class_ids = true;
  return PlanOnHost(BuilderFor(decoding.target), decoding, decoding.target.window);
}

}  // namespace opwelld::pixels
