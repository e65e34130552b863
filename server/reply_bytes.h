#pragma once

#include <grpcpp/support/byte_buffer.h>

#include "opwell/v1/opwell.pb.h"

namespace opwelld {

// Serializes a reply without copying its large tensors: the buffer takes them out of `response`,
// and keeps them for as long as gRPC needs them.
grpc::ByteBuffer TakeReplyBytes(opwell::v1::RunResponse& response);

}  // namespace opwelld
