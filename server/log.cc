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

}  // namespace

void StartLog(LogLevel least) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("opwelld"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::set_level(Translate(least));
}

bool Logs(LogLevel level) { return spdlog::should_log(Translate(level)); }

void LogLine(LogLevel level, const std::string& line) { spdlog::log(Translate(level), line); }

}  // namespace opwelld
