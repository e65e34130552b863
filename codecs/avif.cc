#include <avif/avif.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "codecs/formats.h"
#include "codecs/numbers.h"
#include "codecs/yuv.h"

namespace opwell::codecs {
namespace {

// Of the boxes that describe the picture.
constexpr size_t kMostHeaderBytes = 2 * kMiB;

using Decoder = std::unique_ptr<avifDecoder, decltype(&avifDecoderDestroy)>;

// Gives libavif a copy of each part that it asks for, so the file may change while it is parsed.
struct CopyingReader : avifIO {
  std::string_view file;
  std::string copy;
  size_t bytes_left = kMostHeaderBytes;

  explicit CopyingReader(std::string_view bytes) : avifIO{}, file(bytes) {
    sizeHint = file.size();
    read = [](avifIO* io, uint32_t /*flags*/, uint64_t offset, size_t size, avifROData* out) {
      auto& self = *static_cast<CopyingReader*>(io);
      const std::string_view part = Part(self.file, offset, size);
      if (offset > self.file.size() || part.size() > self.bytes_left) return AVIF_RESULT_IO_ERROR;
      self.bytes_left -= part.size();
      self.copy = part;
      *out = {BytesIn(self.copy), self.copy.size()};
      return AVIF_RESULT_OK;
    };
  }
};

Decoder NewDecoder() {
  Decoder decoder(avifDecoderCreate(), avifDecoderDestroy);
  if (decoder == nullptr) throw std::bad_alloc();
  decoder->ignoreExif = decoder->ignoreXMP = AVIF_TRUE;
  // Early encoders left out boxes that do not affect the pixels.
  decoder->strictFlags = AVIF_STRICT_DISABLED;
  return decoder;
}

absl::Status Check(avifResult result) {
  if (result == AVIF_RESULT_OK) return absl::OkStatus();
  return Invalid(result == AVIF_RESULT_TRUNCATED_DATA ? kTruncated : avifResultToString(result));
}

// The picture is turned anticlockwise by quarters, and then mirrored.
int OrientationOf(const avifImage& image) {
  constexpr std::array<std::array<int, 4>, 3> kExif = {{{1, 8, 3, 6}, {4, 5, 2, 7}, {2, 7, 4, 5}}};
#if AVIF_VERSION_MAJOR >= 1
  const int axis = image.imir.axis;
#else
  const int axis = image.imir.mode;
#endif
  const bool turns = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0;
  const bool mirrors = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0;
  return kExif[mirrors ? 1 + axis % 2 : 0][turns ? image.irot.angle % 4 : 0];
}

// The coded frames, or the tiles of a grid, may be padded.
int64_t CodedPixels(const PictureInfo& info) {
  return std::max<int64_t>((info.height + 128) * (info.width + 128), 512 * 512);
}

int64_t DecoderBytes(const Header& header, avifPixelFormat format) {
  const int64_t pixels = CodedPixels(header);
  const int64_t chroma = format == AVIF_PIXEL_FORMAT_YUV444 || format == AVIF_PIXEL_FORMAT_YUV422
                             ? 2 * pixels
                             : pixels / 2;
  const int64_t planes = pixels + chroma + (header.channels == 4 ? pixels : 0);
  // The planes are decoded, copied with film grain, joined into a grid, and converted to RGB.
  const int64_t samples = 3 * planes + pixels * std::max(header.channels, 3);
  // The rest is the AV1 decoder's state.
  return samples * (header.is_16_bit ? 2 : 1) + pixels + 8 * kMiB;
}

// The matrix of a picture that Pillow converts with libyuv.
std::optional<YuvMatrix> MatrixOf(const avifImage& image) {
  if (image.depth != 8 || image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400 ||
      image.alphaPremultiplied != 0) {
    return std::nullopt;
  }
  // In H.273, these primaries have the same numbers as their matrices.
  const bool is_derived = image.matrixCoefficients == AVIF_MATRIX_COEFFICIENTS_CHROMA_DERIVED_NCL;
  switch (is_derived ? image.colorPrimaries : image.matrixCoefficients) {
    case AVIF_MATRIX_COEFFICIENTS_UNSPECIFIED:
      return is_derived ? YuvMatrix::kBt709 : YuvMatrix::kBt601;
    case AVIF_MATRIX_COEFFICIENTS_BT470BG:
    case AVIF_MATRIX_COEFFICIENTS_BT601:
      return YuvMatrix::kBt601;
    case AVIF_MATRIX_COEFFICIENTS_BT709:
      return YuvMatrix::kBt709;
    case AVIF_MATRIX_COEFFICIENTS_BT2020_NCL:
      return YuvMatrix::kBt2020;
    default:
      return std::nullopt;
  }
}

absl::Status PutYuv(const avifImage& image, YuvMatrix matrix, Canvas& canvas) {
  const auto plane = [&](int index) {
    return YuvPicture::Plane{image.yuvPlanes[index], image.yuvRowBytes[index]};
  };
  const YuvPicture picture{.height = image.height,
                           .width = image.width,
                           .y = plane(AVIF_CHAN_Y),
                           .u = plane(AVIF_CHAN_U),
                           .v = plane(AVIF_CHAN_V),
                           .alpha = {image.alphaPlane, image.alphaRowBytes},
                           .halves_height = image.yuvFormat == AVIF_PIXEL_FORMAT_YUV420,
                           .halves_width = image.yuvFormat != AVIF_PIXEL_FORMAT_YUV444,
                           .matrix = matrix,
                           .is_full_range = image.yuvRange == AVIF_RANGE_FULL};
  const int channels = image.alphaPlane != nullptr ? 4 : 3;
  std::vector<uint8_t> pixels(picture.width * channels);
  for (int64_t y = 0; y < picture.height; ++y) {
    ConvertYuvRow(picture, y, pixels.data());
    if (!canvas.Put({y, 0, picture.width}, channels, pixels.data())) break;
  }
  return canvas.status();
}

template <class Sample>
absl::Status PutPixels(const avifImage& image, int channels, Canvas& canvas) {
  const int64_t row_samples = int64_t{image.width} * channels;
  const auto samples = std::make_unique_for_overwrite<Sample[]>(row_samples * image.height);
  avifRGBImage rgb;
  avifRGBImageSetDefaults(&rgb, &image);
  rgb.depth = 8 * sizeof(Sample);
  rgb.format = channels == 4 ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
  rgb.pixels = reinterpret_cast<uint8_t*>(samples.get());
  rgb.rowBytes = row_samples * sizeof(Sample);
  OPWELL_RETURN_IF_ERROR(Check(avifImageYUVToRGB(&image, &rgb)));
  for (int64_t y = 0; y < image.height; ++y) {
    if (!canvas.Put({y, 0, image.width}, channels, &samples[y * row_samples])) break;
  }
  return canvas.status();
}

}  // namespace

absl::StatusOr<Header> ReadAvifHeader(std::string_view file, bool upright) {
  CopyingReader reader(file);
  const Decoder decoder = NewDecoder();
  avifDecoderSetIO(decoder.get(), &reader);
  OPWELL_RETURN_IF_ERROR(Check(avifDecoderParse(decoder.get())));
  const avifImage& image = *decoder->image;
  const bool is_grey = image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400;
  const int channels = decoder->alphaPresent != 0 ? 4 : (is_grey ? 1 : 3);
  Header header{
      {image.height, image.width, channels, image.depth > 8, upright ? OrientationOf(image) : 1}};
  OPWELL_RETURN_IF_ERROR(CheckSize(header.height, header.width));
  header.decoder_bytes = DecoderBytes(header, image.yuvFormat) + std::ssize(file);
  return header;
}

absl::Status DecodeAvif(std::string_view file, const Header& header, Canvas& canvas) {
  const Decoder decoder = NewDecoder();
  decoder->imageSizeLimit = std::min<int64_t>(CodedPixels(header), decoder->imageSizeLimit);
  OPWELL_RETURN_IF_ERROR(Check(avifDecoderSetIOMemory(decoder.get(), BytesIn(file), file.size())));
  OPWELL_RETURN_IF_ERROR(Check(avifDecoderParse(decoder.get())));
  OPWELL_RETURN_IF_ERROR(Check(avifDecoderNextImage(decoder.get())));
  const avifImage& image = *decoder->image;
  if (image.height != header.height || image.width != header.width) {
    return Invalid("its headers declare two different image sizes");
  }
  if (!canvas.Advance(header.height * header.width)) return canvas.status();
  const Target& target = canvas.target();
  if (header.is_16_bit && target.class_ids) {
    return Invalid("class ids of more than 8 bits are not supported; save the mask as a PNG");
  }
  if (const std::optional<YuvMatrix> matrix = MatrixOf(image))
    return PutYuv(image, *matrix, canvas);
  const int channels = std::max(header.channels, 3);
  return header.is_16_bit && target.dtype == DType::kUint16
             ? PutPixels<uint16_t>(image, channels, canvas)
             : PutPixels<uint8_t>(image, channels, canvas);
}

}  // namespace opwell::codecs
