#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "opwell/daemon_info.h"
#include "opwell/request.h"
#include "opwell/schema.h"
#include "opwell/tensor.h"

namespace opwell {

namespace internal {
class Connection;
class Operation;
}  // namespace internal

// For TCP. Each that is empty comes from the variable beside it, and any of them turns TLS on.
struct Credentials {
  // Of whoever signed the daemon's certificate; by default the system's. OPWELL_CA
  std::string ca_file;
  // OPWELL_CLIENT_CERT and OPWELL_CLIENT_KEY
  std::string cert_file, key_file;
  // OPWELL_TOKEN_FILE, or else the token itself in OPWELL_TOKEN
  std::string token_file;
  // In the daemon's certificate, if not the address's host. OPWELL_SERVER_NAME
  std::string server_name;
};

struct ClientOptions {
  // unix:PATH, HOST:PORT or dns:///NAME:PORT. If empty, OPWELL_ADDRESS, else the default socket.
  std::string address;
  // Over a Unix socket. Without it, tensors travel in the messages, which is far slower.
  bool shared_memory = true;
  // For each call. By default a Run waits as long as it takes, and the other calls 10 seconds.
  std::optional<std::chrono::nanoseconds> timeout;
  // How long a Run keeps trying while the daemon is away or full; else OPWELL_WAIT, in seconds. By
  // default that is until its timeout, or two minutes without one, but a daemon that has never
  // answered is not waited for.
  std::optional<std::chrono::nanoseconds> wait;
  Credentials credentials;
};

// How the messages of this client's Run calls carried their tensors.
struct TransportCounts {
  int64_t shared = 0;
  int64_t inline_bytes = 0;
  // Of the inline ones, those that wanted shared memory and could not get it.
  int64_t fallbacks = 0;
};

// An asynchronous call. Dropping it does not cancel the call.
class PendingCall {
 public:
  explicit PendingCall(std::weak_ptr<internal::Operation> operation)
      : operation_(std::move(operation)) {}

  // Unless it has finished, the call ends with CANCELLED.
  void Cancel() const;

 private:
  std::weak_ptr<internal::Operation> operation_;
};

// A connection to a daemon. Thread-safe. Destroying it cancels its asynchronous calls, and waits
// for their callbacks.
class Client {
 public:
  // Checks the options. The first call makes the connection.
  static absl::StatusOr<Client> Create(ClientOptions options = {});
  Client(Client&& other) noexcept;
  Client& operator=(Client&& other) noexcept;
  ~Client();

  // Runs `steps` on a dense batch, and returns a dense batch.
  absl::StatusOr<Tensor> Apply(const Tensor& batch, std::vector<Step> steps) const;

  absl::StatusOr<Response> Run(Request request) const;

  // `done` is called once: on the client's own thread, or at once if the request is malformed. It
  // must not wait for another asynchronous call, or destroy the client. The request's tensors must
  // not change until then.
  using Callback = std::function<void(absl::StatusOr<Response>)>;
  PendingCall RunAsync(Request request, Callback done) const;
  std::future<absl::StatusOr<Response>> RunAsync(Request request) const;

  // A tensor holding anything, in shared memory if that can be had: the daemon reads it in place.
  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) const;

  absl::StatusOr<std::vector<OpSchema>> ListOps() const;
  absl::StatusOr<DaemonInfo> GetInfo() const;
  // OK if the daemon is ready for calls.
  absl::Status CheckHealth() const;
  // OK unless its device is lost. A daemon that is draining is live, and not ready.
  absl::Status CheckLiveness() const;
  // An empty call.
  absl::Status Ping() const;

  const std::string& address() const;
  TransportCounts transport_counts() const;

 private:
  explicit Client(std::unique_ptr<internal::Connection> connection);

  std::unique_ptr<internal::Connection> connection_;
};

}  // namespace opwell
