// Where settings come from: flags, then ESCROW_* variables, then a TOML file, under the same names.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace escrow::host {

struct Given {
  // As they would be written after a flag. A switch that is given alone has none.
  std::vector<std::string> values;
  // For people: "the command line", "ESCROW_LISTEN" or "escrow.toml:3".
  std::string source;
};

struct Sources {
  // By flag name, without the dashes.
  std::map<std::string, Given> given;
  // The command line, with flags added for what only a variable or the file gives.
  std::vector<std::string> arguments;
};

// `names` are those that a variable or the file may set. The file is the one that `config` names.
absl::StatusOr<Sources> GatherSettings(const std::vector<std::string>& names,
                                       std::vector<std::string> arguments, char** environment);

// A line of a TOML file that gives `name` these values.
std::string AsTomlLine(const std::string& name, const std::vector<std::string>& values);

// A library's complaint, which may quote the user, without control characters.
std::string Printable(std::string text);

}  // namespace escrow::host
