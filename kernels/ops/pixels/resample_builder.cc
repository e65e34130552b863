#include "kernels/ops/pixels/resample_builder.h"

#include <algorithm>
#include <memory>

#include "kernels/ops/pixels/fixed_point.h"
#include "kernels/ops/pixels/pixels.h"

namespace opwelld::pixels {
namespace {

constexpr KernelDef kKernel{kKernelName, RunOnCpu};

double Area(double height, double width) { return height * width; }

// Whether an image of this area is far larger than both the source and the result. It ignores a
// crop of the result, so that fusing one changes no bits.
bool IsFarLarger(double area, const Geometry& geometry) {
  constexpr double kFarLarger = 16;
  const Axis &down = geometry.down, &across = geometry.across;
  return area > kFarLarger * (Area(down.size, across.size) + Area(down.resized, across.resized));
}

// Whether filtering in the wrong order would pass through such an image.
bool NeedsTwoPasses(const Geometry& geometry) {
  const Axis &down = geometry.down, &across = geometry.across;
  return IsFarLarger(std::max(Area(down.resized, across.size), Area(down.size, across.resized)),
                     geometry);
}

// Fixed point always filters across first, so it is not used where that would take quadratic time.
bool UsesFixedPoint(const Geometry& geometry, const Epilogue& epilogue) {
  constexpr double kSmallArea = 1 << 22;
  const Axis &down = geometry.down, &across = geometry.across;
  const double between = Area(down.size, across.resized);
  return geometry.method >= Method::kTorchBilinear && geometry.source_dtype == DType::kUint8 &&
         epilogue.dtype == DType::kUint8 &&
         std::max({down.size, down.resized, across.size, across.resized}) <= kLongestFixedAxis &&
         (between <= kSmallArea || !IsFarLarger(between, geometry));
}

// The rows that CopyRows or RowMaker keeps, with the epilogue's.
int64_t CpuBufferBytes(Mode mode, const Geometry& geometry, const EpilogueBuilder& epilogue) {
  constexpr int64_t kWord = 4;
  const int64_t width = epilogue.width, channels = epilogue.channels;
  const int64_t source_row = geometry.method == Method::kNone ? 0 : geometry.across.size * channels;
  if (mode == Mode::kTwoPasses) return 0;
  if (mode == Mode::kFixedPoint) {
    return FixedPointCpuBytes(geometry, epilogue) + epilogue.RowBufferBytes();
  }
  if (mode == Mode::kCopy) {
    return geometry.method == Method::kNone && !epilogue.channels_first ? 0 : kWord * width;
  }
  int64_t words = source_row;
  if (mode == Mode::kTaps) words += source_row;
  if (mode == Mode::kBilinear) words += 2 * width * (channels + 7);
  return kWord * words + epilogue.RowBufferBytes();
}

Variant VariantOf(const Geometry& geometry, const Epilogue& epilogue) {
  const DType source = geometry.source_dtype;
  if (geometry.method <= Method::kNearest && !epilogue.changes_values() &&
      epilogue.dtype == source) {
    return {Mode::kCopy, false, static_cast<uint16_t>(SizeOf(source))};
  }
  Mode mode = geometry.method == Method::kBilinear ? Mode::kBilinear : Mode::kTaps;
  if (geometry.method <= Method::kNearest) mode = Mode::kPoint;
  if (mode == Mode::kTaps && NeedsTwoPasses(geometry)) mode = Mode::kTwoPasses;
  if (UsesFixedPoint(geometry, epilogue)) mode = Mode::kFixedPoint;
  const bool tuned = source == DType::kUint8 || source == DType::kFloat32;
  return {mode, geometry.method >= Method::kTorchBilinear,
          static_cast<uint16_t>(tuned ? static_cast<int>(source) : 0)};
}

// Narrows an axis that gives `whole` output pixels to the `window` of them that the next step
// reads.
void Crop(Axis& axis, int whole, bool flipped, const Axis& window, Method method) {
  const int start = flipped ? whole - window.start - window.size : window.start;
  if (method == Method::kNone) {
    axis = {axis.start + start, window.size, window.size, 0};
  } else {
    axis.offset += start;
  }
}

}  // namespace

ResampleBuilder::ResampleBuilder(const EpilogueBuilder& only)
    : geometry{{0, only.height, only.height, 0},
               {0, only.width, only.width, 0},
               Method::kNone,
               false,
               only.dtype,
               only.width},
      epilogue(only),
      source_height(only.height) {}

bool ResampleBuilder::Append(const ResampleBuilder& next) {
  const bool flips_rows = epilogue.flips_rows, flips_columns = epilogue.flips_columns;
  const bool resizes = next.geometry.method != Method::kNone;
  // The kernel resizes once, and does so before the epilogue.
  if (resizes && (geometry.method != Method::kNone || epilogue.changes_values() || flips_rows ||
                  flips_columns)) {
    return false;
  }
  if (!epilogue.Append(next.epilogue)) return false;
  Crop(geometry.down, epilogue.height, flips_rows, next.geometry.down, geometry.method);
  Crop(geometry.across, epilogue.width, flips_columns, next.geometry.across, geometry.method);
  epilogue.height = next.epilogue.height;
  epilogue.width = next.epilogue.width;
  if (resizes) {
    geometry.method = next.geometry.method;
    geometry.down.resized = epilogue.height;
    geometry.across.resized = epilogue.width;
    epilogue.dtype = next.epilogue.dtype;
  }
  return true;
}

bool ResampleBuilder::IsFixedPoint() const { return UsesFixedPoint(geometry, epilogue); }

Plan ResampleBuilder::ToPlan() const {
  Plan plan = ToBarePlan();
  plan.fusible = std::make_shared<ResampleStep>(*this);
  return plan;
}

Plan ResampleBuilder::ToBarePlan(int64_t more_bytes) const {
  static_assert(sizeof(Geometry) == offsetof(ResampleParams, epilogue));
  const Variant variant = VariantOf(geometry, epilogue);
  // An initializer list would zero the whole struct first, which is a tenth of planning's time.
  Plan plan;
  plan.kernel = &kKernel;
  plan.variant = BitCast<uint32_t>(variant);
  plan.outputs.push_back(epilogue.Output());
  plan.params.Reserve(int64_t{sizeof(Geometry)} + epilogue.bytes() + more_bytes);
  plan.params.Append(geometry);
  epilogue.WriteTo(plan.params);
  plan.cpu_buffers = {CpuBufferBytes(variant.mode, geometry, epilogue), epilogue.height};
  if (variant.mode >= Mode::kTaps) {
    plan.scratch_bytes = (int64_t{epilogue.height} * geometry.EntryWords(geometry.down) +
                          int64_t{epilogue.width} * geometry.EntryWords(geometry.across)) *
                         int64_t{sizeof(int32_t)};
  }
  if (variant.mode == Mode::kFixedPoint) {
    plan.scratch_bytes += FixedPointScratchBytes(geometry, epilogue);
  }
  if (variant.mode == Mode::kTwoPasses) {
    const int64_t pixels = geometry.ShrinksAcross()
                               ? int64_t{geometry.down.size} * epilogue.width
                               : int64_t{geometry.across.size} * epilogue.height;
    plan.scratch_bytes += pixels * epilogue.channels * int64_t{sizeof(float)};
  }
  return plan;
}

const EpilogueBuilder* ResampleStep::AsEpilogue() const {
  const Geometry& geometry = builder_.geometry;
  const bool keeps_geometry = geometry.method == Method::kNone &&
                              geometry.down.size == builder_.source_height &&
                              geometry.across.size == geometry.source_width;
  return keeps_geometry ? &builder_.epilogue : nullptr;
}

std::optional<Plan> ResampleStep::Absorb(const Plan& /*plan*/, const EpilogueBuilder& next) const {
  return AbsorbResample(ResampleBuilder(next));
}

std::optional<Plan> ResampleStep::AbsorbResample(const ResampleBuilder& next) const {
  ResampleBuilder extended = builder_;
  if (!extended.Append(next)) return std::nullopt;
  return Replan(extended);
}

std::optional<Plan> Fuse(const Plan& first, const Plan& second) {
  if (first.fusible == nullptr || second.fusible == nullptr) return std::nullopt;
  const ResampleBuilder& next = static_cast<const ResampleStep&>(*second.fusible).builder();
  if (const auto* step = dynamic_cast<const ResampleStep*>(first.fusible.get())) {
    return step->AbsorbResample(next);
  }
  // This family's kernel can also run another family's step that is only an epilogue.
  if (const EpilogueBuilder* epilogue = first.fusible->AsEpilogue()) {
    return ResampleStep(ResampleBuilder(*epilogue)).AbsorbResample(next);
  }
  return FuseEpilogue(first, second);
}

}  // namespace opwelld::pixels
