#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "opwell/schema.h"
#include "opwell/tensor.h"

namespace opwell {

// opwell/steps.h builds these for the built-in ops.
struct Step {
  std::string op;
  AttrMap attrs;
  // Each has an item for every input item, or a single one that they share.
  std::map<std::string, TensorList> args;
};

struct OutputRef {
  // If negative, counted from the end.
  int step = -1;
  // Empty for the step's first output.
  std::string name;
};

struct Request {
  TensorList inputs;
  // The first output of each feeds the next, on the device.
  std::vector<Step> steps;
  // If there are none, the first output of the last step.
  std::vector<OutputRef> outputs;
  // Report an item's error in the response, and do not fail the call.
  bool partial_results = false;
  // In place of the client's.
  std::optional<std::chrono::nanoseconds> timeout;
};

struct ItemError {
  int64_t item;
  absl::Status status;
};

struct Response {
  // One for each output asked for, with every item in order. A failed item is all zeros, or of
  // shape [0] if it could not be planned. They stay valid after the client or the daemon is gone.
  std::vector<TensorList> outputs;
  std::vector<ItemError> errors;
  // In the daemon. If the request went in pieces, each is the largest among them.
  std::chrono::nanoseconds queue_time{};
  std::chrono::nanoseconds run_time{};
  int batch_size = 0;
};

}  // namespace opwell
