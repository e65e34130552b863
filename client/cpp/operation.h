#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "client/cpp/channel.h"
#include "client/cpp/splitter.h"
#include "opwell/client.h"

namespace opwell::internal {

// Runs one request, from splitting it into messages to joining their replies. Blocking and
// asynchronous calls differ only in which thread drains the reply queue.
class Operation : public std::enable_shared_from_this<Operation> {
 public:
  Operation(Connection& connection, Request request, ReplyQueue& replies, Client::Callback done);
  ~Operation();

  void Start();
  void Cancel();

 private:
  // Items that have yet to be sent, or must be sent again.
  struct Todo {
    ItemRange range;
    int lost_regions = 0;
    // The bytes that the daemon said these items' outputs need.
    int64_t output_bytes = 0;
  };
  struct Flight;
  struct Received {
    Response response;
    // For each output.
    std::vector<int64_t> last_labels;
  };
  using Lock = std::unique_lock<std::mutex>;

  // Fills the window, and ends the operation if nothing is in flight.
  void Advance(Lock lock);
  void Send(const Todo& todo);
  Route RouteOf(const Flight& flight) const;
  void Receive(Flight& flight, const absl::Status& status, v1::RunResponse& reply);
  // Requeues `todo` to be sent after a backoff, or fails if the daemon has been unreachable or full
  // for too long.
  void TryLater(const Todo& todo, const absl::Status& why);
  void Fail(const absl::Status& why);
  absl::StatusOr<Response> JoinReplies();

  Connection& connection_;
  const Request request_;
  ReplyQueue& replies_;
  const Deadline deadline_;
  Client::Callback done_;

  std::mutex mutex_;
  std::optional<Splitter> splitter_;
  std::deque<Todo> todo_;
  std::list<Flight> flights_;
  // The key is the index of the reply's first item.
  std::map<int64_t, Received> received_;
  absl::Status failure_;
  // The retry state. It is reset whenever the daemon accepts a piece.
  struct Backoff {
    Deadline give_up;
    std::chrono::microseconds longest_pause;
  };
  std::optional<Backoff> backoff_;
  std::unique_ptr<RunCall> pause_;
  // These are learnt from the daemon: that its queue cannot take several pieces at once, and how
  // many items make an inline reply of a good size.
  bool one_at_a_time_ = false;
  int64_t inline_items_ = INT64_MAX;
  // Set once a call has failed on any other connection.
  bool keeps_to_main_connection_ = false;
  // The number of items that the daemon can decode at once.
  int64_t fitting_items_ = INT64_MAX;
};

}  // namespace opwell::internal
