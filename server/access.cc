#include "server/access.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <mutex>
#include <set>
#include <utility>

#include <grpc/grpc.h>
#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/security/server_credentials.h>

#include "common/secrets.h"
#include "common/status.h"
#include "server/listeners.h"
#include "server/log.h"
#include "server/tls_files.h"

namespace opwelld {
namespace {

using opwell::Invalid;

constexpr size_t kShortestToken = 16;

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

Digest DigestOf(std::string_view text) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return digest;
}

bool HasToken(const AccessOptions& options) {
  if (!options.token_file.empty()) return true;
  const absl::StatusOr<std::string> token = opwell::ReadToken("");
  return !token.ok() || !token->empty();
}

// Checks a call's bearer token before the call's message is read.
class TokenCheck final : public grpc::AuthMetadataProcessor {
 public:
  // Returns whether the token has changed.
  absl::StatusOr<bool> Load(const std::string& path) {
    OPWELL_ASSIGN_OR_RETURN(const std::string token, opwell::ReadToken(path));
    if (token.size() < kShortestToken) {
      return Invalid("the token in ", path.empty() ? "OPWELL_TOKEN" : path,
                     " is too easy to guess; it needs at least ", kShortestToken, " characters");
    }
    const Digest digest = DigestOf("Bearer " + token);
    const std::scoped_lock lock(mutex_);
    return std::exchange(expected_, digest) != digest;
  }

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* /*context*/,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    const auto found = metadata.find("authorization");
    if (found == metadata.end()) {
      return {grpc::StatusCode::UNAUTHENTICATED,
              "the daemon needs a bearer token; set OPWELL_TOKEN_FILE or OPWELL_TOKEN"};
    }
    // Comparing digests keeps the time taken from revealing the token or its length.
    const Digest given = DigestOf({found->second.data(), found->second.size()});
    const std::scoped_lock lock(mutex_);
    if (CRYPTO_memcmp(given.data(), expected_.data(), given.size()) == 0) return grpc::Status::OK;
    return {grpc::StatusCode::UNAUTHENTICATED, "the bearer token is wrong"};
  }

 private:
  std::mutex mutex_;
  Digest expected_{};
};

// A file in memory, with a fixed path and contents that can be replaced in one step. gRPC's C++ API
// renews certificates only from files, and does not validate them, so it watches these copies.
class PrivateFile {
 public:
  absl::Status Replace(const std::string& contents) {
    opwell::UniqueFd next(memfd_create("opwell-tls", MFD_CLOEXEC));
    if (!next || write(next.get(), contents.data(), contents.size()) != std::ssize(contents) ||
        (file_ && dup3(next.get(), file_.get(), O_CLOEXEC) < 0)) {
      return opwell::SystemError("cannot keep a copy of the TLS files");
    }
    if (!file_) file_ = std::move(next);
    return absl::OkStatus();
  }

  std::string path() const { return opwell::Text("/proc/self/fd/", file_.get()); }

 private:
  opwell::UniqueFd file_;
};

class Plaintext final : public TcpAccess {
 public:
  std::shared_ptr<grpc::ServerCredentials> credentials() const override {
    return grpc::InsecureServerCredentials();
  }
  void Reload(bool /*was_asked*/) override {}
};

// Newer gRPC has a provider for each kind of file, and deprecates the older way.
template <class Options = grpc::experimental::TlsServerCredentialsOptions, class Provider>
std::shared_ptr<grpc::ServerCredentials> CredentialsFrom(const std::shared_ptr<Provider>& files,
                                                         bool checks_callers) {
  const auto finish = [&](Options& tls) {
    if (checks_callers) {
      tls.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    }
    return grpc::experimental::TlsServerCredentials(tls);
  };
  if constexpr (requires { Options::Create(files); }) {
    auto tls = Options::Create(files);
    if (checks_callers) tls->set_root_certificate_provider(files);
    return finish(*tls);
  } else {
    Options tls(files);
    tls.watch_identity_key_cert_pairs();
    if (checks_callers) tls.watch_root_certs();
    return finish(tls);
  }
}

class Tls final : public TcpAccess {
 public:
  explicit Tls(AccessOptions options) : options_(std::move(options)) {}

  absl::Status Start() {
    if (HasToken(options_)) {
      token_ = std::make_shared<TokenCheck>();
      OPWELL_RETURN_IF_ERROR(token_->Load(options_.token_file).status());
    }
    OPWELL_RETURN_IF_ERROR(LoadFiles().status());
    OPWELL_RETURN_IF_ERROR(opwell::ReadSecret(identity_.path()).status());
    grpc_init();
    const bool checks_callers = !options_.client_authority.empty();
    credentials_ = CredentialsFrom(
        std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
            identity_.path(), identity_.path(), checks_callers ? authority_.path() : "",
            /*refresh_interval_sec=*/1),
        checks_callers);
    if (token_ != nullptr) credentials_->SetAuthMetadataProcessor(token_);
    Warn({});
    return absl::OkStatus();
  }

  std::shared_ptr<grpc::ServerCredentials> credentials() const override { return credentials_; }

  void Reload(bool was_asked) override {
    std::set<std::string> warnings;
    const auto report = [&](const char* what, const absl::StatusOr<bool>& changed) {
      if (!changed.ok()) {
        warnings.insert(opwell::Text("keeping the old ", what, ": ", changed.status().message()));
      } else if (*changed) {
        LogInfo("using the new ", what);
      }
    };
    report("certificates", LoadFiles());
    if (!options_.token_file.empty() && CanBeReadAgain(options_.token_file)) {
      report("token", token_->Load(options_.token_file));
    }
    if (was_asked) warned_.clear();
    Warn(std::move(warnings));
  }

 private:
  // Returns whether they have changed.
  absl::StatusOr<bool> LoadFiles() {
    OPWELL_ASSIGN_OR_RETURN(TlsFiles files, ReadTlsFiles(options_, files_));
    if (files == files_) return false;
    OPWELL_RETURN_IF_ERROR(identity_.Replace(files.certificate + '\n' + files.key));
    OPWELL_RETURN_IF_ERROR(authority_.Replace(files.client_authority));
    files_ = std::move(files);
    next_validity_check_ = {};
    return true;
  }

  void Warn(std::set<std::string> warnings) {
    // A bundle of many certificates is slow to parse.
    if (const auto now = std::chrono::steady_clock::now(); now >= next_validity_check_) {
      next_validity_check_ = now + std::chrono::minutes(1);
      validity_ = {ValidityWarning(options_.certificate, files_.certificate),
                   ValidityWarning(options_.client_authority, files_.client_authority)};
    }
    warnings.insert(validity_.begin(), validity_.end());
    for (const std::string& warning : warnings) {
      if (!warning.empty() && !warned_.contains(warning)) LogWarning(warning);
    }
    warned_ = std::move(warnings);
  }

  const AccessOptions options_;
  TlsFiles files_;
  // The first holds the certificate chain and its key.
  PrivateFile identity_, authority_;
  std::shared_ptr<TokenCheck> token_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::chrono::steady_clock::time_point next_validity_check_;
  std::array<std::string, 2> validity_;
  std::set<std::string> warned_;
};

}  // namespace

absl::Status CheckAccess(const AccessOptions& options, const std::string& address) {
  const bool encrypts = !options.certificate.empty();
  const bool authenticates = HasToken(options) || !options.client_authority.empty();
  if (encrypts == options.key.empty())
    return Invalid("--tls-cert and --tls-key go together; give both or neither");
  if (authenticates && !encrypts) {
    return Invalid("a token or --tls-client-ca needs --tls-cert and --tls-key");
  }
  if (!authenticates && !options.insecure && !IsLoopback(address)) {
    return Invalid("other hosts could reach ", address,
                   "; give --tls-cert and --tls-key with --tls-client-ca or --token-file, or add "
                   "--insecure if the network is trusted");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<TcpAccess>> TcpAccess::Create(const AccessOptions& options) {
  if (options.certificate.empty()) return std::make_unique<Plaintext>();
  auto tls = std::make_unique<Tls>(options);
  OPWELL_RETURN_IF_ERROR(tls->Start());
  return tls;
}

}  // namespace opwelld
