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

// Credentials for TCP. An empty field is read from the environment variable that its comment names.
// Setting any field turns TLS on.
struct Credentials {
  // The certificate of the CA that signed the daemon's certificate (OPWELL_CA). The default is the
  // system's CAs.
  std::string ca_file;
  // This client's certificate and private key (OPWELL_CLIENT_CERT and OPWELL_CLIENT_KEY).
  std::string cert_file, key_file;
  // The file that holds the bearer token (OPWELL_TOKEN_FILE). Without a file, the client reads the
  // token itself from OPWELL_TOKEN.
  std::string token_file;
  // The name in the daemon's certificate, if it differs from the address's host
  // (OPWELL_SERVER_NAME).
  std::string server_name;
};

struct ClientOptions {
  // unix:PATH, HOST:PORT or dns:///NAME:PORT. If it is empty, the client uses OPWELL_ADDRESS, and
  // without that the default socket.
  std::string address;
  // Whether to use shared memory over a Unix socket. Without it, tensors are sent inline in the
  // messages, which is far slower.
  bool shared_memory = true;
  // The timeout for each call. By default Run has no timeout, and the other calls have 10 seconds.
  std::optional<std::chrono::nanoseconds> timeout;
  // How long Run retries while the daemon is unreachable or its queue is full. If this is not set,
  // the client reads seconds from OPWELL_WAIT. By default Run retries until its timeout, or for two
  // minutes if it has none, but does not wait for a daemon that has never answered.
  std::optional<std::chrono::nanoseconds> wait;
  Credentials credentials;
};

// Counts the messages of this client's Run calls by how they carried their tensors.
struct TransportCounts {
  int64_t shared = 0;
  int64_t inline_bytes = 0;
  // The number of messages that were sent inline because shared memory was not available.
  int64_t fallbacks = 0;
};

// A handle to an asynchronous call. Destroying the handle does not cancel the call.
class PendingCall {
 public:
  explicit PendingCall(std::weak_ptr<internal::Operation> operation)
      : operation_(std::move(operation)) {}

  // Ends the call with CANCELLED, unless it has already finished.
  void Cancel() const;

 private:
  std::weak_ptr<internal::Operation> operation_;
};

// A thread-safe connection to a daemon. The destructor cancels the client's asynchronous calls, and
// waits for their callbacks.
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

  // `done` is called once, on one of the client's threads, or immediately if the request is
  // malformed. Those threads run one callback at a time, so it must not wait for another
  // asynchronous call, or destroy the client. The request's tensors must not change until then.
  using Callback = std::function<void(absl::StatusOr<Response>)>;
  PendingCall RunAsync(Request request, Callback done) const;
  std::future<absl::StatusOr<Response>> RunAsync(Request request) const;

  // Allocates an uninitialized tensor, in shared memory if that is available. The daemon then reads
  // it in place (zero-copy), until the daemon restarts or this process forks. The tensor counts
  // against the daemon's shared memory for as long as it lives.
  absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape) const;

  absl::StatusOr<std::vector<OpSchema>> ListOps() const;
  absl::StatusOr<DaemonInfo> GetInfo() const;
  // Returns OK if the daemon is ready for calls.
  absl::Status CheckHealth() const;
  // Returns OK unless the daemon's device is lost. A daemon that is draining is live, but not
  // ready.
  absl::Status CheckLiveness() const;
  // Makes an empty call.
  absl::Status Ping() const;

  const std::string& address() const;
  TransportCounts transport_counts() const;

 private:
  explicit Client(std::unique_ptr<internal::Connection> connection);

  std::unique_ptr<internal::Connection> connection_;
};

}  // namespace opwell
