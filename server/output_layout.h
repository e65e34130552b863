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

  // The bytes that the outputs need in the offered space, or in the response if none was offered.
  int64_t bytes() const { return bytes_; }

  // Describes the outputs in `response`, and points the job at their memory.
  void Bind(v1::RunResponse& response) const;

 private:
  // Consecutive items whose outputs have the same dtype and shape, and so form one tensor.
  struct Run {
    int output;
    int begin, end;
    int64_t offset;
  };

  Operand OperandOf(int output, int item) const;

  const DecodedRequest& request_;
  Job& job_;
  std::vector<Run> runs_;
  int64_t bytes_ = 0;
};

}  // namespace opwelld
