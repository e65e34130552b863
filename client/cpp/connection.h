#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "client/cpp/channel.h"
#include "client/cpp/output_sizes.h"
#include "client/cpp/shared_pool.h"
#include "opwell/client.h"

namespace opwell::internal {

// The state that a Client's calls share.
class Connection {
 public:
  // The address in `options` must already be resolved from the defaults.
  Connection(const ClientOptions& options, std::optional<Tls> tls);
  ~Connection();

  Channel& channel() { return channel_; }
  // Null if shared memory is not to be tried.
  SharedPool* pool() const { return pool_.get(); }

  OutputSizes& output_sizes() { return output_sizes_; }

  Deadline RunDeadline(std::optional<std::chrono::nanoseconds> timeout) const;
  Deadline QueryDeadline() const;
  // Returns the time at which to stop retrying, if the daemon stays unreachable or full.
  Deadline GiveUpTime(const absl::Status& why, Deadline deadline) const;

  // `time` is what a message and its reply spent outside the daemon's scheduler.
  void NoteRoundTrip(std::chrono::nanoseconds time);
  // The number of one request's inline messages that fill the link. More would only wait in
  // buffers.
  size_t InlineWindow() const;

  // `why_not_shared` is an error if the message wanted shared memory.
  void CountMessage(bool shared, const absl::Status& why_not_shared);
  TransportCounts counts() const { return {shared_, inline_, fallbacks_}; }

  PendingCall RunInBackground(Request request, Client::Callback done);

 private:
  Channel channel_;
  std::shared_ptr<SharedPool> pool_;
  OutputSizes output_sizes_;
  std::optional<std::chrono::nanoseconds> timeout_, wait_;
  std::atomic<int64_t> shared_ = 0, inline_ = 0, fallbacks_ = 0;
  // Zero until there has been one.
  std::atomic<std::chrono::nanoseconds> shortest_round_trip_;

  std::mutex mutex_;
  std::condition_variable call_ended_;
  std::list<std::shared_ptr<Operation>> background_calls_;
  bool closing_ = false;
  ReplyQueue background_replies_{ReplyQueue::Delivery::kInBackground};
};

}  // namespace opwell::internal
