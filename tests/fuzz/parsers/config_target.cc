// Whatever the file, the variables and the flags hold, the settings are either refused in words
// that a terminal shows as text, or name only what is known. A flag overrides a variable, and a
// variable the file. What --check-config prints reads back as the same settings.
#include <glog/logging.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "broker/host/config/sources.h"
#include "tests/fuzz/parsers/targets.h"
#include "tests/support/temp_dir.h"

namespace escrow::fuzz {
namespace {

using Texts = std::vector<std::string>;

absl::StatusOr<host::Sources> GatherFrom(const std::string& file, Texts variables, Texts flags) {
  static const testing::TempDir kDirectory;
  const std::string path = kDirectory.path() / "escrow.toml";
  testing::WriteFile(path, file);
  // Of several, the last counts, so no other file is ever read.
  flags.push_back("--config=" + path);
  std::vector<char*> environment;
  for (std::string& variable : variables) environment.push_back(variable.data());
  environment.push_back(nullptr);
  return host::GatherSettings({"config", "data-dir", "etcd", "node", "require-tls"},
                              std::move(flags), environment.data());
}

void CheckReadsBack(const host::Sources& sources) {
  std::string report;
  for (const auto& [name, given] : sources.given) {
    if (name != "config") absl::StrAppend(&report, host::AsTomlLine(name, given.values), "\n");
  }
  const absl::StatusOr<host::Sources> again = GatherFrom(report, {}, {});
  CHECK(again.ok()) << again.status();
  CHECK(again->arguments == sources.arguments) << report;
}

void CheckPrecedence(const host::Sources& sources, const Texts& variables, const Texts& flags) {
  const auto node = sources.given.find("node");
  const std::string source = node == sources.given.end() ? "" : node->second.source;
  const auto gives = [](const Texts& texts, absl::string_view prefix) {
    return std::ranges::any_of(texts, [&](const std::string& text) {
      return absl::StartsWith(text, prefix) && text.size() > prefix.size();
    });
  };
  if (gives(flags, "--node=")) CHECK_EQ(source, "the command line");
  if (gives(variables, "ESCROW_NODE="))
    CHECK(source == "the command line" || source == "ESCROW_NODE");
}

}  // namespace

// The file, the variables and the flags are parted by NUL, which only a file could hold.
void FuzzConfig(absl::string_view input) {
  Texts parts = absl::StrSplit(input, '\0');
  parts.resize(3);
  const Texts variables = absl::StrSplit(parts[1], '\n', absl::SkipEmpty());
  const Texts flags = absl::StrSplit(parts[2], '\n', absl::SkipEmpty());
  const absl::StatusOr<host::Sources> sources = GatherFrom(parts[0], variables, flags);
  if (!sources.ok()) {
    CHECK(std::ranges::none_of(sources.status().message(), absl::ascii_iscntrl));
    return;
  }
  for (const auto& [name, given] : sources->given) {
    CHECK(name == "config" || name == "data-dir" || name == "etcd" || name == "node" ||
          name == "require-tls");
  }
  CheckPrecedence(*sources, variables, flags);
  // Only a file is sure to be UTF-8.
  if (variables.empty() && flags.empty()) CheckReadsBack(*sources);
}

Texts ConfigSeeds() {
  using std::string_literals::operator""s;
  return {"data-dir = 'a \"b\"'\netcd = ['a:1', \"b:\\t2\"]\nnode = 7\nrequire-tls = true\n",
          "\xEF\xBB\xBFnode = \"\\u00e4\" # a comment\r\n",
          "etcd = []",
          "a.b.'c'.\"d\".e.f.g.h.i.j.k.l.m.n.o.p.q = '''.'''",
          "node = 'file'\0ESCROW_NODE=variable\nESCROW_PORT=1\nHOME=/\0--node=flag\n--etcd\na:1"s,
          "node = 'file'\0ESCROW_NODE=variable"s,
          "\0ESCROW_DATA_DIRR=\x1b"s,
          "[section]\nnode = 1.5",
          "\"n\\u001bde\" = 'a'",
          "node = \x1b"};
}

}  // namespace escrow::fuzz
