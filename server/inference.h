// The Open Inference Protocol, as a translation to and from Run. A model is an op.
#pragma once

#include <absl/status/statusor.h>

#include "inference/inference.pb.h"
#include "server/run_handler.h"

namespace opwelld {

// Takes the tensors out of `request`.
absl::Status ToRun(const OpList& ops, inference::ModelInferRequest& request, v1::RunRequest& run);
// Takes the tensors out of `reply`.
absl::Status FromRun(const v1::RunRequest& run, v1::RunResponse& reply,
                     inference::ModelInferResponse& response);

absl::Status Answer(const Backend& backend, const inference::ModelReadyRequest& request,
                    inference::ModelReadyResponse& response);
absl::Status Answer(const Backend& backend, const inference::ModelMetadataRequest& request,
                    inference::ModelMetadataResponse& response);
absl::Status Answer(const Backend& backend, const inference::ModelConfigRequest& request,
                    inference::ModelConfigResponse& response);
absl::Status Answer(const Backend& backend, const inference::ServerLiveRequest& request,
                    inference::ServerLiveResponse& response);
absl::Status Answer(const Backend& backend, const inference::ServerReadyRequest& request,
                    inference::ServerReadyResponse& response);
absl::Status Answer(const Backend& backend, const inference::ServerMetadataRequest& request,
                    inference::ServerMetadataResponse& response);

}  // namespace opwelld
