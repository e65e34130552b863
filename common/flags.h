#pragma once

#include <string>

#include <CLI/CLI.hpp>
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

namespace opwell {

// Lets each --some-flag come from OPWELL_SOME_FLAG too. The command line wins.
inline void ReadFlagsFromEnvironment(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    if (option->get_lnames().empty() || option == app.get_help_ptr() ||
        option == app.get_version_ptr()) {
      continue;
    }
    const std::string name = absl::StrReplaceAll(option->get_lnames().front(), {{"-", "_"}});
    option->envname("OPWELL_" + absl::AsciiStrToUpper(name));
  }
  for (CLI::App* command : app.get_subcommands({})) ReadFlagsFromEnvironment(*command);
}

}  // namespace opwell
