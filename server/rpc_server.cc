// The server uses a completion queue instead of the callback API. In gRPC 1.51 that API's threads
// sleep for 100 ms at a time once the server has been idle for a second.
#include "server/rpc_server.h"

#include <array>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include "server/acceptor.h"
#include "server/health_service.h"
#include "server/rpc_call.h"

namespace opwelld {
namespace {

class GrpcServer final : public RpcServer {
 public:
  GrpcServer(const Backend& backend, const RpcOptions& options)
      : backend_(backend),
        options_(options),
        watch_(options.poll_time, std::chrono::steady_clock::now),
        connections_(options.max_connections),
        memory_(options.message_memory_bytes, options.max_message_bytes,
                std::chrono::duration<double>(options.transfer_timeout_seconds),
                {[this] { return QueueBytes(); },
                 [this](const ReplyLedger::Destination& late) {
                   connections_.Close(late.peer, late.open_at);
                 }}),
        pool_(backend.device, TensorPool::LimitFor(options.message_memory_bytes)) {}
  ~GrpcServer() override { GrpcServer::Stop({}); }

  absl::Status Start(std::shared_ptr<grpc::ServerCredentials> tcp);
  void Accept(std::vector<Listener> listeners) override;
  opwell::DaemonInfo Describe() override;
  void Stop(std::chrono::duration<double> grace) override;

 private:
  int64_t QueueBytes() const {
    opwell::DaemonInfo info;
    backend_.scheduler.Describe(info);
    return info.queue_bytes;
  }

  bool BeginCall() {
    const std::scoped_lock lock(mutex_);
    if (!stopping_) ++calls_;
    return !stopping_;
  }

  void EndCall() {
    const std::scoped_lock lock(mutex_);
    if (--calls_ == 0) no_calls_.notify_all();
  }

  absl::Status CheckConnection(const grpc::ServerContext& context) {
    return connections_.has_spares() ? connections_.CheckPlace(context.peer()) : absl::OkStatus();
  }

  void Poll() {
    watch_.Serve([this](bool wait) { return RpcCall::HandleEvent(*queue_, wait); });
  }

  const Backend backend_;
  const RpcOptions options_;
  QueueWatch watch_;
  ConnectionTable connections_;
  MessageMemory memory_;
  TensorPool pool_;
  std::array<RpcService, 2> services_ = {RpcService(OpwellMethods()),
                                         RpcService(InferenceMethods())};
  std::shared_ptr<grpc::Service> health_ = MakeHealthService(backend_.health);
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> tcp_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::optional<RpcCall::Host> host_;
  std::unique_ptr<grpc::Server> server_;
  std::optional<Acceptor> acceptor_;
  std::mutex mutex_;
  std::condition_variable no_calls_;
  int calls_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

absl::Status GrpcServer::Start(std::shared_ptr<grpc::ServerCredentials> tcp) {
  // gRPC is never shut down, because that can take ten seconds after a large message.
  grpc_init();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(static_cast<int>(options_.max_message_bytes));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, options_.max_streams);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Compression is off, because a small message could otherwise expand to any size.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  // A peer that is silent or has vanished must not keep its connection slot.
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 600'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  if (const double age = options_.max_connection_age_seconds; age > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, static_cast<int>(age * 1000));
  }
  for (RpcService& service : services_) builder.RegisterService(&service);
  builder.RegisterService(health_.get());
  if (tcp != nullptr) {
    tcp_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, std::move(tcp));
  }
  queue_ = builder.AddCompletionQueue();
  server_ = builder.BuildAndStart();
  if (server_ == nullptr) return absl::InternalError("cannot start gRPC");

  const RpcCall::Host& host = host_.emplace(RpcCall::Host{
      backend_, memory_, pool_, *queue_, std::bind_front(&GrpcServer::Describe, this),
      std::bind_front(&GrpcServer::CheckConnection, this),
      std::bind_front(&GrpcServer::BeginCall, this), std::bind_front(&GrpcServer::EndCall, this)});
  for (int i = 0; i < options_.threads; ++i) {
    for (RpcService& service : services_) {
      for (int method = 0; method < std::ssize(service.methods); ++method) {
        RpcCall::Expect(host, service, method);
      }
    }
    threads_.emplace_back([this] { Poll(); });
  }
  return absl::OkStatus();
}

void GrpcServer::Accept(std::vector<Listener> listeners) {
  const auto serve = [this](const Listener& listener, int socket) {
    if (!listener.is_tcp) return grpc::AddInsecureChannelFromFd(server_.get(), socket);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection{
        listener.socket.get(), socket};
    tcp_->HandleNewConnection(&connection);
  };
  acceptor_.emplace(std::move(listeners), connections_, serve);
}

opwell::DaemonInfo GrpcServer::Describe() {
  opwell::DaemonInfo info = backend_.Describe();
  info.connections = connections_.Count();
  return info;
}

void GrpcServer::Stop(std::chrono::duration<double> grace) {
  if (queue_ == nullptr) return;
  acceptor_.reset();
  using Wall = std::chrono::system_clock;
  if (server_ != nullptr)
    server_->Shutdown(Wall::now() + std::chrono::duration_cast<Wall::duration>(grace));
  std::unique_lock lock(mutex_);
  stopping_ = true;
  no_calls_.wait(lock, [this] { return calls_ == 0; });
  lock.unlock();
  queue_->Shutdown();
  Poll();
  threads_.clear();
  server_ = nullptr;
  queue_ = nullptr;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Create(
    const Backend& backend, const RpcOptions& options,
    std::shared_ptr<grpc::ServerCredentials> tcp) {
  auto server = std::make_unique<GrpcServer>(backend, options);
  OPWELL_RETURN_IF_ERROR(server->Start(std::move(tcp)));
  return server;
}

}  // namespace opwelld
