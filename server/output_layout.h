#pragma once

#include <cstdint>
#include <vector>

#include "opwell/v1/opwell.pb.h"
#include "scheduler/job.h"
#include "server/request_decoder.h"

namespace opwelld {

// Where the outputs that a request asked for will go.
class OutputLayout {
 public:
  OutputLayout(const DecodedRequest& request, Job& job);

  // The bytes that the outputs need in the offered space, and in the response.
  int64_t space_bytes() const { return space_bytes_; }
  int64_t inline_bytes() const { return inline_bytes_; }

  // Describes the outputs in `response`, and points the job at their memory. Inline outputs go to
  // `pooled` if its pool has room for them.
  void Bind(v1::RunResponse& response, PooledTensors& pooled) const;

 private:
  // Consecutive items whose outputs have the same dtype and shape, and so form one tensor.
  struct Run {
    int output;
    int begin, end;
    // In the region, unless the output is inline.
    int64_t offset;
  };

  bool IsInline(int output) const;
  Operand OperandOf(int output, int item) const;

  const DecodedRequest& request_;
  Job& job_;
  std::vector<Run> runs_;
  int64_t space_bytes_ = 0, inline_bytes_ = 0;
};

}  // namespace opwelld
