// On a completion queue, not the callback API: in gRPC 1.51 that API's threads take to sleeping
// for 100 ms at a time once the server has been idle for a second.
#include "server/rpc_server.h"

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "common/address.h"
#include "opwell/v1/opwell.grpc.pb.h"
#include "proto/convert.h"
#include "server/health_service.h"
#include "server/log.h"
#include "server/run_handler.h"

namespace opwelld {
namespace {

using Service = v1::Opwell::AsyncService;
// What the queue hands back. The argument says whether the operation succeeded.
using Tag = std::function<void(bool)>;

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

std::string ClientOf(const grpc::ServerContext& context) {
  constexpr size_t kLongestId = 64;
  const auto found = context.client_metadata().find(opwell::kClientIdKey);
  if (found == context.client_metadata().end()) return context.peer();
  return {found->second.data(), std::min(found->second.size(), kLongestId)};
}

Time DeadlineOf(const grpc::ServerContext& context) {
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return left > std::chrono::years(1) ? Time::max() : std::chrono::steady_clock::now() + left;
}

class GrpcServer final : public RpcServer {
 public:
  explicit GrpcServer(const Backend& backend) : backend_(backend) {}

  absl::Status Listen(const std::vector<std::string>& addresses, int threads);
  const std::vector<std::string>& addresses() const override { return addresses_; }
  void Stop(std::chrono::seconds grace) override;

 private:
  template <class Method>
  class Call;

  // Keeps one more call of the method ready for a caller.
  template <class Method>
  void Expect() {
    const std::scoped_lock lock(mutex_);
    if (stopping_) return;
    ++calls_;
    (new Call<Method>(*this))->Await();
  }

  void CallEnded() {
    const std::scoped_lock lock(mutex_);
    if (--calls_ == 0) no_calls_.notify_all();
  }

  void Poll() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_->Next(&tag, &ok)) (*static_cast<Tag*>(tag))(ok);
  }

  const Backend backend_;
  Service service_;
  HealthService health_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::string> addresses_;
  std::mutex mutex_;
  std::condition_variable no_calls_;
  int calls_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

// One unary call. It deletes itself once it is answered and gRPC is done with it.
template <class Method>
class GrpcServer::Call {
 public:
  explicit Call(GrpcServer& server) : server_(server) {}

  void Await() {
    context_.AsyncNotifyWhenDone(&on_over_);
    (server_.service_.*Method::kRequest)(&context_, &request_, &responder_, server_.queue_.get(),
                                         server_.queue_.get(), &on_arrival_);
  }

 private:
  void Arrived(bool ok) {
    // A call that never began gets neither of its other events.
    if (!ok) return End();
    server_.Expect<Method>();
    method_.Start(server_.backend_, context_, request_, response_,
                  [this](const absl::Status& status) { Answer(status); });
  }

  void Answer(const absl::Status& status) {
    if (status.ok()) return responder_.Finish(response_, grpc::Status::OK, &on_answered_);
    LogDebug("refused a call: ", status);
    responder_.FinishWithError(ToGrpc(status), &on_answered_);
  }

  void CountEvent() {
    if (--events_left_ == 0) End();
  }

  void End() {
    GrpcServer& server = server_;
    delete this;
    server.CallEnded();
  }

  GrpcServer& server_;
  grpc::ServerContext context_;
  typename Method::Request request_;
  typename Method::Response response_;
  grpc::ServerAsyncResponseWriter<typename Method::Response> responder_{&context_};
  Method method_;
  std::atomic<int> events_left_ = 2;
  Tag on_arrival_ = [this](bool ok) { Arrived(ok); };
  Tag on_answered_ = [this](bool) { CountEvent(); };
  Tag on_over_ = [this](bool) {
    if (context_.IsCancelled()) method_.Cancel();
    CountEvent();
  };
};

struct RunMethod : RunHandler {
  using Request = v1::RunRequest;
  using Response = v1::RunResponse;
  static constexpr auto kRequest = &Service::RequestRun;

  void Start(const Backend& backend, const grpc::ServerContext& context, const Request& request,
             Response& response, Done done) {
    RunHandler::Start(backend, request, ClientOf(context), DeadlineOf(context), response,
                      std::move(done));
  }
};

void Fill(const Backend& /*backend*/, v1::PingResponse& /*response*/) {}

void Fill(const Backend& backend, v1::ListOpsResponse& response) {
  for (const OpDef& op : backend.ops) {
    v1::OpSchema& schema = *response.add_ops();
    opwell::ToProto(op.schema, schema);
    if (op.library == nullptr) continue;
    schema.set_unavailable(std::string(backend.device.LoadLibrary(op.library).message()));
  }
}

void Fill(const Backend& backend, v1::GetInfoResponse& response) {
  opwell::DaemonInfo info{.version = OPWELL_VERSION,
                          .shared_memory_bytes = backend.regions.used_bytes(),
                          .shared_memory_limit_bytes = backend.regions.limit_bytes()};
  backend.scheduler.Describe(info);
  opwell::ToProto(info, response);
}

// A method that answers at once.
template <class RequestMessage, class ResponseMessage, auto kRequestCall>
struct Query {
  using Request = RequestMessage;
  using Response = ResponseMessage;
  static constexpr auto kRequest = kRequestCall;

  void Start(const Backend& backend, const grpc::ServerContext& /*context*/,
             const Request& /*request*/, Response& response, const RunHandler::Done& done) {
    Fill(backend, response);
    done(absl::OkStatus());
  }
  void Cancel() {}
};

absl::Status GrpcServer::Listen(const std::vector<std::string>& addresses, int threads) {
  // Never undone: after a large message, shutting gRPC down can take ten seconds.
  grpc_init();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(opwell::kMaxMessageBytes);
  // Otherwise a second daemon would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.RegisterService(&service_);
  builder.RegisterService(&health_.service());
  std::vector<int> ports(addresses.size());
  for (size_t i = 0; i < addresses.size(); ++i) {
    builder.AddListeningPort(opwell::GrpcTarget(addresses[i]), grpc::InsecureServerCredentials(),
                             &ports[i]);
  }
  queue_ = builder.AddCompletionQueue();
  server_ = builder.BuildAndStart();
  for (size_t i = 0; i < addresses.size(); ++i) {
    const std::string& address = addresses[i];
    if (server_ == nullptr && (ports[i] == 0 || i + 1 == addresses.size())) {
      queue_->Shutdown();
      Poll();
      return absl::FailedPreconditionError(
          Text("cannot listen on ", address, ": it is in use, or is not this host's"));
    }
    addresses_.push_back(opwell::SocketPathOf(address)
                             ? address
                             : Text(address.substr(0, address.rfind(':') + 1), ports[i]));
  }

  for (int i = 0; i < threads; ++i) {
    Expect<RunMethod>();
    Expect<Query<v1::PingRequest, v1::PingResponse, &Service::RequestPing>>();
    Expect<Query<v1::ListOpsRequest, v1::ListOpsResponse, &Service::RequestListOps>>();
    Expect<Query<v1::GetInfoRequest, v1::GetInfoResponse, &Service::RequestGetInfo>>();
    threads_.emplace_back([this] { Poll(); });
  }
  return absl::OkStatus();
}

void GrpcServer::Stop(std::chrono::seconds grace) {
  health_.StopServing();
  server_->Shutdown(std::chrono::system_clock::now() + grace);
  std::unique_lock lock(mutex_);
  stopping_ = true;
  no_calls_.wait(lock, [this] { return calls_ == 0; });
  lock.unlock();
  queue_->Shutdown();
  threads_.clear();
}

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    const Backend& backend, const std::vector<std::string>& addresses, int threads) {
  auto server = std::make_unique<GrpcServer>(backend);
  OPWELL_RETURN_IF_ERROR(server->Listen(addresses, threads));
  return server;
}

}  // namespace opwelld
