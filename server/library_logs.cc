#include "server/library_logs.h"

#include <atomic>
#include <bit>
#include <string>

#include <google/protobuf/stubs/common.h>
#include <grpc/support/log.h>
#include <grpcpp/version_info.h>

#include "server/log.h"

#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#else
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_entry.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#include <absl/strings/match.h>
#endif

namespace opwelld {
namespace {

void LogFromGrpc(const std::string& text) {
  // An unauthenticated peer can cause most of these lines, for example with a bad handshake.
  static std::atomic<uint64_t> lines = 0;
  if (const uint64_t count = ++lines; count <= 100 || std::has_single_bit(count)) {
    LogWarning("gRPC: ", text);
  }
}

void LogFromProtobuf(const std::string& text, bool is_fatal) {
  // Non-fatal lines are about a caller's bad message, and that caller gets an error.
  is_fatal ? LogError("protobuf: ", text) : LogDebug("protobuf: ", text);
}

#if GOOGLE_PROTOBUF_VERSION >= 4022000
// Newer versions of both libraries log through Abseil.
class AbseilSink final : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    const std::string text(entry.text_message());
    const bool is_fatal = entry.log_severity() == absl::LogSeverity::kFatal;
    if (absl::StrContains(entry.source_filename(), "google/protobuf/")) {
      LogFromProtobuf(text, is_fatal);
    } else {
      is_fatal ? LogError("gRPC: ", text) : LogFromGrpc(text);
    }
  }
};
#endif

}  // namespace

void AdoptLibraryLogs() {
#if GRPC_CPP_VERSION_MAJOR == 1 && GRPC_CPP_VERSION_MINOR < 65
  gpr_set_log_function([](gpr_log_func_args* line) { LogFromGrpc(line->message); });
#endif
#if GOOGLE_PROTOBUF_VERSION < 4022000
  namespace protobuf = google::protobuf;
  protobuf::SetLogHandler([](protobuf::LogLevel level, const char*, int, const std::string& text) {
    LogFromProtobuf(text, level == protobuf::LOGLEVEL_FATAL);
  });
#else
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  // Never deleted, since gRPC's threads outlive main.
  absl::AddLogSink(new AbseilSink);
#endif
}

}  // namespace opwelld
