#include "server/log.h"

#include <array>

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

namespace opwelld {
namespace {

spdlog::level::level_enum Translate(LogLevel level) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  return kLevels[static_cast<size_t>(level)];
}

bool logs_json = false;

std::string Escaped(const std::string& line) {
  std::string escaped;
  for (const unsigned char c : line) {
    // Bytes past ASCII may not be UTF-8, which JSON must be.
    if (c < ' ' || c == 0x7F || (logs_json && (c > 0x7F || c == '"' || c == '\\'))) {
      escaped += fmt::format("\\u{:04x}", c);
    } else {
      escaped += static_cast<char>(c);
    }
  }
  return escaped;
}

}  // namespace

void StartLog(LogLevel least, bool as_json) {
  logs_json = as_json;
  spdlog::set_default_logger(spdlog::stderr_color_mt("opwelld"));
  if (as_json) {
    spdlog::set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":"%v"})",
                        spdlog::pattern_time_type::utc);
  } else {
    spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  }
  spdlog::set_level(Translate(least));
}

bool Logs(LogLevel level) { return spdlog::should_log(Translate(level)); }

void LogLine(LogLevel level, const std::string& line) {
  spdlog::log(Translate(level), Escaped(line));
}

}  // namespace opwelld
