// The daemon's log. Only log.cc includes spdlog, which is slow to compile.
#pragma once

#include <string>

#include "common/status.h"

namespace opwelld {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Lines go to standard error. Control characters are escaped, so no message can forge a line.
void StartLog(LogLevel least, bool as_json);
bool Logs(LogLevel level);
void LogLine(LogLevel level, const std::string& line);

template <class... Parts>
void LogDebug(const Parts&... parts) {
  if (Logs(LogLevel::kDebug)) LogLine(LogLevel::kDebug, opwell::Text(parts...));
}

template <class... Parts>
void LogInfo(const Parts&... parts) {
  LogLine(LogLevel::kInfo, opwell::Text(parts...));
}

template <class... Parts>
void LogWarning(const Parts&... parts) {
  LogLine(LogLevel::kWarning, opwell::Text(parts...));
}

template <class... Parts>
void LogError(const Parts&... parts) {
  LogLine(LogLevel::kError, opwell::Text(parts...));
}

}  // namespace opwelld
