// Run calls as single packets on the side socket, which cost far less than gRPC's calls.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/cpp/channel.h"
#include "common/posix.h"

namespace opwell::internal {

// A client's direct connections, each of which carries one call at a time. Thread-safe.
class DirectSockets {
 public:
  explicit DirectSockets(std::string side_socket_path) : path_(std::move(side_socket_path)) {}

  // Never waits for the daemon. If no connection is idle, this asks for one for a later call, and
  // returns none.
  UniqueFd Take();
  // Each connection that was taken comes back, or else an empty descriptor if it was closed.
  void Return(UniqueFd socket);
  // Call this when the daemon has closed a connection, since it has then closed them all.
  void CloseIdle();

 private:
  void Ask();
  void CollectAnswer();

  const std::string path_;
  std::mutex mutex_;
  pid_t process_ = 0;
  std::vector<UniqueFd> idle_;
  int taken_ = 0;
  // The daemon has not yet answered the request on this one.
  UniqueFd asked_;
  std::chrono::steady_clock::time_point next_ask_;
};

class DirectCall final : public RunCall {
 public:
  // Returns null, and leaves `request` and `done` as they were, if the call needs gRPC.
  static std::unique_ptr<DirectCall> Start(DirectSockets& sockets, v1::RunRequest& request,
                                           Deadline deadline, RunDone& done);
  ~DirectCall() override;

  void Cancel() override;
  bool needs_main_connection() const override { return needs_grpc_; }

  // It is readable when Deliver would not wait.
  int socket() const { return socket_.get(); }
  // Waits for the reply or the deadline, and runs the callback, which may destroy the call.
  void Deliver();

 private:
  DirectCall(DirectSockets& sockets, UniqueFd socket, Deadline deadline)
      : sockets_(sockets), socket_(std::move(socket)), deadline_(deadline) {}

  absl::Status Receive(v1::RunResponse& reply);

  DirectSockets& sockets_;
  UniqueFd socket_;
  const Deadline deadline_;
  RunDone done_;
  std::atomic<bool> answered_ = false, cancelled_ = false;
  bool needs_grpc_ = false;
};

}  // namespace opwell::internal
