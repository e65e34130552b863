#include "server/message_bytes.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "common/posix.h"
#include "common/process.h"
#include "common/status.h"
#include "inference/inference.pb.h"
#include "opwell/v1/opwell.pb.h"

namespace opwelld {
namespace {

namespace io = google::protobuf::io;
namespace v1 = opwell::v1;
using google::protobuf::Message;

// Copying a shorter field is faster than sharing it.
constexpr int kShortestShared = 16 << 10;
// When protobuf parses from a stream, it grows a longer field by doubling, which takes up to three
// times the field's size.
constexpr size_t kLongestStreamed = 50'000'000;

constexpr uint32_t VarintTag(int field) { return field << 3; }
constexpr uint32_t BytesTag(int field) { return field << 3 | 2; }

// Everything that a reply's slices point into.
struct ReplyMemory {
  // This is destroyed last.
  std::shared_ptr<void> charge;
  std::unique_ptr<Message> message;
  std::vector<std::string> raw_outputs;
  std::shared_ptr<std::byte> pooled;
  std::deque<std::string> copies;
};

// Protobuf passes this stream, zero-copy, the fields that do not fit in the stream's last buffer.
class SliceStream final : public io::ZeroCopyOutputStream {
 public:
  explicit SliceStream(std::shared_ptr<ReplyMemory> memory) : memory_(std::move(memory)) {}

  bool Next(void** data, int* size) override {
    EndCopiedSlice();
    copied_.resize(kShortestShared);
    *data = copied_.data();
    *size = kShortestShared;
    return true;
  }
  void BackUp(int count) override { copied_.resize(copied_.size() - count); }
  int64_t ByteCount() const override { return sliced_bytes_ + std::ssize(copied_); }
  bool AllowsAliasing() const override { return true; }

  bool WriteAliasedRaw(const void* data, int size) override {
    EndCopiedSlice();
    AddSlice(data, size);
    return true;
  }

  grpc::ByteBuffer Finish(const CountReply& count) {
    EndCopiedSlice();
    const bool all_copied = copied_bytes_ == sliced_bytes_;
    if (all_copied) {
      memory_->message = nullptr;
      memory_->raw_outputs.clear();
      memory_->pooled = nullptr;
    }
    memory_->charge = count(sliced_bytes_ + (all_copied ? 0 : copied_bytes_));
    return {slices_.data(), slices_.size()};
  }

 private:
  void AddSlice(const void* data, size_t size) {
    using Owner = std::shared_ptr<ReplyMemory>;
    const auto release = [](void* owner) { delete static_cast<Owner*>(owner); };
    slices_.emplace_back(const_cast<void*>(data), size, release, new Owner(memory_));
    sliced_bytes_ += static_cast<int64_t>(size);
  }

  void EndCopiedSlice() {
    if (copied_.empty()) return;
    const std::string& copy = memory_->copies.emplace_back(copied_);
    AddSlice(copy.data(), copy.size());
    copied_bytes_ += std::ssize(copy);
    copied_.clear();
  }

  std::shared_ptr<ReplyMemory> memory_;
  std::string copied_;
  std::vector<grpc::Slice> slices_;
  int64_t sliced_bytes_ = 0, copied_bytes_ = 0;
};

absl::StatusOr<bool> ParseFlattened(grpc::ByteBuffer& bytes, Message& request) {
  const auto size = static_cast<int>(bytes.Length());
  OPWELL_ASSIGN_OR_RETURN(const opwell::Mapping flat, opwell::MapPrivate(size));
  std::vector<grpc::Slice> slices;
  if (!bytes.Dump(&slices).ok()) return false;
  bytes.Clear();
  auto* end = reinterpret_cast<uint8_t*>(flat.get());
  for (const grpc::Slice& slice : slices) end = std::ranges::copy(slice, end).out;
  slices.clear();
  opwell::ReturnSpareMemory();
  return request.ParseFromArray(flat.get(), size);
}

// Reads a tensor that is laid out as protobuf writes one with inline data, to the start of `space`.
std::optional<std::span<std::byte>> ReadTensor(io::CodedInputStream& in, v1::Tensor& tensor,
                                               std::span<std::byte> space) {
  uint32_t dtype = 0;
  int length = 0;
  if (in.ReadTag() != VarintTag(v1::Tensor::kDtypeFieldNumber) || !in.ReadVarint32(&dtype) ||
      in.ReadTag() != BytesTag(v1::Tensor::kShapeFieldNumber) || !in.ReadVarintSizeAsInt(&length) ||
      length > in.BytesUntilLimit()) {
    return std::nullopt;
  }
  tensor.set_dtype(static_cast<v1::DType>(dtype));
  const io::CodedInputStream::Limit outer = in.PushLimit(length);
  for (uint64_t size = 0; in.BytesUntilLimit() > 0; tensor.add_shape(static_cast<int64_t>(size))) {
    if (!in.ReadVarint64(&size)) return std::nullopt;
  }
  in.PopLimit(outer);
  if (in.ReadTag() != BytesTag(v1::Tensor::kDataFieldNumber) || !in.ReadVarintSizeAsInt(&length) ||
      length != in.BytesUntilLimit() || length > std::ssize(space) ||
      !in.ReadRaw(space.data(), length)) {
    return std::nullopt;
  }
  return space.first(length);
}

// Reads the inputs that begin a message into the pool, and leaves the rest to protobuf. Returns
// false if the pool has no room, or the message is unusual or invalid.
bool ParseToPool(grpc::ByteBuffer& bytes, v1::RunRequest& request, PooledTensors& pooled) {
  const auto message_bytes = static_cast<int>(bytes.Length());
  // The rest is for alignment.
  const int64_t block_bytes =
      RoundUp(int64_t{message_bytes} + message_bytes / 64, PooledData::kAlignment);
  PooledData inputs{pooled.pool->Allocate(block_bytes)};
  if (inputs.block == nullptr) return false;
  std::span<std::byte> space(inputs.block.get(), block_bytes);

  grpc::ProtoBufferReader reader(&bytes);
  io::CodedInputStream in(&reader);
  std::ignore = in.PushLimit(message_bytes);
  const void* next = nullptr;
  int length = 0;
  // ExpectTag looks only at the buffer, which GetDirectBufferPointer refills.
  while (in.GetDirectBufferPointer(&next, &length) &&
         in.ExpectTag(BytesTag(v1::RunRequest::kInputsFieldNumber))) {
    if (!in.ReadVarintSizeAsInt(&length) || length > in.BytesUntilLimit()) return false;
    const io::CodedInputStream::Limit outer = in.PushLimit(length);
    const std::optional<std::span<std::byte>> data = ReadTensor(in, *request.add_inputs(), space);
    if (!data) return false;
    in.PopLimit(outer);
    inputs.tensors.push_back(*data);
    space = space.subspan(RoundUp(std::ssize(*data), PooledData::kAlignment));
  }
  if (!request.MergeFromCodedStream(&in) || !in.ConsumedEntireMessage()) return false;
  if (!inputs.tensors.empty()) pooled.inputs = std::move(inputs);
  return true;
}

void BeginField(int field, size_t bytes, io::CodedOutputStream& out) {
  out.WriteTag(BytesTag(field));
  out.WriteVarint64(bytes);
}

// For a field with a one-byte tag.
size_t FieldBytes(size_t bytes) { return 1 + io::CodedOutputStream::VarintSize64(bytes) + bytes; }

// Writes the response's outputs with their data, and removes them from it.
void WriteOutputs(v1::RunResponse& response, const PooledData& pooled, io::CodedOutputStream& out) {
  const auto bytes_of = [](const v1::Tensor& tensor, std::span<std::byte> data) {
    return tensor.ByteSizeLong() + FieldBytes(data.size());
  };
  auto data = pooled.tensors.begin();
  for (const v1::TensorList& list : response.outputs()) {
    size_t list_bytes = 0;
    for (int i = 0; i < list.tensors_size(); ++i) {
      list_bytes += FieldBytes(bytes_of(list.tensors(i), data[i]));
    }
    BeginField(v1::RunResponse::kOutputsFieldNumber, list_bytes, out);
    for (const v1::Tensor& tensor : list.tensors()) {
      BeginField(v1::TensorList::kTensorsFieldNumber, bytes_of(tensor, *data), out);
      tensor.SerializeWithCachedSizes(&out);
      BeginField(v1::Tensor::kDataFieldNumber, data->size(), out);
      out.WriteRawMaybeAliased(data->data(), static_cast<int>(data->size()));
      ++data;
    }
  }
  response.clear_outputs();
}

}  // namespace

absl::Status ParseRequest(grpc::ByteBuffer& bytes, Message& request, PooledTensors* pooled) {
  bool parsed = false;
  if (pooled != nullptr && ParseToPool(bytes, static_cast<v1::RunRequest&>(request), *pooled)) {
    parsed = true;
  } else if (bytes.Length() > kLongestStreamed) {
    OPWELL_ASSIGN_OR_RETURN(parsed, ParseFlattened(bytes, request));
  } else {
    grpc::ProtoBufferReader reader(&bytes);
    parsed = reader.status().ok() && request.ParseFromZeroCopyStream(&reader);
  }
  bytes.Clear();
  if (parsed) return absl::OkStatus();
  return absl::InternalError(opwell::Text("the message is not a valid ", request.GetTypeName()));
}

grpc::ByteBuffer ReplyBytes(std::unique_ptr<Message> reply, PooledData outputs,
                            const CountReply& count) {
  if (const size_t bytes = reply->ByteSizeLong();
      bytes < kShortestShared && outputs.block == nullptr) {
    const grpc::Slice whole(bytes);
    std::ignore = reply->SerializeWithCachedSizesToArray(const_cast<uint8_t*>(whole.begin()));
    return {&whole, 1};
  }
  const auto memory = std::make_shared<ReplyMemory>();
  // Protobuf would copy a repeated field of bytes, so these are written separately.
  using InferResponse = inference::ModelInferResponse;
  if (auto* inferred = dynamic_cast<InferResponse*>(reply.get())) {
    auto& raw = *inferred->mutable_raw_output_contents();
    std::ranges::move(raw, std::back_inserter(memory->raw_outputs));
    raw.Clear();
  }
  memory->message = std::move(reply);
  SliceStream slices(memory);
  {
    io::CodedOutputStream coded(&slices);
    coded.EnableAliasing(true);
    if (outputs.block != nullptr) {
      WriteOutputs(static_cast<v1::RunResponse&>(*memory->message), outputs, coded);
      memory->pooled = std::move(outputs.block);
    }
    std::ignore = memory->message->SerializeToCodedStream(&coded);
    for (const std::string& output : memory->raw_outputs) {
      BeginField(InferResponse::kRawOutputContentsFieldNumber, output.size(), coded);
      coded.WriteRawMaybeAliased(output.data(), static_cast<int>(output.size()));
    }
  }
  return slices.Finish(count);
}

}  // namespace opwelld
