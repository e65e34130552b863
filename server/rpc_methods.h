// What each method of Opwell and of the Open Inference Protocol does, independently of gRPC.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include <google/protobuf/message.h>

#include "server/run_handler.h"

namespace opwelld {

struct CallContext {
  const Backend& backend;
  const std::function<opwell::DaemonInfo()>& describe;
  const std::string& client;
  Time deadline;
  RunHandler::ReserveReply reserve_reply;
};

// One call's messages and work.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // The caller fills this in before Start.
  virtual google::protobuf::Message& request() = 0;
  // Null unless the messages are a RunRequest and a RunResponse.
  virtual PooledTensors* pooled() { return nullptr; }
  // Calls `done` exactly once, on any thread. `done` may destroy the exchange.
  virtual void Start(const CallContext& context, RunHandler::Done done) = 0;
  // This may be called at any time.
  virtual void Cancel() {}
  virtual std::unique_ptr<google::protobuf::Message> TakeReply() = 0;
};

struct RpcMethod {
  const char* path;
  std::unique_ptr<Exchange> (*begin)();
  // A probe is answered even on a connection past --max-connections.
  bool is_probe = false;
};

// Each of these is one gRPC service.
std::span<const RpcMethod> OpwellMethods();
std::span<const RpcMethod> InferenceMethods();

}  // namespace opwelld
