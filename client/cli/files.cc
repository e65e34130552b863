#include "client/cli/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include <absl/strings/ascii.h>

#include "common/posix.h"
#include "common/shape.h"
#include "common/status.h"

namespace opwell::cli {
namespace {

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  std::array<char, 64 * kKiB> chunk{};
  ssize_t count = file ? 1 : -1;
  while (count > 0 && (count = read(file.get(), chunk.data(), chunk.size())) > 0) {
    bytes.append(chunk.data(), count);
  }
  if (count < 0) return SystemError("cannot read it");
  return bytes;
}

absl::Status WriteFile(const std::string& path, const std::string& bytes) {
  const std::string temporary = Text(path, '.', getpid(), ".tmp");
  std::ofstream file(temporary, std::ios::binary);
  file << bytes;
  file.close();
  if (file && std::rename(temporary.c_str(), path.c_str()) == 0) return absl::OkStatus();
  absl::Status error = SystemError("cannot write it");
  std::remove(temporary.c_str());
  return error;
}

absl::StatusOr<Tensor> Read(const std::string& path) {
  OPWELL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  if (bytes.starts_with("\x89PNG")) return DecodePng(bytes);
  if (bytes.starts_with("\xFF\xD8")) return DecodeJpeg(bytes);
  if (bytes.starts_with("\x93NUMPY")) return DecodeNpy(bytes);
  return Invalid(bytes.empty() ? "it is empty" : "it is not a PNG, JPEG or .npy file");
}

using Encoder = absl::StatusOr<std::string> (*)(const Tensor&);

absl::StatusOr<Encoder> EncoderFor(const std::string& path) {
  const std::string extension =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  if (extension == ".png") return &EncodePng;
  if (extension == ".jpg" || extension == ".jpeg") return &EncodeJpeg;
  if (extension == ".npy") return &EncodeNpy;
  return Invalid(path, ": the name must end in .png, .jpg, .jpeg or .npy");
}

absl::StatusOr<Tensor> AsPicture(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (shape.size() == 2) shape.push_back(1);
  if (shape.size() == 4 && shape[0] == 1) shape.erase(shape.begin());
  if (shape.size() == 3 && tensor.bytes() > 0) return tensor.Reshape(shape);
  return Invalid("shape ", ShapeText(tensor.shape()), " is not one picture; write a .npy file");
}

absl::Status Write(const std::string& path, Tensor tensor, Encoder encode) {
  if (encode != &EncodeNpy) {
    OPWELL_ASSIGN_OR_RETURN(tensor, AsPicture(tensor));
  }
  OPWELL_ASSIGN_OR_RETURN(const std::string bytes, encode(tensor));
  return WriteFile(path, bytes);
}

}  // namespace

absl::StatusOr<Tensor> ReadTensorFile(const std::string& path) {
  absl::StatusOr<Tensor> tensor = Read(path);
  return tensor.ok() ? tensor : Within(tensor.status(), path);
}

absl::Status CheckOutputName(const std::string& path) { return EncoderFor(path).status(); }

absl::Status WriteTensorFile(const std::string& path, const Tensor& tensor) {
  OPWELL_ASSIGN_OR_RETURN(const Encoder encode, EncoderFor(path));
  const absl::Status status = Write(path, tensor, encode);
  return status.ok() ? status : Within(status, path);
}

absl::StatusOr<Tensor> CreatePicture(DType dtype, int64_t height, int64_t width, int64_t channels) {
  const Shape shape = {height, width, channels};
  OPWELL_ASSIGN_OR_RETURN(const int64_t bytes, CheckedBytes(dtype, shape));
  if (bytes <= kMaxDecodedBytes) return Tensor::Create(dtype, shape);
  return Invalid("a picture of ", width, 'x', height, " is over the limit of ",
                 BytesText(kMaxDecodedBytes));
}

}  // namespace opwell::cli
