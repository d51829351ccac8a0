// escrowctl key: makes access keys.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/nouns.h"

namespace escrow::ctl {
namespace {

struct GenerateKeyArgs {
  std::string name;
  std::string producer_group;
  std::vector<std::string> produce;
  std::vector<std::string> consume;
  std::vector<std::string> groups;
  std::string role;
};

bool IsMadeOf(const std::string& text, absl::string_view punctuation, std::size_t longest) {
  return !text.empty() && text.size() <= longest && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c);
  });
}

absl::Status ValidateKeyArgs(const GenerateKeyArgs& args) {
  for (const std::string& name :
       {args.name, args.producer_group.empty() ? args.name : args.producer_group}) {
    if (IsMadeOf(name, "_-.", 64)) continue;
    return BadUsage("'", name, "' is not a name of 1 to 64 letters, digits, '_', '-' and '.'.");
  }
  for (const auto* patterns : {&args.produce, &args.consume, &args.groups}) {
    for (const std::string& pattern : *patterns) {
      const std::string stem = pattern.substr(0, pattern.size() - (pattern.ends_with('*') ? 1 : 0));
      if (pattern == "*" || IsMadeOf(stem, "_-.%|", 127)) continue;
      return BadUsage("'", pattern, "' is neither a name, nor the start of one and a *.");
    }
  }
  if (!args.produce.empty() || !args.consume.empty() || !args.role.empty()) return absl::OkStatus();
  return BadUsage("the key would have no right. Give --produce, --consume or --role.");
}

std::string TomlList(const std::vector<std::string>& names) {
  return absl::StrCat("[\"", absl::StrJoin(names, "\", \""), "\"]");
}

absl::Status GenerateKey(Context& context, const GenerateKeyArgs& args) {
  ESCROW_RETURN_IF_ERROR(ValidateKeyArgs(args));
  std::array<char, 24> random{};
  if (::getentropy(random.data(), random.size()) != 0)
    return Refused("the system gives no random bytes.");
  const std::string secret = absl::BytesToHexString({random.data(), random.size()});

  Report toml;
  toml.Line().Line(absl::StrCat("[keys.\"", args.name, "\"]"));
  toml.Line(absl::StrCat("secret = \"", secret, "\""));
  if (!args.producer_group.empty())
    toml.Line(absl::StrCat("producer_group = \"", args.producer_group, "\""));
  if (!args.produce.empty()) toml.Line("produce = " + TomlList(args.produce));
  if (!args.consume.empty()) {
    toml.Line(absl::StrCat("consume = { topics = ", TomlList(args.consume),
                           ", groups = ", TomlList(args.groups), " }"));
  }
  if (!args.role.empty()) toml.Line(args.role + R"( = { topics = ["*"], groups = ["*"] })");
  return context.output.Print(
      {{"access_key", args.name}, {"secret", secret}, {"toml", toml.text()}}, toml);
}

}  // namespace

void AddKey(Command& program) {
  Command& noun = program.Add("key", "Make access keys", R"(
The broker reads its keys from --access-file, at the start and on SIGHUP.

Example:
  escrowctl key generate ops --role administer >> access.toml)");
  Command& verb = noun.Add("generate", "Print a new key, for the broker's access file", R"(
It needs no broker. A pattern is a name, or the start of one and a *.

Examples:
  escrowctl key generate shop-1 --producer-group shop --produce orders >> access.toml
  escrowctl key generate billing-1 --consume orders --group billing >> access.toml)");
  GenerateKeyArgs& args = verb.Runs(GenerateKey);
  verb.Text("NAME", args.name, "The key's name").Required();
  const Flag service =
      verb.Text("--producer-group", args.producer_group, "The service that it sends as")
          .Named("NAME");
  verb.RepeatedText("--produce", args.produce, "Topics that it may send to")
      .Named("PATTERN")
      .Needs(service);
  const Flag topics =
      verb.RepeatedText("--consume", args.consume, "Topics that it may consume").Named("PATTERN");
  topics.Needs(verb.RepeatedText("--group", args.groups, "Consumer groups that it may do so in")
                   .Named("PATTERN")
                   .Needs(topics));
  verb.Choice("--role", args.role, {"monitor", "inspect", "administer"},
              "A right to all topics and groups");
}

}  // namespace escrow::ctl
