#include "broker/host/config/sources.h"

#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/spelling.h"
#include "common/status_macros.h"
#include "common/toml_depth.h"
#include "common/units.h"
#include "storage/file_system.h"

namespace escrow::host {
namespace {

using Names = std::vector<std::string>;
using GivenByName = std::map<std::string, Given>;

constexpr absl::string_view kVariablePrefix = "ESCROW_";
constexpr const char* kCommandLine = "the command line";
constexpr std::size_t kMaxConfigBytes = kMiB;
// The environment is shared with escrowctl, and Kubernetes names variables after services. So only
// one that is this close to a setting's is taken for a mistake.
constexpr std::size_t kTypoDistance = 2;

std::string VariableFor(std::string name) {
  std::ranges::replace(name, '-', '_');
  return absl::StrCat(kVariablePrefix, absl::AsciiStrToUpper(name));
}

void TakeFlags(const Names& names, const std::vector<std::string>& arguments, GivenByName& given) {
  for (auto next = arguments.begin(); next != arguments.end(); ++next) {
    absl::string_view flag = *next;
    if (!absl::ConsumePrefix(&flag, "--")) continue;
    const std::vector<std::string> parts = absl::StrSplit(flag, absl::MaxSplits('=', 1));
    if (std::ranges::count(names, parts[0]) == 0) continue;
    Given& found = given[parts[0]];
    found.source = kCommandLine;
    if (parts.size() > 1) {
      found.values.push_back(parts[1]);
    } else if (next + 1 != arguments.end() && !(next + 1)->starts_with("--")) {
      found.values.push_back(*++next);
    }
  }
}

// Kubernetes sets NAME_PORT for each service, and a short name is near to many words.
bool IsTypo(const std::string& variable, const Nearest& nearest) {
  const bool is_short = nearest.name.size() <= absl::string_view("ESCROW_NODE").size();
  return !variable.ends_with("_PORT") && nearest.distance <= (is_short ? 1 : kTypoDistance);
}

absl::Status TakeVariables(const Names& names, char** environment, GivenByName& given) {
  Names variables(names.size());
  std::ranges::transform(names, variables.begin(), VariableFor);
  for (char** entry = environment; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    const auto& [name, value] = variable;
    if (!absl::StartsWith(name, kVariablePrefix) || value.empty()) continue;
    const Nearest nearest = FindNearest(name, variables);
    if (nearest.distance == 0) {
      given.try_emplace(names[std::ranges::find(variables, name) - variables.begin()],
                        Given{{value}, name});
    } else if (IsTypo(name, nearest)) {
      return absl::InvalidArgumentError(absl::StrCat("the variable ", absl::CHexEscape(name),
                                                     " is unknown; did you mean ", nearest.name,
                                                     "?"));
    }
  }
  return absl::OkStatus();
}

// Fails for a kind of value that no setting has.
bool AddValue(const toml::node& node, std::vector<std::string>& values) {
  if (node.is_string()) values.push_back(node.as_string()->get());
  if (node.is_integer()) values.push_back(absl::StrCat(node.as_integer()->get()));
  if (node.is_boolean()) values.emplace_back(node.as_boolean()->get() ? "true" : "false");
  return node.is_string() || node.is_integer() || node.is_boolean();
}

absl::StatusOr<toml::table> ParseConfig(const std::string& path) {
  ESCROW_ASSIGN_OR_RETURN(const auto file,
                          storage::PosixFileSystem().Open(path, storage::OpenMode::kRead));
  ESCROW_ASSIGN_OR_RETURN(const std::string text, file->Read(0, kMaxConfigBytes + 1));
  if (text.size() > kMaxConfigBytes) {
    return absl::InvalidArgumentError(path + " is over 1 MiB; is it the configuration?");
  }
  if (const std::optional<std::size_t> line = FindTooDeepKey(text)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ":", *line, ": a dotted name has over ", kMaxTomlKeyParts,
                     " parts; each key is the name of a flag, and text goes in quotes"));
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return absl::InvalidArgumentError(absl::StrCat(
        path, ":", error.source().begin.line, ": ", Printable(std::string(error.description())),
        "; the file is TOML in UTF-8, with text, durations and sizes in quotes: "
        "retention = \"72h\""));
  }
}

absl::Status TakeFile(const Names& names, const std::string& path, GivenByName& given) {
  ESCROW_ASSIGN_OR_RETURN(const toml::table table, ParseConfig(path));
  for (const auto& [key, node] : table) {
    const std::string name(key.str());
    Given found{.source = absl::StrCat(path, ":", key.source().begin.line)};
    const auto fault = [&](const auto&... words) {
      return absl::InvalidArgumentError(absl::StrCat(found.source, ": ", words...));
    };
    if (node.is_table()) return fault("the file has no [sections]; each key is the name of a flag");
    if (name == "config") return fault("one file cannot name another");
    if (const Nearest nearest = FindNearest(name, names); nearest.distance > 0) {
      return fault("the key '", absl::CHexEscape(name), "' is unknown; did you mean '",
                   nearest.name, "'?");
    }
    const auto add = [&](const toml::node& value) { return AddValue(value, found.values); };
    if (!(node.is_array() ? std::all_of(node.as_array()->begin(), node.as_array()->end(), add)
                          : add(node))) {
      return fault(name, " takes text in quotes, a whole number, or true or false");
    }
    // An empty list gives nothing, unlike a switch without a value.
    if (!found.values.empty()) given.try_emplace(name, std::move(found));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Sources> GatherSettings(const Names& names, std::vector<std::string> arguments,
                                       char** environment) {
  Sources sources{.arguments = std::move(arguments)};
  TakeFlags(names, sources.arguments, sources.given);
  ESCROW_RETURN_IF_ERROR(TakeVariables(names, environment, sources.given));
  if (const auto config = sources.given.find("config");
      config != sources.given.end() && !config->second.values.empty()) {
    ESCROW_RETURN_IF_ERROR(TakeFile(names, config->second.values.back(), sources.given));
  }
  std::vector<std::string> added;
  for (const auto& [name, given] : sources.given) {
    if (given.source == kCommandLine) continue;
    for (const std::string& value : given.values) {
      if (value.empty())
        return absl::InvalidArgumentError(
            absl::StrCat(given.source, ": ", name, " is empty; leave it out"));
      added.push_back(absl::StrCat("--", name, "=", value));
    }
  }
  sources.arguments.insert(sources.arguments.begin(), added.begin(), added.end());
  return sources;
}

std::string Printable(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, '?');
  return text;
}

std::string AsTomlLine(const std::string& name, const std::vector<std::string>& values) {
  std::ostringstream line;
  line << name << " = " << (values.size() > 1 ? "[" : "") << (values.empty() ? "true" : "");
  for (const char* comma = ""; const std::string& value : values) {
    line << std::exchange(comma, ", ")
         << toml::toml_formatter(toml::value(value), toml::format_flags::allow_unicode_strings);
  }
  line << (values.size() > 1 ? "]" : "");
  return line.str();
}

}  // namespace escrow::host
