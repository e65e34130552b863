#include "client/cpp/piece.h"

#include <algorithm>
#include <string>
#include <utility>

#include "common/shape.h"
#include "common/status.h"
#include "proto/convert.h"

namespace opwell::internal {
namespace {

// A list this small, such as angles, is sent inline.
constexpr int64_t kLargestInlineList = 4 * kKiB;
// The alignment of each tensor in a block, here and in the daemon.
constexpr int64_t kAlignment = 64;
constexpr int64_t kInlineOutputLimit = 64 * kMiB;
// A smaller result is copied, because it would fragment its region.
constexpr int64_t kSmallestView = 64 * kKiB;

int64_t PaddedBytes(const TensorList& tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += RoundUp(tensor.bytes(), kAlignment);
  return bytes;
}

}  // namespace

absl::StatusOr<Piece> Piece::Pack(const Request& request, const Splitter& splitter, ItemRange range,
                                  SharedPool* pool, int64_t output_bytes, Deadline deadline) {
  Piece piece;
  piece.pool_ = pool;
  v1::RunRequest& message = piece.message_.head;
  message.set_partial_results(request.partial_results);
  message.set_first_item(range.begin);
  message.set_may_be_cut(true);
  if (pool == nullptr) message.set_inline_output_limit(kInlineOutputLimit);
  for (const OutputRef& output : request.outputs) {
    v1::OutputRef& ref = *message.add_outputs();
    ref.set_step(output.step);
    ref.set_name(output.name);
  }

  std::vector<TensorList> lists = splitter.Lists(range);
  auto list = lists.begin();
  std::vector<std::pair<const Tensor*, v1::Tensor*>> to_share;
  const auto add_next_list = [&](google::protobuf::RepeatedPtrField<v1::Tensor>& field) {
    const bool shared = pool != nullptr && PaddedBytes(*list) > kLargestInlineList;
    for (const Tensor& tensor : *list++) {
      v1::Tensor& out = *field.Add();
      out.set_dtype(static_cast<v1::DType>(tensor.dtype()));
      out.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
      if (shared) {
        to_share.emplace_back(&tensor, &out);
      } else if (tensor.bytes() > 0) {
        out.mutable_data()->assign(reinterpret_cast<const char*>(tensor.data()), tensor.bytes());
      }
    }
  };
  if (pool == nullptr && PaddedBytes(*list) > kLargestInlineList) {
    piece.message_.inputs = std::move(*list++);
  } else {
    add_next_list(*message.mutable_inputs());
  }
  for (const Step& step : request.steps) {
    v1::Step& out = *message.add_steps();
    out.set_op(step.op);
    for (const auto& [name, value] : step.attrs) ToProto(value, (*out.mutable_attrs())[name]);
    for (const auto& arg : step.args)
      add_next_list(*(*out.mutable_args())[arg.first].mutable_tensors());
  }
  if (pool == nullptr) return piece;

  // Most ops keep their input's size. If this space is too small, the daemon says how much it
  // needs.
  output_bytes = std::max(output_bytes, PaddedBytes(lists.front()));
  OPWELL_ASSIGN_OR_RETURN(piece.output_, pool->Allocate(RegionUse::kCalls, output_bytes, deadline));
  piece.Refer(*message.mutable_output_space(), piece.output_->place(), output_bytes);
  OPWELL_RETURN_IF_ERROR(piece.Share(to_share, deadline));
  return piece;
}

void Piece::Refer(v1::Slice& slice, const RegionPlace& place, int64_t size) {
  slice.set_region(place.region);
  slice.set_offset(place.offset);
  slice.set_size(size);
  if (std::ranges::count(regions_, place.region, &RegionPlace::region) == 0)
    regions_.push_back(place);
}

absl::Status Piece::Share(const std::vector<std::pair<const Tensor*, v1::Tensor*>>& slots,
                          Deadline deadline) {
  int64_t to_copy = 0;
  for (const auto& [tensor, out] : slots) {
    const std::optional<RegionPlace> place = pool_->Locate(tensor->data(), tensor->bytes());
    if (place && place->offset % SizeOf(tensor->dtype()) == 0) {
      Refer(*out->mutable_slice(), *place, tensor->bytes());
    } else {
      to_copy += RoundUp(tensor->bytes(), kAlignment);
    }
  }
  if (to_copy == 0) return absl::OkStatus();

  OPWELL_ASSIGN_OR_RETURN(inputs_, pool_->Allocate(RegionUse::kCalls, to_copy, deadline));
  const RegionPlace start = inputs_->place();
  int64_t used = 0;
  for (const auto& [tensor, out] : slots) {
    if (out->has_slice()) continue;
    std::copy_n(tensor->data(), tensor->bytes(), inputs_->data() + used);
    Refer(*out->mutable_slice(), {start.region, start.offset + used, start.connection},
          tensor->bytes());
    used += RoundUp(tensor->bytes(), kAlignment);
  }
  return absl::OkStatus();
}

absl::StatusOr<Response> Piece::Unpack(v1::RunResponse& reply) {
  Response response{.queue_time = std::chrono::nanoseconds(reply.queue_nanoseconds()),
                    .run_time = std::chrono::nanoseconds(reply.run_nanoseconds()),
                    .batch_size = reply.batch_size()};
  for (const v1::ItemError& error : reply.errors()) {
    response.errors.push_back(
        {error.item(), absl::Status(static_cast<absl::StatusCode>(error.code()), error.message())});
  }
  for (const v1::ItemError& warning : reply.warnings()) {
    response.warnings.push_back({warning.item(), warning.message()});
  }
  for (v1::TensorList& list : *reply.mutable_outputs()) {
    TensorList& tensors = response.outputs.emplace_back();
    for (v1::Tensor& tensor : *list.mutable_tensors()) {
      OPWELL_ASSIGN_OR_RETURN(tensors.emplace_back(), UnpackTensor(tensor));
    }
  }
  if (shared()) OPWELL_RETURN_IF_ERROR(KeepOrCopy(response.outputs));
  return response;
}

absl::StatusOr<Tensor> Piece::UnpackTensor(v1::Tensor& message) const {
  static const absl::Status kMalformed = absl::InternalError("the daemon sent a malformed tensor");
  const std::optional<DType> dtype = DTypeFromNumber(message.dtype());
  Shape shape(message.shape().begin(), message.shape().end());
  if (!dtype || shape.empty()) return kMalformed;
  OPWELL_ASSIGN_OR_RETURN(const int64_t bytes, CheckedBytes(*dtype, shape));
  if (!shared()) {
    if (std::ssize(message.data()) != bytes) return kMalformed;
    const auto owner = std::make_shared<std::string>(std::move(*message.mutable_data()));
    return Tensor::Wrap(*dtype, std::move(shape), owner->data(), owner);
  }
  const int64_t offset = message.slice().offset() - output_->place().offset;
  if (offset < 0 || offset > output_->size() - bytes) return kMalformed;
  return Tensor::Wrap(*dtype, std::move(shape), output_->data() + offset);
}

absl::Status Piece::KeepOrCopy(std::vector<TensorList>& outputs) {
  std::vector<Tensor*> tensors;
  for (TensorList& list : outputs) {
    for (Tensor& tensor : list) tensors.push_back(&tensor);
  }
  std::ranges::sort(tensors, {}, &Tensor::data);
  std::vector<Tensor*> to_keep, to_copy;
  std::vector<ByteRange> parts;
  for (Tensor* tensor : tensors) {
    const int64_t begin = tensor->data() - output_->data();
    const bool keep =
        tensor->bytes() >= kSmallestView && (parts.empty() || parts.back().end <= begin);
    (keep ? to_keep : to_copy).push_back(tensor);
    if (keep) parts.push_back({begin, begin + tensor->bytes()});
  }
  const std::vector<std::shared_ptr<SharedPool::Block>> owners = pool_->TryHold(*output_, parts);
  if (owners.empty()) to_copy = tensors;
  for (Tensor* tensor : to_copy) {
    OPWELL_ASSIGN_OR_RETURN(Tensor copy, Tensor::Create(tensor->dtype(), tensor->shape()));
    std::copy_n(tensor->data(), tensor->bytes(), copy.data());
    *tensor = std::move(copy);
  }
  for (size_t i = 0; i < owners.size(); ++i) {
    Tensor& tensor = *to_keep[i];
    OPWELL_ASSIGN_OR_RETURN(tensor,
                            Tensor::Wrap(tensor.dtype(), tensor.shape(), tensor.data(), owners[i]));
  }
  return absl::OkStatus();
}

// The daemon only reads the other regions, and nobody will see what it computes from them.
void Piece::Abandon() {
  if (shared()) pool_->Retire(output_->place().region);
}

void Piece::RetireRegions() {
  for (const RegionPlace& place : regions_) pool_->Retire(place.region);
  pool_->RetireDisconnected();
}

}  // namespace opwell::internal
