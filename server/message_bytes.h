// Converts between messages and gRPC's buffers, with few copies.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include <absl/status/status.h>
#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "server/tensor_pool.h"

namespace opwelld {

// Empties `bytes`. At most two copies of the message exist at a time. `pooled` is only for a
// RunRequest, whose inputs then go to its pool if they can.
absl::Status ParseRequest(grpc::ByteBuffer& bytes, google::protobuf::Message& request,
                          PooledTensors* pooled);

// This is called with the memory that a large reply takes. Its result is destroyed when gRPC has
// freed the reply.
using CountReply = std::function<std::shared_ptr<void>(int64_t bytes)>;

// Serializes a reply without copying its large tensors: the buffer keeps `reply` for as long as
// gRPC needs them. `outputs` is empty, or has the data of all of a RunResponse's tensors.
grpc::ByteBuffer ReplyBytes(std::unique_ptr<google::protobuf::Message> reply, PooledData outputs,
                            const CountReply& count);

}  // namespace opwelld
