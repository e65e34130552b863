#include <png.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csetjmp>
#include <new>
#include <string>

#include "client/cli/files.h"
#include "common/status.h"

namespace opwell::cli {
namespace {

// By channel count, from 1.
constexpr std::array kColourTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                     PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};

// libpng can report an error only by a jump, so nothing between Encode and it has a destructor.
class Encoder {
 public:
  Encoder()
      : png_(png_create_write_struct(PNG_LIBPNG_VER_STRING, this, Fail, Note)),
        info_(png_create_info_struct(png_)) {}
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  ~Encoder() { png_destroy_write_struct(&png_, &info_); }

  absl::StatusOr<std::string> Encode(const Tensor& image) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) return Invalid("cannot encode PNG: ", problem_);
    const Shape& shape = image.shape();
    png_set_write_fn(png_, this, Write, [](png_structp) {});
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_IHDR(png_, info_, shape[1], shape[0], 8 * SizeOf(image.dtype()),
                 kColourTypes[shape[2] - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png_, info_);
    if (std::endian::native == std::endian::little) png_set_swap(png_);
    const auto* rows = reinterpret_cast<const png_byte*>(image.data());
    for (int64_t y = 0; y < shape[0]; ++y) png_write_row(png_, rows + image.bytes() / shape[0] * y);
    png_write_end(png_, nullptr);
    return std::move(file_);
  }

 private:
  static void Write(png_structp png, png_bytep bytes, size_t size) {
    static_cast<Encoder*>(png_get_io_ptr(png))->file_.append(reinterpret_cast<char*>(bytes), size);
  }

  // A warning gives the detail, and the error that follows it only says which chunk is invalid.
  static void Note(png_structp png, const char* text) {
    std::string& problem = static_cast<Encoder*>(png_get_error_ptr(png))->problem_;
    if (problem.empty()) problem = text;
  }

  static void Fail(png_structp png, const char* text) {
    Note(png, text);
    png_longjmp(png, 1);
  }

  std::string file_, problem_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

absl::StatusOr<std::string> EncodePng(const Tensor& image) {
  const int64_t channels = image.shape()[2];
  if (channels > std::ssize(kColourTypes)) {
    return Invalid("PNG cannot hold ", channels, " channels; write a .npy file");
  }
  Tensor samples = image;
  const auto fits = [](int32_t value) { return value >= 0 && value <= UINT16_MAX; };
  if (image.dtype() == DType::kInt32 && std::ranges::all_of(image.As<int32_t>(), fits)) {
    OPWELL_ASSIGN_OR_RETURN(samples, Tensor::Create(DType::kUint16, image.shape()));
    std::ranges::copy(image.As<int32_t>(), samples.As<uint16_t>().begin());
  } else if (image.dtype() != DType::kUint8 && image.dtype() != DType::kUint16) {
    return Invalid("PNG holds uint8, uint16, or int32 from 0 to 65535, but not this ",
                   image.dtype(), " picture; write a .npy file");
  }
  return Encoder().Encode(samples);
}

}  // namespace opwell::cli
