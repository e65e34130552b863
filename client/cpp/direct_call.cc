#include "client/cpp/direct_call.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "opwell/v1/opwell.pb.h"

namespace opwell::internal {
namespace {

constexpr size_t kLongestPacket = 16 << 10;
// Each takes a descriptor here and in the daemon. Further calls use gRPC.
constexpr int kMostConnections = 64;
// The wait after the daemon has given no connection.
constexpr std::chrono::seconds kAskAgainAfter{5};

bool Send(const UniqueFd& socket, const std::string& packet) {
  return send(socket.get(), packet.data(), packet.size(), MSG_DONTWAIT | MSG_NOSIGNAL) ==
         std::ssize(packet);
}

// Returns false at the deadline.
bool AwaitPacket(int socket, Deadline deadline) {
  using std::chrono::milliseconds;
  for (pollfd event{socket, POLLIN};;) {
    const auto left = std::chrono::ceil<milliseconds>(deadline - Deadline::clock::now());
    const auto timeout = std::clamp<milliseconds>(left, {}, std::chrono::hours(1));
    if (poll(&event, 1, static_cast<int>(timeout.count())) > 0) return true;
    if (timeout.count() == 0) return false;
  }
}

}  // namespace

UniqueFd DirectSockets::Take() {
  const std::scoped_lock lock(mutex_);
  // A forked child must not read its parent's replies.
  if (const pid_t process = getpid(); std::exchange(process_, process) != process) {
    idle_.clear();
    asked_ = {};
  }
  if (idle_.empty() && asked_) CollectAnswer();
  if (idle_.empty()) {
    if (!asked_ && taken_ < kMostConnections) Ask();
    return {};
  }
  UniqueFd socket = std::move(idle_.back());
  idle_.pop_back();
  ++taken_;
  return socket;
}

void DirectSockets::Return(UniqueFd socket) {
  const std::scoped_lock lock(mutex_);
  --taken_;
  if (socket) idle_.push_back(std::move(socket));
}

void DirectSockets::CloseIdle() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
  asked_ = {};
}

void DirectSockets::Ask() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_ask_) return;
  v1::RegionRequest request;
  request.set_client(ProcessId());
  request.set_direct(true);
  absl::StatusOr<UniqueFd> socket = ConnectUnix(path_, SOCK_SEQPACKET, /*timeout=*/{});
  if (socket.ok() && Send(*socket, request.SerializeAsString())) {
    asked_ = *std::move(socket);
  } else {
    next_ask_ = now + kAskAgainAfter;
  }
}

void DirectSockets::CollectAnswer() {
  if (!AwaitPacket(asked_.get(), Deadline::clock::now())) return;
  UniqueFd socket = std::move(asked_);
  const absl::StatusOr<Packet> packet = ReceivePacket(socket);
  v1::RegionResponse response;
  if (packet.ok() && response.ParseFromString(packet->bytes) && response.direct()) {
    idle_.push_back(std::move(socket));
  } else {
    next_ask_ = std::chrono::steady_clock::now() + kAskAgainAfter;
  }
}

std::unique_ptr<DirectCall> DirectCall::Start(DirectSockets& sockets, v1::RunRequest& request,
                                              Deadline deadline, RunDone& done) {
  v1::DirectRequest message;
  if (deadline != Deadline::max()) {
    const std::chrono::duration<double> left = deadline - Deadline::clock::now();
    if (left.count() <= 0) return nullptr;
    message.set_timeout_seconds(left.count());
  }
  message.unsafe_arena_set_allocated_run(&request);
  const std::string packet = message.SerializeAsString();
  message.unsafe_arena_release_run();
  if (packet.size() > kLongestPacket) return nullptr;

  UniqueFd socket = sockets.Take();
  if (!socket) return nullptr;
  std::unique_ptr<DirectCall> call(new DirectCall(sockets, std::move(socket), deadline));
  if (!Send(call->socket_, packet)) {
    sockets.CloseIdle();
    return nullptr;
  }
  call->done_ = std::move(done);
  return call;
}

DirectCall::~DirectCall() {
  if (!answered_ || cancelled_) {
    // This cancels the call. Closing is not enough if a child process has a copy of the descriptor.
    shutdown(socket_.get(), SHUT_RDWR);
    socket_ = {};
  }
  sockets_.Return(std::move(socket_));
}

void DirectCall::Cancel() {
  if (answered_) return;
  cancelled_ = true;
  shutdown(socket_.get(), SHUT_RDWR);
}

void DirectCall::Deliver() {
  v1::RunResponse reply;
  absl::Status status = Receive(reply);
  std::exchange(done_, nullptr)(std::move(status), reply);
}

absl::Status DirectCall::Receive(v1::RunResponse& reply) {
  if (!AwaitPacket(socket_.get(), deadline_))
    return absl::DeadlineExceededError("Deadline Exceeded");
  std::array<char, kLongestPacket> packet;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t size = recv(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT);
  if (cancelled_) return absl::CancelledError("the call was cancelled");
  v1::DirectResponse response;
  if (size <= 0 || !response.ParseFromArray(packet.data(), static_cast<int>(size))) {
    sockets_.CloseIdle();
    needs_grpc_ = true;
    return absl::UnavailableError("the daemon closed a direct connection");
  }
  answered_ = true;
  if (response.has_run()) reply.Swap(response.mutable_run());
  absl::Status status(static_cast<absl::StatusCode>(response.code()), response.message());
  // The first is a reply that is too long for a packet, and gRPC's call explains the second.
  needs_grpc_ = absl::IsOutOfRange(status) || absl::IsUnavailable(status);
  return status;
}

}  // namespace opwell::internal
