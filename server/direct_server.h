// Small Run calls from this host, each as one packet, since gRPC costs more than their work.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "common/posix.h"
#include "server/backend.h"
#include "server/queue_watch.h"

namespace opwelld {

// Serves the direct connections that opwell.proto describes. Thread-safe.
class DirectServer {
 public:
  static constexpr int kLongestPacket = 16 << 10;

  // There must be at least two threads, since one may be running a job. `poll_time` is as for
  // QueueWatch.
  DirectServer(const Backend& backend, int threads, int most_connections,
               std::chrono::microseconds poll_time);
  ~DirectServer() { Stop(Time::min()); }

  // Answers the request of a side socket's connection to become a direct one.
  void Add(opwell::UniqueFd socket, std::string client);

  // From now on, a connection that makes a call is closed.
  void RefuseCalls();
  // Refuses calls, and cancels those that outlast `deadline`. Returns when none is left.
  void Stop(Time deadline);

 private:
  struct Call;
  struct Connection;
  using SharedConnection = std::shared_ptr<Connection>;

  QueueEvent HandleEvent(bool wait);
  // Returns false if the connection must be closed.
  bool Read(const SharedConnection& connection);
  void Answer(Connection& connection, const absl::Status& status);
  void Close(Connection& connection);
  SharedConnection Find(uint64_t id);

  const Backend backend_;
  const int most_connections_;
  const opwell::UniqueFd epoll_, stop_;
  QueueWatch watch_;
  // A thread that holds a connection's lock may take this one.
  std::mutex mutex_;
  std::unordered_map<uint64_t, SharedConnection> connections_;
  uint64_t last_id_ = 0;
  int calls_ = 0;
  bool refusing_ = false;
  std::condition_variable no_calls_;
  std::vector<std::jthread> threads_;
};

}  // namespace opwelld
