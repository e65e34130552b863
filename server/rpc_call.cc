#include "server/rpc_call.h"

#include <algorithm>
#include <utility>

#include "proto/convert.h"
#include "server/log.h"
#include "server/message_bytes.h"

namespace opwelld {
namespace {

// What the event that this thread is handling led to. It is stored here because the call may be
// deleted before the outcome is read.
thread_local QueueEvent handled = QueueEvent::kNone;
thread_local RpcCall* to_read = nullptr;

std::string ClientOf(const grpc::ServerContext& context) {
  const auto found = context.client_metadata().find(opwell::kClientIdKey);
  if (found == context.client_metadata().end()) return context.peer();
  return {found->second.data(), std::min(found->second.size(), opwell::kLongestClientId)};
}

Time DeadlineOf(const grpc::ServerContext& context, Time now) {
  const auto left = context.deadline() - std::chrono::system_clock::now();
  return left > std::chrono::years(1) ? Time::max() : now + left;
}

}  // namespace

RpcService::RpcService(std::span<const RpcMethod> listed) : methods(listed) {
  using grpc::internal::RpcServiceMethod;
  for (const RpcMethod& method : methods) {
    AddMethod(new RpcServiceMethod(method.path, RpcServiceMethod::CLIENT_STREAMING, nullptr));
  }
}

void RpcCall::Expect(const Host& host, RpcService& service, int method) {
  if (!host.begin_call()) return;
  auto* call = new RpcCall(host, service, method);
  call->context_.AsyncNotifyWhenDone(&call->on_over_);
  service.RequestAsyncClientStreaming(method, &call->context_, &call->stream_, &host.queue,
                                      &host.queue, &call->on_arrival_);
}

QueueEvent RpcCall::HandleEvent(grpc::CompletionQueue& queue, bool wait) {
  const gpr_timespec at_once = gpr_inf_past(GPR_CLOCK_MONOTONIC);
  void* tag = nullptr;
  bool ok = false;
  auto found = queue.AsyncNext(&tag, &ok, wait ? gpr_inf_future(GPR_CLOCK_MONOTONIC) : at_once);
  handled = QueueEvent::kNone;
  while (found == grpc::CompletionQueue::GOT_EVENT) {
    handled = QueueEvent::kOther;
    (*static_cast<Tag*>(tag))(ok);
    RpcCall* call = std::exchange(to_read, nullptr);
    if (call == nullptr) break;
    // A small message has already arrived. This takes its event without waking another thread.
    found = queue.DoThenAsyncNext([call] { call->Read(); }, &tag, &ok, at_once);
  }
  return found == grpc::CompletionQueue::SHUTDOWN ? QueueEvent::kClosed : handled;
}

void RpcCall::OnArrival(bool ok) {
  // A call that never began gets none of its other events.
  if (!ok) return End();
  Expect(host_, service_, method_);
  if (!service_.methods[method_].is_probe) {
    if (const absl::Status status = host_.check_connection(context_); !status.ok()) {
      Refuse(status);
      return CountEvent();
    }
  }
  to_read = this;
}

void RpcCall::Read() {
  reading_ = host_.memory.BeginRead([this](const absl::Status& why) {
    host_.backend.metrics.Count({nullptr, why.code()});
    Refuse(why);
  });
  stream_.Read(&request_, &on_read_);
}

void RpcCall::OnRead(bool ok) {
  if (host_.memory.EndRead(reading_)) {
    handled = QueueEvent::kCallPassedOn;
    if (ok) {
      host_.memory.WhileCopying(static_cast<int64_t>(request_.Length()), [this] { Start(); });
    } else {
      Refuse(absl::InternalError("the call has no request message"));
    }
  }
  request_.Clear();
  CountEvent();
}

void RpcCall::Start() {
  std::unique_ptr<Exchange> made = service_.methods[method_].begin();
  Exchange& exchange = *made;
  PooledTensors* pooled = exchange.pooled();
  if (pooled != nullptr) pooled->pool = &host_.pool;
  if (const absl::Status status =
          UnlessOutOfMemory([&] { return ParseRequest(request_, exchange.request(), pooled); });
      !status.ok()) {
    return Refuse(status);
  }
  {
    const std::scoped_lock lock(mutex_);
    if (cancelled_) exchange.Cancel();
    exchange_ = std::move(made);
  }
  client_ = ClientOf(context_);
  started_ = std::chrono::steady_clock::now();
  const auto reserve_reply = [this](int64_t bytes) -> absl::Status {
    OPWELL_ASSIGN_OR_RETURN(reply_charge_, host_.memory.replies().Reserve(client_, bytes));
    return absl::OkStatus();
  };
  exchange.Start(
      {host_.backend, host_.describe, client_, DeadlineOf(context_, started_), reserve_reply},
      [this](const absl::Status& status) { Answer(status); });
}

void RpcCall::Answer(const absl::Status& status) {
  // The request and the job are freed now, however long the caller takes to read the reply.
  std::unique_lock lock(mutex_);
  const std::unique_ptr<Exchange> exchange = std::move(exchange_);
  lock.unlock();
  ReplyLedger::Charge charge = std::move(reply_charge_);
  if (!status.ok()) {
    charge = nullptr;
    return Refuse(status);
  }
  PooledTensors* pooled = exchange->pooled();
  PooledData outputs = pooled != nullptr ? std::move(pooled->outputs) : PooledData();
  const grpc::ByteBuffer reply =
      ReplyBytes(exchange->TakeReply(), std::move(outputs), [&](int64_t bytes) {
        host_.memory.replies().Send(charge, client_, bytes, {context_.peer(), started_},
                                    std::chrono::steady_clock::now());
        return charge;
      });
  charge = nullptr;
  handled = QueueEvent::kCallAnswered;
  stream_.Finish(reply, grpc::Status::OK, &on_answered_);
}

void RpcCall::Refuse(const absl::Status& status) {
  handled = EventForAnswer(status);
  LogDebug("refused a call: ", status);
  stream_.FinishWithError(
      {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())}, &on_answered_);
}

void RpcCall::OnOver() {
  if (context_.IsCancelled()) {
    const std::scoped_lock lock(mutex_);
    cancelled_ = true;
    if (exchange_ != nullptr) exchange_->Cancel();
  }
  CountEvent();
}

void RpcCall::CountEvent() {
  if (--events_left_ == 0) End();
}

void RpcCall::End() {
  const Host& host = host_;
  delete this;
  host.end_call();
}

}  // namespace opwelld
