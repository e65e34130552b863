#include "kernels/ops/pixels/decode.h"

#include <algorithm>
#include <new>
#include <string>
#include <vector>

#include "codecs/baseline.h"
#include "kernels/core/device.h"
#include "kernels/core/jpeg.h"
#include "kernels/ops/pixels/draft.h"

namespace opwelld::pixels {
namespace {

namespace codecs = opwell::codecs;

enum class Decoder { kAuto, kLibjpeg, kNvjpeg };

// The decoders may read a byte twice, and the caller may be changing it.
std::string PrivateCopy(const TensorView& file) {
  return {static_cast<const char*>(file.data), static_cast<size_t>(BytesOf(*file.spec))};
}

absl::Status DecodeWhole(std::string_view file, const codecs::PictureInfo& wanted,
                         uint8_t* pixels) {
  return codecs::DecodeWindow(file, wanted, {0, 0, wanted.height, wanted.width}, pixels);
}

bool DecodeOnHost(const StagedJpeg& jpeg, uint8_t* pixels) {
  const std::string_view file(reinterpret_cast<const char*>(jpeg.file()), jpeg.file_bytes);
  const codecs::PictureInfo wanted{jpeg.height, jpeg.width, 3};
  return UnlessOutOfMemory([&] { return DecodeWhole(file, wanted, pixels); }).ok();
}

// Fails the files that DecodeStage fails, in the same words.
absl::Status StageJpeg(std::string file, const codecs::PictureInfo& wanted, void* staged) {
  std::optional<std::string> bare = codecs::BareBaselineJpeg(file);
  const bool is_sound = bare && codecs::ReadHeader(*bare).value_or(codecs::PictureInfo{}) == wanted;
  if (is_sound) {
    file = *std::move(bare);
  } else {
    // libjpeg names the damage, or reads past it. A failure in the lane would spoil a whole batch.
    std::vector<uint8_t> pixels(wanted.bytes());
    OPWELL_RETURN_IF_ERROR(DecodeWhole(file, wanted, pixels.data()));
  }
  auto* jpeg = new (staged) StagedJpeg{std::ssize(file), static_cast<int32_t>(wanted.height),
                                       static_cast<int32_t>(wanted.width), is_sound, DecodeOnHost};
  std::ranges::copy(file, reinterpret_cast<char*>(jpeg + 1));
  return absl::OkStatus();
}

absl::Status LoadEngines(Device* device) {
  return device != nullptr ? device->LoadLibrary(kJpegLibrary)
                           : absl::FailedPreconditionError("there is no device");
}

bool SuitsEngines(std::string_view file, const codecs::PictureInfo& wanted) {
  // Small pictures have little to gain. The library's memory for large ones is not in the arena.
  constexpr int64_t kShortestSide = 64, kLongestSide = 8192, kMostPixels = 1 << 24;
  return wanted.channels == 3 && !wanted.deep &&
         std::min(wanted.height, wanted.width) >= kShortestSide &&
         std::max(wanted.height, wanted.width) <= kLongestSide &&
         wanted.height * wanted.width <= kMostPixels && codecs::IsBaselineJpeg(file);
}

Plan PlanForEngines(Draft draft, const codecs::PictureInfo& wanted, int64_t file_bytes) {
  constexpr int64_t kEndMarkerBytes = 2;
  draft.geometry.decoded_bytes = static_cast<int>(RoundUp(wanted.bytes(), 16));
  Plan plan = draft.ToPlan();
  plan.staged =
      MakeSpec(DType::kUint8, {int64_t{sizeof(StagedJpeg)} + file_bytes + kEndMarkerBytes});
  plan.staged_stays_on_host = true;
  plan.host_stage = [wanted](std::span<const TensorView> inputs, const TensorView& staged) {
    return StageJpeg(PrivateCopy(inputs[0]), wanted, staged.data);
  };
  return plan;
}

}  // namespace

absl::StatusOr<Plan> PlanDecode(const PlanRequest& request) {
  const Attrs& attrs = request.attrs;
  const bool upright = attrs.Bool("upright");
  codecs::PictureInfo info{1, 1, 3};
  if (request.input_data) {
    OPWELL_ASSIGN_OR_RETURN(info, codecs::ReadHeader(*request.input_data));
  }
  if (info.height * info.width > attrs.Int("max_pixels")) {
    return Invalid("the file declares a size of ", info.width, 'x', info.height,
                   ", over the limit of ", attrs.Int("max_pixels"), " pixels (max_pixels)");
  }
  if (!upright) info.orientation = 1;
  const bool plain_jpeg =
      request.input_data && codecs::IsJpeg(*request.input_data) && info.orientation == 1;
  info = info.Upright();
  if (attrs.Int("channels") > 0) info.channels = static_cast<int>(attrs.Int("channels"));
  const DType dtype = opwell::DTypeFromName(attrs.ChoiceName("dtype")).value();
  info.deep = dtype == DType::kUint16;
  // A progressive file takes memory for the whole picture, so a huge one is admitted at its size.
  const bool narrows =
      plain_jpeg && !info.deep && info.channels != 2 && info.height * info.width <= 1 << 26;

  const TensorSpec image = MakeSpec(dtype, {info.height, info.width, info.channels});
  Draft draft = Draft::Of(image);
  draft.geometry.staged = true;
  const auto decoder = attrs.Choice<Decoder>("decoder");
  if (decoder == Decoder::kNvjpeg) OPWELL_RETURN_IF_ERROR(LoadEngines(request.device));
  if (decoder != Decoder::kLibjpeg && plain_jpeg && SuitsEngines(*request.input_data, info) &&
      LoadEngines(request.device).ok()) {
    return PlanForEngines(draft, info, std::ssize(*request.input_data));
  }
  Plan plan = draft.ToPlan();
  plan.staged = image;
  plan.host_stage = DecodeStage{info, upright, narrows, {0, 0, info.height, info.width}};
  return plan;
}

absl::Status DecodeStage::operator()(std::span<const TensorView> inputs,
                                     const TensorView& staged) const {
  const std::string file = PrivateCopy(inputs[0]);
  return narrows ? codecs::DecodeWindow(file, wanted, window, staged.data)
                 : codecs::Decode(file, wanted, upright, staged.data);
}

}  // namespace opwelld::pixels
