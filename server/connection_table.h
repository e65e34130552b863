#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <list>
#include <mutex>
#include <string>

#include <absl/status/status.h>

#include "scheduler/clock.h"

namespace opwelld {

// Has gRPC name each Unix connection by its descriptor. Call this before gRPC or any thread starts.
void NameUnixPeers();

// The sockets that gRPC has been given. A connection past the limit is a *spare*: it stays open
// just long enough to answer a health probe, or to tell its caller about the limit. Thread-safe.
class ConnectionTable {
 public:
  static constexpr int kMostSpares = 64;
  static constexpr std::chrono::seconds kSpareTime{5};

  explicit ConnectionTable(int limit) : limit_(limit) {}

  // Call this before gRPC gets the socket.
  void Add(int socket, bool is_tcp);
  // Closes the spares whose time is up, unless there is room for them by now.
  void ExpireSpares();

  // In these, `peer` is gRPC's name for the connection.
  // Returns an error for a spare, unless there is room for it by now.
  absl::Status CheckPlace(const std::string& peer);
  // Closes the connection of a caller that does not read its replies, if it was open at `open_at`.
  void Close(const std::string& peer, Time open_at);

  // The count leaves out the spares.
  int Count();
  bool has_spares() const { return spares_ > 0; }

 private:
  struct Connection {
    int socket;
    // gRPC does not report that it closed a socket, but the descriptor then has another inode, or
    // none.
    ino_t inode;
    std::string peer;
    Time opened;
    bool is_spare;
    bool is_shut = false;
  };

  // These need the lock. Refresh forgets closed connections, and returns the count.
  int Refresh();
  static void Shut(Connection& connection);

  const int limit_;
  std::mutex mutex_;
  // Oldest first.
  std::list<Connection> connections_;
  std::atomic<int> spares_ = 0;
  uint64_t refused_ = 0;
};

}  // namespace opwelld
