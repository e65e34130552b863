// Calls to the daemon. Only channel.cc includes gRPC, which is slow to compile.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include <absl/status/status.h>

#include "client/cpp/tls.h"
#include "common/posix.h"

namespace grpc {
class CompletionQueue;
}

namespace opwell::v1 {
class GetInfoResponse;
class ListOpsResponse;
class RunRequest;
class RunResponse;
}  // namespace opwell::v1

namespace opwell::internal {

class DirectCall;
class DirectSockets;
struct RunMessage;

using Deadline = std::chrono::system_clock::time_point;

// The id by which this process identifies itself to the daemon.
std::string ProcessId();

// Delivers replies, one at a time.
class ReplyQueue {
 public:
  enum class Delivery {
    // By the one thread that makes the calls. A direct call must be its only one.
    kOnRequest,
    // By the queue's own threads, which start when they are first needed.
    kInBackground,
  };

  explicit ReplyQueue(Delivery delivery = Delivery::kOnRequest);
  // No call may be outstanding.
  ~ReplyQueue();

  // For kOnRequest: waits for one reply, and runs its callback.
  void DeliverOne();

 private:
  friend class Channel;

  grpc::CompletionQueue* grpc_queue();
  // Returns false once the queue is closed and empty.
  bool DeliverFromGrpc();
  bool CanDeliverDirect(Deadline deadline);
  void Expect(DirectCall& call);
  void DeliverDirectUntilClosed();

  const Delivery delivery_;
  std::once_flag grpc_started_, direct_started_;
  std::unique_ptr<grpc::CompletionQueue> queue_;
  DirectCall* awaited_ = nullptr;
  // The process that has the thread. A forked child shares its descriptors, and must not use them.
  pid_t direct_owner_ = 0;
  UniqueFd epoll_, closed_;
  std::mutex delivering_;
  std::jthread grpc_thread_, direct_thread_;
};

using RunDone = std::function<void(absl::Status, v1::RunResponse&)>;

class RunCall {
 public:
  virtual ~RunCall() = default;
  virtual void Cancel() = 0;
  // True if the call failed on an extra or a direct connection, and may succeed on the main one.
  virtual bool needs_main_connection() const { return false; }
};

// What a Run call may use besides the channel's main connection.
enum class Route { kMain, kExtra, kDirect };

// Large messages over TCP take further connections, since one has a window of only a few MiB and is
// read by one thread at a time. Thread-safe.
class Channel {
 public:
  Channel(std::string address, std::optional<Tls> tls);
  ~Channel();

  // The result must live until `done` is called, which may destroy it.
  std::unique_ptr<RunCall> StartRun(RunMessage message, Route route, Deadline deadline,
                                    ReplyQueue& replies, RunDone done);

  // Like StartRun, but starts a timer, which ends early if it is cancelled.
  static std::unique_ptr<RunCall> StartPause(Deadline end, ReplyQueue& replies,
                                             std::function<void()> done);

  absl::Status ListOps(Deadline deadline, v1::ListOpsResponse& response);
  absl::Status GetInfo(Deadline deadline, v1::GetInfoResponse& response);
  absl::Status CheckHealth(const std::string& service, Deadline deadline);
  absl::Status Ping(Deadline deadline);

  const std::string& address() const { return address_; }
  bool was_ever_answered() const { return answered_; }

 private:
  struct Stub;
  template <class Response>
  class Call;

  // Returns the connection for a message with `bytes` of inline inputs, or the main one for 0.
  std::shared_ptr<Stub> ChooseStub(int64_t bytes);
  // Stops using a connection that has failed.
  void Drop(const std::shared_ptr<Stub>& stub);
  template <class Response, class Prepare>
  absl::Status Query(Deadline deadline, Response& response, Prepare prepare);

  const std::string address_;
  const std::optional<Tls> tls_;
  // Null over TCP, or if OPWELL_DIRECT is 0.
  std::unique_ptr<DirectSockets> direct_;
  std::atomic<bool> answered_ = false;
  std::mutex mutex_;
  // Each is opened when it is first needed.
  std::array<std::shared_ptr<Stub>, 4> stubs_;
  std::chrono::steady_clock::time_point no_extras_until_;
};

}  // namespace opwell::internal
