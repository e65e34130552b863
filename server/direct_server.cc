#include "server/direct_server.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <utility>

#include "server/run_handler.h"

namespace opwelld {
namespace {

// The id of the event that ends the threads.
constexpr uint64_t kStopId = 0;

// What the event that this thread is handling led to.
thread_local QueueEvent handled = QueueEvent::kNone;

Time DeadlineAfter(double seconds) {
  const std::chrono::duration<double> timeout(seconds);
  if (!(seconds > 0 && timeout < std::chrono::years(1))) return Time::max();
  return std::chrono::steady_clock::now() + std::chrono::duration_cast<Duration>(timeout);
}

absl::Status CheckReplySize(int64_t bytes) {
  if (bytes <= DirectServer::kLongestPacket) return absl::OkStatus();
  return absl::OutOfRangeError(Text("the reply comes to ", BytesText(bytes), ", over the limit of ",
                                    BytesText(DirectServer::kLongestPacket),
                                    " for a direct call; use output_space, or gRPC"));
}

std::string ReplyPacket(const absl::Status& status, v1::DirectResponse& response) {
  const absl::Status outcome =
      status.ok() ? CheckReplySize(static_cast<int64_t>(response.ByteSizeLong())) : status;
  if (!outcome.ok()) {
    response.Clear();
    response.set_code(outcome.raw_code());
    response.set_message(std::string(outcome.message()));
  }
  return response.SerializeAsString();
}

}  // namespace

struct DirectServer::Call {
  v1::DirectRequest request;
  v1::DirectResponse response;
  RunHandler handler;
};

struct DirectServer::Connection {
  uint64_t id = 0;
  opwell::UniqueFd socket;
  std::string client;
  // Guards the next two, and the socket's packets.
  std::mutex mutex;
  std::unique_ptr<Call> call;
  bool closed = false;
};

DirectServer::DirectServer(const Backend& backend, int threads, int most_connections,
                           std::chrono::microseconds poll_time)
    : backend_(backend),
      most_connections_(most_connections),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      watch_(poll_time, std::chrono::steady_clock::now) {
  epoll_event event{.events = EPOLLIN, .data = {.u64 = kStopId}};
  refusing_ = epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, stop_.get(), &event) != 0;
  for (int i = 0; i < threads && !refusing_; ++i) {
    threads_.emplace_back(
        [this] { watch_.Serve([this](bool wait) { return HandleEvent(wait); }); });
  }
}

void DirectServer::Add(opwell::UniqueFd socket, std::string client) {
  const auto connection = std::make_shared<Connection>();
  connection->socket = std::move(socket);
  connection->client = std::move(client);
  const std::scoped_lock lock(mutex_);
  connection->id = ++last_id_;
  // Each packet wakes one thread. The others still see a hang-up while that one runs the job.
  epoll_event event{.events = EPOLLIN | EPOLLRDHUP | EPOLLET, .data = {.u64 = connection->id}};
  v1::RegionResponse response;
  if (refusing_) {
    response.set_refusal("the daemon is stopping");
  } else if (std::ssize(connections_) >= most_connections_ ||
             epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, connection->socket.get(), &event) != 0) {
    response.set_refusal(Text("the daemon already has ", connections_.size(),
                              " direct connections (--max-connections)"));
    response.set_full(true);
  } else {
    response.set_direct(true);
    connections_[connection->id] = connection;
  }
  // This fails only if the client has hung up, which is an event of its own.
  SendPacket(connection->socket, {response.SerializeAsString()}).IgnoreError();
}

void DirectServer::RefuseCalls() {
  const std::scoped_lock lock(mutex_);
  refusing_ = true;
}

void DirectServer::Stop(Time deadline) {
  RefuseCalls();
  const auto is_idle = [this] { return calls_ == 0; };
  std::unique_lock lock(mutex_);
  if (deadline > std::chrono::steady_clock::now()) no_calls_.wait_until(lock, deadline, is_idle);
  const auto open = connections_;
  lock.unlock();
  for (const auto& each : open) Close(*each.second);
  lock.lock();
  no_calls_.wait(lock, is_idle);
  lock.unlock();
  eventfd_write(stop_.get(), 1);
  threads_.clear();
}

QueueEvent DirectServer::HandleEvent(bool wait) {
  epoll_event event{};
  if (epoll_wait(epoll_.get(), &event, 1, wait ? -1 : 0) != 1) return QueueEvent::kNone;
  if (event.data.u64 == kStopId) return QueueEvent::kClosed;
  handled = QueueEvent::kOther;
  const SharedConnection connection = Find(event.data.u64);
  if (connection != nullptr && (event.events != EPOLLIN || !Read(connection))) Close(*connection);
  return handled;
}

bool DirectServer::Read(const SharedConnection& connection) {
  thread_local std::array<char, kLongestPacket + 1> packet;
  std::unique_lock lock(connection->mutex);
  // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): it does not wait.
  const ssize_t size = recv(connection->socket.get(), packet.data(), packet.size(), MSG_DONTWAIT);
  if (size < 0 && errno == EAGAIN) return true;
  if (size <= 0 || connection->closed || connection->call != nullptr) return false;
  {
    const std::scoped_lock counting(mutex_);
    if (refusing_) return false;
    ++calls_;
  }
  connection->call = std::make_unique<Call>();
  Call& call = *connection->call;
  lock.unlock();

  handled = QueueEvent::kCallPassedOn;
  const auto done = [this, connection](const absl::Status& status) { Answer(*connection, status); };
  if (size > kLongestPacket) {
    done(absl::OutOfRangeError(Text("the request is over the limit of ", BytesText(kLongestPacket),
                                    " for a direct call")));
  } else if (!call.request.ParseFromArray(packet.data(), static_cast<int>(size))) {
    done(Invalid("the packet is not a DirectRequest"));
  } else {
    call.handler.Start(backend_, call.request.run(), connection->client,
                       DeadlineAfter(call.request.timeout_seconds()), *call.response.mutable_run(),
                       done, CheckReplySize);
  }
  return true;
}

void DirectServer::Answer(Connection& connection, const absl::Status& status) {
  handled = EventForAnswer(status);
  {
    // The client may call again as soon as it has the reply, so the call ends under the same lock.
    const std::scoped_lock lock(connection.mutex);
    const std::unique_ptr<Call> call = std::move(connection.call);
    // The socket never blocks. It is full only if the client does not read its replies.
    if (!SendPacket(connection.socket, {ReplyPacket(status, call->response)}).ok()) {
      shutdown(connection.socket.get(), SHUT_RDWR);
    }
  }
  const std::scoped_lock lock(mutex_);
  if (--calls_ == 0) no_calls_.notify_all();
}

void DirectServer::Close(Connection& connection) {
  const std::scoped_lock lock(connection.mutex);
  connection.closed = true;
  // First, so that a caller learns that the daemon has gone, and not that its call was cancelled.
  shutdown(connection.socket.get(), SHUT_RDWR);
  if (connection.call != nullptr) connection.call->handler.Cancel();
  const std::scoped_lock erasing(mutex_);
  connections_.erase(connection.id);
}

DirectServer::SharedConnection DirectServer::Find(uint64_t id) {
  const std::scoped_lock lock(mutex_);
  const auto found = connections_.find(id);
  return found != connections_.end() ? found->second : nullptr;
}

}  // namespace opwelld
