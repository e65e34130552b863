#include "client/cpp/operation.h"

#include <algorithm>
#include <utility>

#include "client/cpp/connection.h"
#include "client/cpp/piece.h"
#include "common/labels.h"
#include "common/posix.h"
#include "common/shape.h"
#include "common/status.h"
#include "proto/convert.h"

namespace opwell::internal {
namespace {

// gRPC moves messages of this size fastest, and buffers a whole one before the daemon can refuse.
constexpr int64_t kInlinePieceBytes = 4 * kMiB;
constexpr int64_t kSharedPieceBytes = 256 * kMiB;
constexpr size_t kSharedWindow = 2;
// The reply for more items might not fit a packet, and would gain little from it.
constexpr int64_t kMostDirectItems = 64;
// After this many lost regions, the items are sent inline.
constexpr int kMaxRegionFailures = 2;
constexpr std::chrono::milliseconds kFirstPause{2}, kLongestPause{500};

// Whether the daemon has surely stopped writing to the call's output space.
bool DaemonHasAnswered(const absl::Status& status) {
  return status.ok() || absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status) ||
         absl::IsFailedPrecondition(status) || absl::IsOutOfRange(status);
}

}  // namespace

struct Operation::Flight {
  Todo todo;
  Piece piece;
  absl::Status why_not_shared;
  bool alone;
  std::unique_ptr<RunCall> call;
  std::chrono::steady_clock::time_point sent = std::chrono::steady_clock::now();
};

Operation::Operation(Connection& connection, Request request, ReplyQueue& replies,
                     Client::Callback done)
    : connection_(connection),
      request_(std::move(request)),
      replies_(replies),
      deadline_(connection.RunDeadline(request_.timeout)),
      done_(std::move(done)) {}

Operation::~Operation() = default;

void Operation::Start() {
  Lock lock(mutex_);
  if (absl::StatusOr<Splitter> splitter = Splitter::Create(request_); splitter.ok()) {
    todo_.push_back({{0, splitter->items()}});
    splitter_ = *std::move(splitter);
  } else {
    Fail(splitter.status());
  }
  Advance(std::move(lock));
}

void Operation::Cancel() {
  const Lock lock(mutex_);
  Fail(absl::CancelledError("the call was cancelled"));
}

void Operation::Advance(Lock lock) {
  const auto has_room = [this] {
    if (flights_.empty() || one_at_a_time_) return flights_.empty();
    return flights_.size() <
           (flights_.back().piece.shared() ? kSharedWindow : connection_.InlineWindow());
  };
  while (failure_.ok() && pause_ == nullptr && !todo_.empty() && has_room()) {
    const Todo todo = todo_.front();
    todo_.pop_front();
    Send(todo);
  }
  if (!flights_.empty() || pause_ != nullptr) return;
  absl::StatusOr<Response> result = failure_.ok() ? JoinReplies() : failure_;
  lock.unlock();
  std::exchange(done_, nullptr)(std::move(result));
}

void Operation::Send(const Todo& todo) {
  const ItemRange fitting{
      todo.range.begin,
      todo.range.begin + std::min(todo.range.end - todo.range.begin, fitting_items_)};
  ItemRange range = splitter_->Cut(fitting, kSharedPieceBytes);
  absl::StatusOr<Piece> piece = absl::UnavailableError("the daemon keeps losing its regions");
  if (connection_.pool() != nullptr && todo.lost_regions < kMaxRegionFailures) {
    // After a fallback to inline transport, asking again for shared memory for all the remaining
    // items would fail too.
    range.end = range.begin + std::min(range.end - range.begin, inline_items_);
    const int64_t expected = connection_.output_sizes().Of(request_) * (range.end - range.begin);
    const int64_t space =
        todo.output_bytes > 0 ? todo.output_bytes : std::min(expected, kSharedPieceBytes);
    piece = Piece::Pack(request_, *splitter_, range, connection_.pool(), space, deadline_);
    // The piece in flight will give its memory back.
    if (!piece.ok() && !flights_.empty() && flights_.back().piece.shared()) {
      one_at_a_time_ = true;
      return todo_.push_front(todo);
    }
  }
  const absl::Status why_not_shared =
      connection_.pool() != nullptr ? piece.status() : absl::OkStatus();
  if (!piece.ok()) {
    range = splitter_->Cut(fitting, kInlinePieceBytes);
    range.end = range.begin + std::min(range.end - range.begin, inline_items_);
    piece = Piece::Pack(request_, *splitter_, range, nullptr, 0, deadline_);
    if (const int64_t bytes = piece->message_bytes(); bytes > kMaxMessageBytes) {
      return Fail(Invalid("item ", range.begin, " makes a message of ", BytesText(bytes),
                          "; without shared memory the limit is ", BytesText(kMaxMessageBytes)));
    }
  }
  if (range.end < todo.range.end) todo_.push_front({{range.end, todo.range.end}});

  const auto flight =
      flights_.insert(flights_.end(), {{range, todo.lost_regions, todo.output_bytes},
                                       *std::move(piece),
                                       why_not_shared,
                                       flights_.empty() && (todo_.empty() || one_at_a_time_)});
  flight->call = connection_.channel().StartRun(
      flight->piece.TakeMessage(), RouteOf(*flight), deadline_, replies_,
      [self = shared_from_this(), flight](const absl::Status& status, v1::RunResponse& reply) {
        Lock lock(self->mutex_);
        self->Receive(*flight, status, reply);
        self->flights_.erase(flight);
        self->Advance(std::move(lock));
      });
}

Route Operation::RouteOf(const Flight& flight) const {
  if (keeps_to_main_connection_) return Route::kMain;
  if (!flight.piece.shared()) return Route::kExtra;
  const auto [begin, end] = flight.todo.range;
  return flight.alone && end - begin <= kMostDirectItems ? Route::kDirect : Route::kMain;
}

void Operation::Receive(Flight& flight, const absl::Status& status, v1::RunResponse& reply) {
  if (!DaemonHasAnswered(status)) flight.piece.Abandon();
  Todo again = flight.todo;
  if (flight.call->needs_main_connection()) {
    keeps_to_main_connection_ = true;
    return todo_.push_front(again);
  }
  if (absl::IsResourceExhausted(status) && flight.piece.shared()) connection_.pool()->NoteRefusal();
  // NOT_FOUND may only mean that the daemon has restarted since the last call.
  if (absl::IsNotFound(status) && flight.piece.shared()) {
    flight.piece.RetireRegions();
    ++again.lost_regions;
    return todo_.push_front(again);
  }
  if (absl::IsResourceExhausted(status) && !flight.alone) {
    one_at_a_time_ = true;
    return todo_.push_front(again);
  }
  if (absl::IsResourceExhausted(status) || absl::IsUnavailable(status))
    return TryLater(again, status);
  if (!status.ok()) return Fail(status);
  backoff_.reset();
  if (reply.fitting_items() > 0 && reply.fitting_items() < again.range.end - again.range.begin) {
    fitting_items_ = reply.fitting_items();
    return todo_.push_front({again.range, again.lost_regions});
  }
  if (const int64_t items = again.range.end - again.range.begin;
      reply.output_space_needed() > 0 && !flight.piece.shared() && items > 1) {
    inline_items_ = std::max<int64_t>(items * kInlinePieceBytes / reply.output_space_needed(), 1);
    return todo_.push_front({again.range, again.lost_regions});
  }
  if (reply.output_space_needed() > again.output_bytes) {
    again.output_bytes = reply.output_space_needed();
    return todo_.push_front(again);
  }
  const std::chrono::nanoseconds in_daemon(reply.queue_nanoseconds() + reply.run_nanoseconds());
  connection_.NoteRoundTrip(std::chrono::steady_clock::now() - flight.sent - in_daemon);
  connection_.CountMessage(flight.piece.shared(), flight.why_not_shared);
  absl::StatusOr<Response> response = flight.piece.Unpack(reply);
  if (!response.ok()) return Fail(response.status());
  if (response->outputs.size() != std::max<size_t>(request_.outputs.size(), 1)) {
    return Fail(absl::InternalError("the daemon sent the wrong number of outputs"));
  }
  connection_.output_sizes().Learn(request_, *response);
  std::vector<int64_t> last_labels(reply.last_labels().begin(), reply.last_labels().end());
  last_labels.resize(response->outputs.size());
  received_.emplace(again.range.begin, Received{*std::move(response), std::move(last_labels)});
}

void Operation::TryLater(const Todo& todo, const absl::Status& why) {
  todo_.push_front(todo);
  if (pause_ != nullptr || !failure_.ok()) return;
  const bool first = !backoff_;
  if (first) backoff_ = {connection_.GiveUpTime(why, deadline_), kFirstPause};
  // Jitter keeps callers that were refused together from retrying together.
  const auto longest = backoff_->longest_pause;
  const Deadline end = Deadline::clock::now() + longest / 2 +
                       longest * static_cast<int>(UnguessableNumber() % 512) / 1024;
  backoff_->longest_pause = std::min<std::chrono::microseconds>(2 * longest, kLongestPause);
  // The connection may have been to a daemon that has since been replaced.
  if (end >= backoff_->give_up && !(first && absl::IsUnavailable(why))) return Fail(why);
  pause_ = Channel::StartPause(end, replies_, [self = shared_from_this()] {
    Lock lock(self->mutex_);
    self->pause_ = nullptr;
    self->Advance(std::move(lock));
  });
}

void Operation::Fail(const absl::Status& why) {
  failure_.Update(why);
  for (const Flight& flight : flights_) flight.call->Cancel();
  if (pause_ != nullptr) pause_->Cancel();
}

absl::StatusOr<Response> Operation::JoinReplies() {
  auto [whole, last_labels] = std::move(received_.begin()->second);
  received_.erase(received_.begin());
  for (const auto& [first_item, received] : std::exchange(received_, {})) {
    const Response& part = received.response;
    for (size_t i = 0; i < whole.outputs.size(); ++i) {
      for (const Tensor& tensor : part.outputs[i])
        AddLabelOffset(tensor.As<int32_t>(), last_labels[i]);
      last_labels[i] += received.last_labels[i];
      OPWELL_RETURN_IF_ERROR(CheckLabelsFit(last_labels[i]));
      whole.outputs[i].insert(whole.outputs[i].end(), part.outputs[i].begin(),
                              part.outputs[i].end());
    }
    whole.errors.insert(whole.errors.end(), part.errors.begin(), part.errors.end());
    whole.warnings.insert(whole.warnings.end(), part.warnings.begin(), part.warnings.end());
    whole.queue_time = std::max(whole.queue_time, part.queue_time);
    whole.run_time = std::max(whole.run_time, part.run_time);
    whole.batch_size = std::max(whole.batch_size, part.batch_size);
  }
  return std::move(whole);
}

}  // namespace opwell::internal
