#include "server/rpc_methods.h"

#include <array>
#include <utility>

#include "proto/convert.h"
#include "server/inference.h"

namespace opwelld {
namespace {

using google::protobuf::Message;
using Done = RunHandler::Done;

template <class Request, class Reply>
class Messages : public Exchange {
 public:
  Message& request() final { return request_; }
  std::unique_ptr<Message> TakeReply() final { return std::move(reply_); }

 protected:
  Request request_;
  std::unique_ptr<Reply> reply_ = std::make_unique<Reply>();
};

class Run final : public Messages<v1::RunRequest, v1::RunResponse> {
 public:
  PooledTensors* pooled() override { return &handler_.pooled(); }
  void Start(const CallContext& context, Done done) override {
    handler_.Start(context.backend, request_, context.client, context.deadline, *reply_,
                   std::move(done), context.reserve_reply);
  }
  void Cancel() override { handler_.Cancel(); }

 private:
  RunHandler handler_;
};

class Infer final : public Messages<inference::ModelInferRequest, inference::ModelInferResponse> {
 public:
  void Start(const CallContext& context, Done done) override {
    const Backend& backend = context.backend;
    if (const absl::Status status =
            UnlessOutOfMemory([&] { return ToRun(backend.ops, request_, run_); });
        !status.ok()) {
      backend.metrics.Count({nullptr, status.code()});
      return done(status);
    }
    reply_->set_id(request_.id());
    // The queue counts only the converted tensors. Clear would keep the memory.
    inference::ModelInferRequest().Swap(&request_);
    handler_.Start(
        backend, run_, context.client, context.deadline, result_,
        [this, done = std::move(done)](const absl::Status& status) {
          done(status.ok() ? FromRun(run_, result_, *reply_) : status);
        },
        context.reserve_reply);
  }
  void Cancel() override { handler_.Cancel(); }

 private:
  v1::RunRequest run_;
  v1::RunResponse result_;
  RunHandler handler_;
};

template <class Request, class Response>
absl::Status Fill(const CallContext& context, const Request& request, Response& response) {
  return Answer(context.backend, request, response);
}

absl::Status Fill(const CallContext& /*context*/, const v1::PingRequest& /*request*/,
                  v1::PingResponse& /*response*/) {
  return absl::OkStatus();
}

absl::Status Fill(const CallContext& context, const v1::ListOpsRequest& /*request*/,
                  v1::ListOpsResponse& response) {
  for (const OpDef& op : context.backend.ops) {
    v1::OpSchema& schema = *response.add_ops();
    opwell::ToProto(op.schema, schema);
    schema.set_unavailable(std::string(context.backend.CheckAvailable(op).message()));
  }
  return absl::OkStatus();
}

absl::Status Fill(const CallContext& context, const v1::GetInfoRequest& /*request*/,
                  v1::GetInfoResponse& response) {
  opwell::ToProto(context.describe(), response);
  return absl::OkStatus();
}

// A method that answers at once.
template <class Request, class Reply>
class Query final : public Messages<Request, Reply> {
 public:
  void Start(const CallContext& context, Done done) override {
    done(Fill(context, this->request_, *this->reply_));
  }
};

template <class Kind>
std::unique_ptr<Exchange> Begin() {
  return std::make_unique<Kind>();
}

}  // namespace

std::span<const RpcMethod> OpwellMethods() {
  static constexpr std::array<RpcMethod, 4> kMethods = {{
      {"/opwell.v1.Opwell/Run", Begin<Run>},
      {"/opwell.v1.Opwell/ListOps", Begin<Query<v1::ListOpsRequest, v1::ListOpsResponse>>},
      {"/opwell.v1.Opwell/GetInfo", Begin<Query<v1::GetInfoRequest, v1::GetInfoResponse>>},
      {"/opwell.v1.Opwell/Ping", Begin<Query<v1::PingRequest, v1::PingResponse>>},
  }};
  return kMethods;
}

std::span<const RpcMethod> InferenceMethods() {
  namespace in = inference;
  static constexpr std::array<RpcMethod, 7> kMethods = {{
      {"/inference.GRPCInferenceService/ModelInfer", Begin<Infer>},
      {"/inference.GRPCInferenceService/ServerLive",
       Begin<Query<in::ServerLiveRequest, in::ServerLiveResponse>>, true},
      {"/inference.GRPCInferenceService/ServerReady",
       Begin<Query<in::ServerReadyRequest, in::ServerReadyResponse>>, true},
      {"/inference.GRPCInferenceService/ModelReady",
       Begin<Query<in::ModelReadyRequest, in::ModelReadyResponse>>, true},
      {"/inference.GRPCInferenceService/ServerMetadata",
       Begin<Query<in::ServerMetadataRequest, in::ServerMetadataResponse>>},
      {"/inference.GRPCInferenceService/ModelMetadata",
       Begin<Query<in::ModelMetadataRequest, in::ModelMetadataResponse>>},
      {"/inference.GRPCInferenceService/ModelConfig",
       Begin<Query<in::ModelConfigRequest, in::ModelConfigResponse>>},
  }};
  return kMethods;
}

}  // namespace opwelld
