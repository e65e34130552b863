#include "codecs/tiff_file.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <new>

#include "codecs/cielab.h"
#include "codecs/numbers.h"

namespace opwell::codecs {
namespace {

using Colours = TiffLayout::Colours;

// libtiff loads every tag, though few affect the pixels. It skips one that it cannot read.
constexpr int64_t kMostTagBytes = kMiB;
// It widens a tag's values to as much as 8 bytes each, and then copies them.
constexpr int64_t kTagGrowth = 16;

constexpr std::array kCompressions = {
    COMPRESSION_NONE, COMPRESSION_CCITTRLE, COMPRESSION_CCITTFAX3, COMPRESSION_CCITTFAX4,
    COMPRESSION_LZW,  COMPRESSION_OJPEG,    COMPRESSION_JPEG,      COMPRESSION_ADOBE_DEFLATE,
    COMPRESSION_LZMA, COMPRESSION_ZSTD,     COMPRESSION_PACKBITS,  COMPRESSION_DEFLATE};

// libtiff guesses the value of a tag that it cannot read. Without these, it guesses the colours.
constexpr std::array kColourTags = {"PhotometricInterpretation", "ColorMap"};
// Pillow too reads a file without these.
constexpr std::array kCodingTags = {"FillOrder",       "Group3Options",       "Orientation",
                                    "Predictor",       "ReferenceBlackWhite", "YCbCrCoefficients",
                                    "YCbCrSubsampling"};

int64_t TagBudget(std::string_view file) { return std::min(2 * std::ssize(file), kMostTagBytes); }

template <class Value>
Value Field(TIFF* tiff, uint32_t tag) {
  Value value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

std::string Formatted(const char* format, va_list values) {
  std::array<char, 200> text{};
  std::vsnprintf(text.data(), text.size(), format, values);
  return text.data();
}

bool SupportsDepth(const TiffLayout& layout) {
  const int bits = layout.bits;
  if (bits == 8) return true;
  if (layout.colours >= Colours::kYCbCr) return false;
  if (layout.colours >= Colours::kRgb) return bits == 16 && !layout.is_signed;
  if (bits == 1 || bits == 2 || bits == 4) return !layout.has_alpha;
  return layout.colours != Colours::kPalette && (bits == 12 || bits == 16 || bits == 32);
}

// What the codec itself allocates.
int64_t CodecBytes(const TiffLayout& layout) {
  switch (layout.compression) {
    case COMPRESSION_JPEG:
    case COMPRESSION_OJPEG:
      // The coefficients of a progressive block, in whole MCUs.
      return 2 * (layout.row_bytes + 128) * (int64_t{layout.block_height} + 128);
    case COMPRESSION_LZMA:
    case COMPRESSION_ZSTD:
      // The usual dictionary. A larger one is touched only as far as the block fills it.
      return 9 * kMiB + layout.block_bytes;
    default:
      // The fax codecs' runs.
      return layout.bits == 1 ? 32 * int64_t{layout.block_width} : 0;
  }
}

}  // namespace

TiffFile::~TiffFile() {
  if (tiff_ != nullptr) TIFFClose(tiff_);
}

absl::StatusOr<TiffLayout> TiffFile::Open() {
  const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(
      TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
  if (options == nullptr) throw std::bad_alloc();
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), OnError, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), OnWarning, this);
  tag_bytes_left_ = TagBudget(file_);
  // The mode turns off mapping, and the splitting of large strips. It defers the table of strips.
  tiff_ = TIFFClientOpenExt(
      "the file", "rmcD", this, Read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; },
      Seek, [](thandle_t) { return 0; },
      [](thandle_t self) -> toff_t { return static_cast<TiffFile*>(self)->file_.size(); }, nullptr,
      nullptr, options.get());
  if (tiff_ == nullptr) return Failure();
  if (!lost_tag_.empty()) {
    return ran_out_ ? Invalid(kTruncated) : Invalid("its ", lost_tag_, " tag is invalid");
  }

  TiffLayout layout{.height = Field<uint32_t>(tiff_, TIFFTAG_IMAGELENGTH),
                    .width = Field<uint32_t>(tiff_, TIFFTAG_IMAGEWIDTH),
                    .bits = Field<uint16_t>(tiff_, TIFFTAG_BITSPERSAMPLE),
                    .samples = Field<uint16_t>(tiff_, TIFFTAG_SAMPLESPERPIXEL),
                    .compression = Field<uint16_t>(tiff_, TIFFTAG_COMPRESSION),
                    .orientation = Field<uint16_t>(tiff_, TIFFTAG_ORIENTATION)};
  OPWELL_RETURN_IF_ERROR(CheckSize(layout.height, layout.width));
  if (std::ranges::count(kCompressions, layout.compression) == 0 ||
      TIFFIsCODECConfigured(layout.compression) == 0) {
    return Invalid("compression method ", layout.compression, " is not supported");
  }
  layout.has_planes =
      layout.samples > 1 && Field<uint16_t>(tiff_, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  OPWELL_RETURN_IF_ERROR(ReadColours(layout));
  OPWELL_RETURN_IF_ERROR(ReadBlocks(layout));
  is_open_ = true;
  ran_out_ = false;
  error_.clear();
  return layout;
}

absl::Status TiffFile::ReadColours(TiffLayout& layout) const {
  const auto photometric = Field<uint16_t>(tiff_, TIFFTAG_PHOTOMETRIC);
  if (photometric == PHOTOMETRIC_MINISWHITE) {
    // Pillow does not invert deeper samples.
    if (layout.bits <= 8) layout.colours = Colours::kInvertedGrey;
  } else if (photometric == PHOTOMETRIC_PALETTE) {
    layout.colours = Colours::kPalette;
  } else if (photometric == PHOTOMETRIC_RGB) {
    layout.colours = Colours::kRgb;
  } else if (photometric == PHOTOMETRIC_SEPARATED) {
    layout.colours = Colours::kCmyk;
  } else if (photometric == PHOTOMETRIC_YCBCR && layout.samples > 1) {
    const bool libjpeg_converts = layout.compression == COMPRESSION_JPEG && !layout.has_planes;
    if (libjpeg_converts) TIFFSetField(tiff_, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    layout.colours = libjpeg_converts ? Colours::kRgb : Colours::kYCbCr;
  } else if (photometric == PHOTOMETRIC_CIELAB) {
    OPWELL_RETURN_IF_ERROR(CheckCielabIsSupported());
    layout.colours = Colours::kCielab;
  } else if (photometric != PHOTOMETRIC_MINISBLACK && photometric != PHOTOMETRIC_YCBCR) {
    return Invalid("photometric interpretation ", photometric, " is not supported");
  }

  uint16_t extra_count = 0, *extras = nullptr;
  TIFFGetFieldDefaulted(tiff_, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
  if (extra_count > 0 && layout.colours <= Colours::kRgb) {
    layout.has_alpha =
        extras[0] != EXTRASAMPLE_UNSPECIFIED || (lacks_extra_samples_ && layout.samples == 4);
    layout.is_premultiplied = extras[0] == EXTRASAMPLE_ASSOCALPHA;
  }
  if (layout.samples < layout.used_samples()) return Invalid("it has too few samples per pixel");
  if (lacks_extra_samples_ && layout.samples > layout.used_samples()) {
    return Invalid("it has ", layout.samples, " samples per pixel, and does not say what they are");
  }

  const auto format = Field<uint16_t>(tiff_, TIFFTAG_SAMPLEFORMAT);
  if (format == SAMPLEFORMAT_COMPLEXINT || format == SAMPLEFORMAT_COMPLEXIEEEFP) {
    return Invalid("complex samples are not supported");
  }
  layout.is_float = format == SAMPLEFORMAT_IEEEFP;
  if (layout.is_float && (layout.bits != 32 || layout.colours != Colours::kGrey)) {
    return Invalid("floating-point samples are supported only as 32-bit grey");
  }
  layout.is_signed = format == SAMPLEFORMAT_INT && layout.bits >= 16;
  if (SupportsDepth(layout)) return absl::OkStatus();
  return Invalid(layout.bits, " bits per sample are not supported for its colours");
}

absl::Status TiffFile::ReadBlocks(TiffLayout& layout) const {
  layout.is_tiled = TIFFIsTiled(tiff_) != 0;
  layout.block_height = layout.is_tiled
                            ? Field<uint32_t>(tiff_, TIFFTAG_TILELENGTH)
                            : std::min(Field<uint32_t>(tiff_, TIFFTAG_ROWSPERSTRIP), layout.height);
  layout.block_width = layout.is_tiled ? Field<uint32_t>(tiff_, TIFFTAG_TILEWIDTH) : layout.width;
  OPWELL_RETURN_IF_ERROR(CheckSize(layout.block_height, layout.block_width));
  // max_pixels limits the work only if a block is not much larger than the picture.
  constexpr int64_t kMostSamples = 64, kUsualTileSide = 4096;
  if (layout.samples > kMostSamples)
    return Invalid("it has ", layout.samples, " samples per pixel");
  if (layout.block_height > std::max(2 * int64_t{layout.height}, kUsualTileSide) ||
      layout.block_width > std::max(2 * int64_t{layout.width}, kUsualTileSide)) {
    return Invalid("its tiles are far larger than the picture");
  }
  const int64_t row_samples =
      int64_t{layout.block_width} * (layout.has_planes ? 1 : layout.samples);
  layout.row_bytes = (row_samples * layout.bits + 7) / 8;
  constexpr int64_t kMostBlockBytes = int64_t{1} << 48;
  if (layout.row_bytes > kMostBlockBytes / layout.block_height) {
    return Invalid("it declares a size of ", layout.width, 'x', layout.height);
  }
  layout.block_bytes = layout.row_bytes * layout.block_height;
  layout.blocks = layout.is_tiled ? TIFFNumberOfTiles(tiff_) : TIFFNumberOfStrips(tiff_);
  return absl::OkStatus();
}

absl::Status TiffFile::Failure() const {
  if (ran_out_) return Invalid(is_open_ ? kTruncated : kTruncatedHeader);
  return Invalid(error_.empty() ? "its data is invalid" : error_);
}

tmsize_t TiffFile::Read(thandle_t handle, void* to, tmsize_t size) {
  TiffFile& self = *static_cast<TiffFile*>(handle);
  const std::string_view part = Part(self.file_, self.position_, size);
  if (!self.is_open_) {
    if (std::ssize(part) > self.tag_bytes_left_) return 0;
    self.tag_bytes_left_ -= std::ssize(part);
  }
  self.position_ += part.copy(static_cast<char*>(to), part.size());
  self.ran_out_ = self.ran_out_ || std::ssize(part) < size;
  return std::ssize(part);
}

toff_t TiffFile::Seek(thandle_t handle, toff_t offset, int whence) {
  TiffFile& self = *static_cast<TiffFile*>(handle);
  if (whence != SEEK_SET) offset += whence == SEEK_CUR ? self.position_ : self.file_.size();
  return self.position_ = offset;
}

int TiffFile::OnError(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
                      va_list values) {
  TiffFile& self = *static_cast<TiffFile*>(handle);
  if (self.error_.empty() || !self.is_open_) self.error_ = Formatted(format, values);
  // The fax codecs report an error, and go on.
  if (self.is_open_ && self.canvas_ != nullptr) self.canvas_->NoteDamage(self.error_);
  return 1;
}

int TiffFile::OnWarning(TIFF* /*tiff*/, void* handle, const char* module, const char* format,
                        va_list values) {
  TiffFile& self = *static_cast<TiffFile*>(handle);
  if (std::string_view(format).starts_with("Sum of Photometric")) self.lacks_extra_samples_ = true;
  const std::string_view source = module == nullptr ? "" : module;
  const std::string message = Formatted(format, values);
  const auto is_ignored = [&](const char* tag) {
    return message.ends_with(Text('"', tag, "\"; tag ignored"));
  };
  for (const char* tag : kColourTags) {
    if (is_ignored(tag)) self.lost_tag_ = tag;
  }
  if (self.canvas_ != nullptr &&
      (source == "JPEGLib" || source == "PackBitsDecode" || source.starts_with("Fax") ||
       message.starts_with("Improper JPEG strip") ||
       std::ranges::any_of(kCodingTags, is_ignored))) {
    self.canvas_->NoteDamage(message);
  }
  return 1;
}

absl::StatusOr<Header> ReadTiffHeader(std::string_view file, bool /*upright*/) {
  TiffFile tiff(file, nullptr);
  OPWELL_ASSIGN_OR_RETURN(const TiffLayout layout, tiff.Open());
  const bool is_grey = layout.colours <= Colours::kInvertedGrey;
  Header header{{layout.height, layout.width, (is_grey ? 1 : 3) + (layout.has_alpha ? 1 : 0),
                 layout.bits > 8 && !layout.is_unscaled(),
                 std::clamp<int>(layout.orientation, 1, 8)}};
  int64_t decoded = layout.block_bytes * (layout.has_planes ? layout.used_samples() : 1);
  if (layout.is_read_by_row()) decoded = layout.row_bytes;
  if (layout.colours == Colours::kYCbCr) {
    decoded = 2 * decoded + 4 * int64_t{layout.width} * layout.block_height;
  }
  // A block's compressed bytes, the table of blocks, and an unpacked row.
  const int64_t reading = std::min<int64_t>(std::ssize(file), layout.most_stored_bytes()) +
                          32 * int64_t{layout.blocks} + 16 * int64_t{layout.block_width};
  header.decoder_bytes =
      256 * kKiB + kTagGrowth * TagBudget(file) + reading + decoded + CodecBytes(layout);
  return header;
}

}  // namespace opwell::codecs
