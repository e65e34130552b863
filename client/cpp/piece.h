#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cpp/run_message.h"
#include "client/cpp/shared_pool.h"
#include "client/cpp/splitter.h"
#include "opwell/request.h"
#include "opwell/v1/opwell.pb.h"

namespace opwell::internal {

// Some items of a request as one message, with the shared memory that it names.
class Piece {
 public:
  // Without a pool, everything goes inline and this cannot fail. `output_bytes` is the least
  // space to offer.
  static absl::StatusOr<Piece> Pack(const Request& request, const Splitter& splitter,
                                    ItemRange range, SharedPool* pool, int64_t output_bytes,
                                    Deadline deadline);

  // The piece does not need its message once that is sent.
  RunMessage TakeMessage() { return std::move(message_); }
  int64_t message_bytes() const { return message_.bytes(); }
  bool shared() const { return output_ != nullptr; }

  // Takes the inline tensors out of `reply`.
  absl::StatusOr<Response> Unpack(v1::RunResponse& reply);

  // Call this when the daemon may still be writing the outputs.
  void Abandon();
  // Call this when the daemon no longer knows the regions.
  void RetireRegions();

 private:
  // `slots` are the message's tensors, which get their payloads here.
  absl::Status Share(const std::vector<std::pair<const Tensor*, v1::Tensor*>>& slots,
                     Deadline deadline);
  void Refer(v1::Slice& slice, const RegionPlace& place, int64_t size);
  // A tensor in shared memory is valid only until it has been through KeepOrCopy.
  absl::StatusOr<Tensor> UnpackTensor(v1::Tensor& message) const;
  // Gives each tensor its own part of the output block, or its own copy.
  absl::Status KeepOrCopy(std::vector<TensorList>& outputs);

  RunMessage message_;
  SharedPool* pool_ = nullptr;
  std::shared_ptr<SharedPool::Block> inputs_, output_;
  // One place in each region that the message names.
  std::vector<RegionPlace> regions_;
};

}  // namespace opwell::internal
