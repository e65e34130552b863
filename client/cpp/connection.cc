#include "client/cpp/connection.h"

#include <algorithm>
#include <iostream>
#include <utility>
#include <vector>

#include "client/cpp/operation.h"
#include "common/address.h"
#include "common/status.h"

namespace opwell::internal {
namespace {

constexpr std::chrono::seconds kQueryTimeout{10};
constexpr std::chrono::minutes kWaitWithoutDeadline{2};

Deadline After(std::chrono::nanoseconds timeout) {
  const Deadline now = std::chrono::system_clock::now();
  return timeout < Deadline::max() - now ? now + timeout : Deadline::max();
}

}  // namespace

Connection::Connection(const ClientOptions& options, std::optional<Tls> tls)
    : channel_(options.address, std::move(tls)), timeout_(options.timeout), wait_(options.wait) {
  if (const auto path = SocketPathOf(options.address); path && options.shared_memory) {
    pool_ = std::make_shared<SharedPool>(RegionSocketPath(*path));
  }
}

Connection::~Connection() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  const std::vector calls(background_calls_.begin(), background_calls_.end());
  lock.unlock();
  for (const auto& call : calls) call->Cancel();
  lock.lock();
  call_ended_.wait(lock, [this] { return background_calls_.empty(); });
  if (pool_ != nullptr) pool_->RetireAll();
}

Deadline Connection::RunDeadline(std::optional<std::chrono::nanoseconds> timeout) const {
  return After(timeout.value_or(timeout_.value_or(std::chrono::nanoseconds::max())));
}

Deadline Connection::QueryDeadline() const { return After(timeout_.value_or(kQueryTimeout)); }

Deadline Connection::GiveUpTime(const absl::Status& why, Deadline deadline) const {
  if (wait_) return std::min(After(*wait_), deadline);
  if (absl::IsUnavailable(why) && !channel_.was_ever_answered()) return After({});
  return deadline < Deadline::max() ? deadline : After(kWaitWithoutDeadline);
}

void Connection::NoteRoundTrip(std::chrono::nanoseconds time) {
  const std::chrono::nanoseconds shortest = shortest_round_trip_;
  if (shortest.count() == 0 || time < shortest) shortest_round_trip_ = time;
}

size_t Connection::InlineWindow() const {
  // One thread sends a message and receives a reply in about this time.
  constexpr std::chrono::microseconds kMessageTime{1500};
  return std::clamp<int64_t>(shortest_round_trip_.load() / kMessageTime, 4, 16);
}

void Connection::CountMessage(bool shared, const absl::Status& why_not_shared) {
  ++(shared ? shared_ : inline_);
  if (!why_not_shared.ok() && fallbacks_++ == 0) {
    std::cerr << Text("opwell: sending tensors inline, which is much slower than shared memory: ",
                      why_not_shared.message(), '\n');
  }
}

PendingCall Connection::RunInBackground(Request request, Client::Callback done) {
  std::unique_lock lock(mutex_);
  const auto entry = background_calls_.emplace(background_calls_.end());
  const auto operation = *entry = std::make_shared<Operation>(
      *this, std::move(request), background_replies_,
      [this, entry, done = std::move(done)](absl::StatusOr<Response> result) {
        done(std::move(result));
        const std::scoped_lock relock(mutex_);
        background_calls_.erase(entry);
        call_ended_.notify_all();
      });
  // A callback may start a call while the client is being destroyed.
  if (closing_) operation->Cancel();
  lock.unlock();
  operation->Start();
  return PendingCall(operation);
}

}  // namespace opwell::internal
