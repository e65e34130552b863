#include "client/cpp/run_message.h"

#include <string>
#include <utility>

#include <google/protobuf/io/coded_stream.h>

namespace opwell::internal {
namespace {

// Copying a smaller tensor is faster than sharing it.
constexpr int64_t kSmallestShared = 16 << 10;
constexpr size_t kLongestVarint = 10;

// Appends the tag and the length of a field that has `bytes` bytes.
void BeginField(int number, size_t bytes, std::string& out) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  uint8_t start[2 * kLongestVarint];
  uint8_t* end = CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, start);
  out.append(start, CodedOutputStream::WriteVarint64ToArray(bytes, end));
}

}  // namespace

int64_t RunMessage::bytes() const {
  size_t total = head.ByteSizeLong();
  for (const Tensor& tensor : inputs) {
    total += tensor.bytes() + kLongestVarint * (tensor.shape().size() + 2);
  }
  return static_cast<int64_t>(total);
}

std::vector<RunMessage::Chunk> RunMessage::Serialize() const {
  std::vector<Chunk> chunks;
  std::string copied;
  const auto end_copied_chunk = [&] {
    const auto owner = std::make_shared<std::string>(std::exchange(copied, {}));
    chunks.push_back({std::as_bytes(std::span(*owner)), owner});
  };
  for (const Tensor& tensor : inputs) {
    v1::Tensor description;
    description.set_dtype(static_cast<v1::DType>(tensor.dtype()));
    description.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
    std::string before_data = description.SerializeAsString();
    const auto bytes = static_cast<size_t>(tensor.bytes());
    BeginField(v1::Tensor::kDataFieldNumber, bytes, before_data);
    BeginField(v1::RunRequest::kInputsFieldNumber, before_data.size() + bytes, copied);
    copied += before_data;
    if (tensor.owner() != nullptr && tensor.bytes() >= kSmallestShared) {
      end_copied_chunk();
      chunks.push_back({{tensor.data(), bytes}, tensor.owner()});
    } else if (bytes > 0) {
      copied.append(reinterpret_cast<const char*>(tensor.data()), bytes);
      // A longer string would be copied again each time that it grew.
      if (std::ssize(copied) >= kSmallestShared) end_copied_chunk();
    }
  }
  // The daemon reads inputs faster if they come first.
  copied += head.SerializeAsString();
  if (!copied.empty()) end_copied_chunk();
  return chunks;
}

}  // namespace opwell::internal
