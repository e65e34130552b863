// One gRPC call, from its arrival until gRPC is done with it.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include "server/message_memory.h"
#include "server/queue_watch.h"
#include "server/rpc_methods.h"

namespace opwelld {

// The methods are unary, and are registered as client-streaming, which is the same on the wire.
// gRPC then hands over a call before its message has arrived, so the daemon can refuse it.
class RpcService final : public grpc::Service {
 public:
  explicit RpcService(std::span<const RpcMethod> listed);
  using grpc::Service::RequestAsyncClientStreaming;

  const std::span<const RpcMethod> methods;
};

// It deletes itself.
class RpcCall {
 public:
  // What calls need of their server.
  struct Host {
    const Backend& backend;
    MessageMemory& memory;
    TensorPool& pool;
    grpc::ServerCompletionQueue& queue;
    std::function<opwell::DaemonInfo()> describe;
    // Returns an error if the call's connection is only for probes.
    std::function<absl::Status(const grpc::ServerContext&)> check_connection;
    // Counts a call, or returns false if the server is stopping.
    std::function<bool()> begin_call;
    std::function<void()> end_call;
  };

  // Posts a request for one more incoming call of the method.
  static void Expect(const Host& host, RpcService& service, int method);
  // Handles the queue's next event. If `wait` is false, it may return without one.
  static QueueEvent HandleEvent(grpc::CompletionQueue& queue, bool wait);

 private:
  // The completion queue's tag. The argument says whether the operation succeeded.
  using Tag = std::function<void(bool)>;

  RpcCall(const Host& host, RpcService& service, int method)
      : host_(host), service_(service), method_(method) {}

  void OnArrival(bool ok);
  void Read();
  void OnRead(bool ok);
  void Start();
  void Answer(const absl::Status& status);
  void Refuse(const absl::Status& status);
  void OnOver();
  void CountEvent();
  void End();

  const Host& host_;
  RpcService& service_;
  const int method_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReader<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};
  ArrivalWatch::Ticket reading_;
  grpc::ByteBuffer request_;
  std::string client_;
  Time started_;
  ReplyLedger::Charge reply_charge_;

  // Guards the next two.
  std::mutex mutex_;
  std::unique_ptr<Exchange> exchange_;
  bool cancelled_ = false;

  // The read, the answer, and the end of the call.
  std::atomic<int> events_left_ = 3;
  Tag on_arrival_ = [this](bool ok) { OnArrival(ok); };
  Tag on_read_ = [this](bool ok) { OnRead(ok); };
  Tag on_answered_ = [this](bool) { CountEvent(); };
  Tag on_over_ = [this](bool) { OnOver(); };
};

}  // namespace opwelld
