// Lets each --some-flag come from OPWELL_SOME_FLAG too. The command line wins.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

namespace opwell {

// Whether the options that have been parsed so far exclude this one, or one that it needs.
inline bool IsRuledOut(const CLI::Option* option) {
  const auto given = [](const CLI::Option* other) { return other->count() > 0; };
  const auto excluded = [&](const CLI::Option* one) {
    return std::ranges::any_of(one->get_excludes(), given);
  };
  return excluded(option) || std::ranges::any_of(option->get_needs(), excluded);
}

// Call this before parsing. It does not cover subcommands.
inline void ReadFlagsFromEnvironment(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    if (option->get_lnames().empty() || option == app.get_help_ptr() ||
        option == app.get_version_ptr() || IsRuledOut(option)) {
      continue;
    }
    const std::string name = absl::StrReplaceAll(option->get_lnames().front(), {{"-", "_"}});
    option->envname("OPWELL_" + absl::AsciiStrToUpper(name));
  }
}

// Call this after parsing. Newer CLI11 silently drops a variable whose value is invalid.
inline void CheckVariables(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    const char* value = std::getenv(option->get_envname().c_str());
    if (option->count() > 0 || value == nullptr || *value == '\0') continue;
    option->add_result(std::string(value));
    option->run_callback();
  }
}

// Parses a command line that names a subcommand, and the variables of that subcommand alone. CLI11
// would read those of every subcommand, into values that they may share.
inline void ParseSubcommand(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError&) {  // NOLINT(bugprone-empty-catch)
    // A variable may supply what is missing. If not, the second pass throws again.
  }
  for (CLI::App* command : app.get_subcommands()) ReadFlagsFromEnvironment(*command);
  app.parse(argc, argv);
  for (CLI::App* command : app.get_subcommands()) CheckVariables(*command);
}

}  // namespace opwell
