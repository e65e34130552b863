#include "client/cpp/channel.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include <absl/strings/match.h>
#include <grpc/grpc.h>
#include <grpcpp/alarm.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include "client/cpp/direct_call.h"
#include "client/cpp/run_message.h"
#include "common/address.h"
#include "common/posix.h"
#include "common/status.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "opwell/v1/opwell.grpc.pb.h"
#include "proto/convert.h"

namespace opwell::internal {
namespace {

// A connection with this much in flight is busy, and a message of this size may take another.
constexpr int64_t kLargeMessageBytes = 1 << 20;
// An extra connection closes when it has been idle for this long. After one has failed, as when the
// daemon has no room for it, none is opened for the same time.
constexpr std::chrono::milliseconds kExtraConnectionTime{10'000};

class Reply : public RunCall {
 public:
  virtual void Deliver() = 0;
};

class Pause final : public Reply {
 public:
  Pause(Deadline end, grpc::CompletionQueue* queue, std::function<void()> done)
      : done_(std::move(done)) {
    alarm_.Set(queue, end, static_cast<Reply*>(this));
  }

  void Cancel() override { alarm_.Cancel(); }
  void Deliver() override { std::exchange(done_, nullptr)(); }

 private:
  std::function<void()> done_;
  grpc::Alarm alarm_;
};

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address,
                                           const std::optional<Tls>& tls, bool is_extra) {
  grpc::ChannelArguments arguments;
  if (is_extra) arguments.SetInt(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, kExtraConnectionTime.count());
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // A new channel must not inherit another channel's reconnection backoff.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // An HTTP proxy that is configured for downloads cannot reach a sidecar.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (!SocketPathOf(address)) {
    // Keepalive pings detect a host that vanished without closing the connection. The daemon allows
    // a ping this often.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  if (address.starts_with("dns:")) {
    arguments.SetLoadBalancingPolicyName("round_robin");
    arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  }
  if (tls && !tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
  return CreateCustomChannel(
      GrpcTarget(address),
      tls ? grpc::SslCredentials({tls->authority, tls->key, tls->certificate})
          : grpc::InsecureChannelCredentials(),
      arguments);
}

grpc::ByteBuffer BytesOf(const RunMessage& message) {
  using Owner = std::shared_ptr<const void>;
  const auto release = [](void* owner) { delete static_cast<Owner*>(owner); };
  std::vector<grpc::Slice> slices;
  for (auto& [bytes, owner] : message.Serialize()) {
    slices.emplace_back(const_cast<std::byte*>(bytes.data()), bytes.size(), release,
                        new Owner(std::move(owner)));
  }
  return {slices.data(), slices.size()};
}

}  // namespace

std::string ProcessId() {
  static const uint64_t salt = UnguessableNumber();
  return std::to_string(salt + getpid());
}

ReplyQueue::ReplyQueue(Delivery delivery) : delivery_(delivery) {}

ReplyQueue::~ReplyQueue() {
  if (direct_owner_ == getpid()) eventfd_write(closed_.get(), 1);
  if (queue_ == nullptr) return;
  queue_->Shutdown();
  while (!grpc_thread_.joinable() && DeliverFromGrpc()) continue;
}

void ReplyQueue::DeliverOne() {
  if (awaited_ != nullptr) return std::exchange(awaited_, nullptr)->Deliver();
  DeliverFromGrpc();
}

grpc::CompletionQueue* ReplyQueue::grpc_queue() {
  std::call_once(grpc_started_, [this] {
    // gRPC is never shut down, because that can take ten seconds after a large message.
    static std::once_flag once;
    std::call_once(once, grpc_init);
    queue_ = std::make_unique<grpc::CompletionQueue>();
    if (delivery_ != Delivery::kInBackground) return;
    grpc_thread_ = std::jthread([this] {
      while (DeliverFromGrpc()) continue;
    });
  });
  return queue_.get();
}

bool ReplyQueue::DeliverFromGrpc() {
  void* tag = nullptr;
  bool ok = false;
  if (!queue_->Next(&tag, &ok)) return false;
  const std::scoped_lock lock(delivering_);
  static_cast<Reply*>(tag)->Deliver();
  return true;
}

bool ReplyQueue::CanDeliverDirect(Deadline deadline) {
  if (delivery_ == Delivery::kOnRequest) return true;
  // The thread keeps no timers.
  if (deadline != Deadline::max()) return false;
  std::call_once(direct_started_, [this] {
    epoll_ = UniqueFd(epoll_create1(EPOLL_CLOEXEC));
    closed_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
    epoll_event event{.events = EPOLLIN, .data = {.ptr = nullptr}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, closed_.get(), &event) != 0) return;
    direct_owner_ = getpid();
    direct_thread_ = std::jthread([this] { DeliverDirectUntilClosed(); });
  });
  return direct_owner_ == getpid();
}

void ReplyQueue::Expect(DirectCall& call) {
  if (delivery_ == Delivery::kOnRequest) {
    awaited_ = &call;
    return;
  }
  epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.ptr = &call}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, call.socket(), &event) == 0) return;
  // This fails only if the kernel has no memory.
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, call.socket(), &event) != 0) throw std::bad_alloc();
}

void ReplyQueue::DeliverDirectUntilClosed() {
  std::array<epoll_event, 16> events{};
  while (true) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    const std::scoped_lock lock(delivering_);
    for (int i = 0; i < count; ++i) {
      if (events[i].data.ptr == nullptr) return;
      static_cast<DirectCall*>(events[i].data.ptr)->Deliver();
    }
  }
}

struct Channel::Stub {
  Stub(std::shared_ptr<grpc::Channel> opened, bool extra)
      : channel(std::move(opened)), is_extra(extra) {}

  std::shared_ptr<grpc::Channel> channel;
  const bool is_extra;
  std::atomic<int64_t> bytes_in_flight = 0;
  v1::Opwell::Stub opwell{channel};
  grpc::TemplatedGenericStub<grpc::ByteBuffer, v1::RunResponse> serialized{channel};
  grpc::health::v1::Health::Stub health{channel};
};

template <class Response>
class Channel::Call final : public Reply {
 public:
  using Done = std::function<void(absl::Status, Response&)>;

  // prepare(stub, context, queue) gives gRPC's call. `bytes` is as for ChooseStub.
  template <class Prepare>
  Call(Channel& channel, Deadline deadline, ReplyQueue& replies, Prepare prepare, Done done,
       int64_t bytes = 0)
      : channel_(channel), stub_(channel.ChooseStub(bytes)), bytes_(bytes), done_(std::move(done)) {
    context_.set_deadline(deadline);
    context_.AddMetadata(kClientIdKey, ProcessId());
    if (channel.tls_ && !channel.tls_->token.empty()) {
      context_.AddMetadata("authorization", "Bearer " + channel.tls_->token);
    }
    reader_ = prepare(*stub_, &context_, replies.grpc_queue());
    reader_->StartCall();
    reader_->Finish(&response_, &status_, static_cast<Reply*>(this));
  }

  void Cancel() override {
    cancelled_ = true;
    context_.TryCancel();
  }

  bool needs_main_connection() const override { return lost_connection_ && stub_->is_extra; }

  void Deliver() override {
    stub_->bytes_in_flight -= bytes_;
    Response response = std::move(response_);
    absl::Status status = Explained();
    std::exchange(done_, nullptr)(std::move(status), response);
  }

 private:
  absl::Status Explained() {
    absl::Status status(static_cast<absl::StatusCode>(status_.error_code()),
                        status_.error_message());
    if (status.ok() || absl::IsInvalidArgument(status)) channel_.answered_ = true;
    // This is gRPC's message size limit. Unlike a full queue, it is not worth a retry.
    if (absl::IsResourceExhausted(status) &&
        absl::StrContains(status.message(), "larger than max")) {
      return Invalid(status.message(), "; see the daemon's --max-message");
    }
    // A server that is stopping cancels the calls that it has not yet looked at.
    if (!absl::IsUnavailable(status) && (!absl::IsCancelled(status) || cancelled_)) return status;
    // gRPC would fail every call until its backoff ends, even if the daemon is running again.
    channel_.Drop(stub_);
    lost_connection_ = true;
    const std::string& address = channel_.address_;
    if (SocketPathOf(address) && absl::StrContains(status.message(), "Permission denied")) {
      return absl::UnavailableError(
          Text("this user may not reach ", address,
               " (Permission denied). Call as the daemon's user, or as a member of its --group"));
    }
    return absl::UnavailableError(Text(
        "no daemon is serving at ", address, ". Start one with `opwelld --listen ",
        address.starts_with("dns:") ? "HOST:PORT" : address,
        "`, or set OPWELL_ADDRESS to another. ",
        SocketPathOf(address) ? ""
                              : "If a daemon is running there, check that both ends agree on TLS. ",
        '(', status.message(), ')'));
  }

  Channel& channel_;
  std::shared_ptr<Stub> stub_;
  const int64_t bytes_;
  Done done_;
  bool lost_connection_ = false;
  std::atomic<bool> cancelled_ = false;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> reader_;
  Response response_;
  grpc::Status status_;
};

Channel::Channel(std::string address, std::optional<Tls> tls)
    : address_(std::move(address)), tls_(std::move(tls)) {
  if (const auto path = SocketPathOf(address_); path && Environment("OPWELL_DIRECT") != "0") {
    direct_ = std::make_unique<DirectSockets>(RegionSocketPath(*path));
  }
}

Channel::~Channel() = default;

std::shared_ptr<Channel::Stub> Channel::ChooseStub(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  const bool may_spread = bytes >= kLargeMessageBytes && !SocketPathOf(address_) &&
                          std::chrono::steady_clock::now() >= no_extras_until_;
  const auto load = [&](size_t index) -> int64_t {
    return stubs_[index] != nullptr ? stubs_[index]->bytes_in_flight / kLargeMessageBytes : 0;
  };
  size_t chosen = 0;
  for (size_t index = 1; may_spread && index < stubs_.size(); ++index) {
    if (load(index) < load(chosen)) chosen = index;
  }
  std::shared_ptr<Stub>& stub = stubs_[chosen];
  const bool is_extra = chosen > 0;
  if (stub == nullptr)
    stub = std::make_shared<Stub>(OpenChannel(address_, tls_, is_extra), is_extra);
  stub->bytes_in_flight += bytes;
  return stub;
}

void Channel::Drop(const std::shared_ptr<Stub>& stub) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(stubs_, stub) == 0) return;
  std::fill(stubs_.begin() + (stub->is_extra ? 1 : 0), stubs_.end(), nullptr);
  if (stub->is_extra) no_extras_until_ = std::chrono::steady_clock::now() + kExtraConnectionTime;
}

std::unique_ptr<RunCall> Channel::StartRun(RunMessage message, Route route, Deadline deadline,
                                           ReplyQueue& replies, RunDone done) {
  // Only gRPC's calls tell whether a daemon has ever answered.
  if (route == Route::kDirect && direct_ != nullptr && answered_ &&
      replies.CanDeliverDirect(deadline)) {
    if (std::unique_ptr<DirectCall> call =
            DirectCall::Start(*direct_, message.head, deadline, done)) {
      replies.Expect(*call);
      return call;
    }
  }
  const auto prepare = [&](Stub& stub, auto* context, auto* queue) {
    if (message.inputs.empty()) return stub.opwell.PrepareAsyncRun(context, message.head, queue);
    return stub.serialized.PrepareUnaryCall(context, "/opwell.v1.Opwell/Run", BytesOf(message),
                                            queue);
  };
  const int64_t bytes = route == Route::kExtra ? message.bytes() : 0;
  return std::make_unique<Call<v1::RunResponse>>(*this, deadline, replies, prepare, std::move(done),
                                                 bytes);
}

std::unique_ptr<RunCall> Channel::StartPause(Deadline end, ReplyQueue& replies,
                                             std::function<void()> done) {
  return std::make_unique<Pause>(end, replies.grpc_queue(), std::move(done));
}

template <class Response, class Prepare>
absl::Status Channel::Query(Deadline deadline, Response& response, Prepare prepare) {
  ReplyQueue replies;
  absl::Status result;
  Call<Response> call(*this, deadline, replies, prepare, [&](absl::Status status, Response& reply) {
    result = std::move(status);
    response = std::move(reply);
  });
  replies.DeliverOne();
  return result;
}

absl::Status Channel::ListOps(Deadline deadline, v1::ListOpsResponse& response) {
  return Query(deadline, response, [](Stub& stub, auto* context, auto* queue) {
    return stub.opwell.PrepareAsyncListOps(context, {}, queue);
  });
}

absl::Status Channel::GetInfo(Deadline deadline, v1::GetInfoResponse& response) {
  return Query(deadline, response, [](Stub& stub, auto* context, auto* queue) {
    return stub.opwell.PrepareAsyncGetInfo(context, {}, queue);
  });
}

absl::Status Channel::Ping(Deadline deadline) {
  v1::PingResponse response;
  return Query(deadline, response, [](Stub& stub, auto* context, auto* queue) {
    return stub.opwell.PrepareAsyncPing(context, {}, queue);
  });
}

absl::Status Channel::CheckHealth(const std::string& service, Deadline deadline) {
  using grpc::health::v1::HealthCheckRequest;
  using grpc::health::v1::HealthCheckResponse;
  HealthCheckResponse response;
  HealthCheckRequest request;
  request.set_service(service);
  OPWELL_RETURN_IF_ERROR(Query(deadline, response, [&](Stub& stub, auto* context, auto* queue) {
    return stub.health.PrepareAsyncCheck(context, request, queue);
  }));
  if (response.status() == HealthCheckResponse::SERVING) return absl::OkStatus();
  return absl::UnavailableError(Text("the daemon at ", address_, " is not serving"));
}

}  // namespace opwell::internal
