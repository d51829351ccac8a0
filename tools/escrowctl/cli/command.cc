#include "tools/escrowctl/cli/command.h"

#include <algorithm>
#include <iostream>
#include <span>
#include <utility>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/text.h"

namespace escrow::ctl {
namespace {

absl::Status RequireText(const std::string& value) {
  // An unset shell variable must not turn a filter into "everything".
  if (value.empty()) return BadUsage("it must not be empty");
  return IsUtf8(value) ? absl::OkStatus() : BadUsage("'", value, "' is not UTF-8 text");
}

absl::StatusOr<absl::Time> ParsePointInTime(const std::string& value) {
  if (const auto ago = ParseDuration(value); ago.ok()) return absl::Now() - absl::FromChrono(*ago);
  absl::Time time;
  if (absl::ParseTime(absl::RFC3339_full, value, &time, nullptr)) return time;
  return BadUsage("'", value,
                  "' is neither a time such as 2030-01-31T09:00:00Z nor an age such as 15m");
}

template <typename Integer>
absl::Status ParseNumber(const std::string& value, Integer& target) {
  if (absl::SimpleAtoi(value, &target)) return absl::OkStatus();
  return BadUsage("'", value, "' is not a whole number from 0 to 2^", 8 * sizeof(Integer), " - 1");
}

// CLI11 would drop "++", and would take the value of "--flag=" from the next word.
absl::Status RefuseMisreadWords(std::span<const char* const> words) {
  for (const std::string word : words) {
    if (word == "--") break;
    if (word == "++") return BadUsage("write ++ after --, or as --flag=++.");
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      return BadUsage(word, " lacks a value.");
    }
  }
  return absl::OkStatus();
}

bool NamesPath(const std::string& placeholder) {
  return placeholder == "PATH" || placeholder == "FILE" || placeholder == "DIR";
}

FlagOutline OutlineOf(const CLI::Option& option) {
  const std::string placeholder = option.get_type_name();
  FlagOutline flag{.help = option.get_description(),
                   .takes_value = option.get_items_expected_max() > 0,
                   .takes_path = NamesPath(placeholder)};
  for (const std::string& name : option.get_snames()) flag.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flag.names.push_back("--" + name);
  if (placeholder.find('|') != std::string::npos) flag.choices = absl::StrSplit(placeholder, '|');
  return flag;
}

// Notes are written as raw strings that begin on a new line.
std::string Footer(const std::string& notes) {
  return std::string(absl::StripAsciiWhitespace(notes));
}

}  // namespace

Flag Flag::Required() const { return Flag(option_->required()); }

Flag Flag::Needs(Flag other) const { return Flag(option_->needs(other.option_)); }

Flag Flag::Excludes(Flag other) const { return Flag(option_->excludes(other.option_)); }

Flag Flag::FromEnvironment(const std::string& variable) const {
  return Flag(option_->envname(variable));
}

Flag Flag::Named(const std::string& placeholder) const {
  return Flag(option_->type_name(placeholder));
}

Command::Command(const std::string& program, const std::string& summary, const std::string& notes)
    : owned_app_(std::make_unique<CLI::App>(summary, program)),
      app_(owned_app_.get()),
      path_(program) {
  // Commands inherit both: the global flags work anywhere, and a word after the verb is an argument
  // even if it is also the name of a command.
  app_->fallthrough()->require_subcommand(0, 1);
  app_->footer(Footer(notes));
  app_->set_version_flag("--version", program + " " ESCROW_VERSION, "Print the version and exit");
  app_->get_formatter()->label("SUBCOMMAND", "COMMAND");
  app_->group("Commands");
}

Command::Command(CLI::App* app, std::string path) : app_(app), path_(std::move(path)) {}

Command::~Command() = default;

Command& Command::Add(const std::string& name, const std::string& summary,
                      const std::string& notes) {
  CLI::App* app = app_->add_subcommand(name, summary)->footer(Footer(notes));
  // NOLINTNEXTLINE(modernize-make-unique): the constructor is private.
  return *children_.emplace_back(new Command(app, path_ + " " + name));
}

CLI::Option* Command::AddValue(const std::string& name, const std::string& placeholder,
                               const std::string& help, Parser parse) {
  const auto take = [name, parse = std::move(parse)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      if (const absl::Status parsed = parse(value); !parsed.ok()) {
        throw CLI::ValidationError(name.substr(name.find(',') + 1), std::string(parsed.message()));
      }
    }
    return true;
  };
  return app_->add_option(name, CLI::callback_t(take), help)
      ->type_name(name.starts_with('-') ? placeholder : "");
}

Flag Command::Switch(const std::string& name, bool& target, const std::string& help) {
  return Flag(app_->add_flag(name, target, help));
}

Flag Command::Text(const std::string& name, std::string& target, const std::string& help) {
  const auto parse = [&target](const std::string& value) {
    target = value;
    return RequireText(value);
  };
  return Flag(AddValue(name, "TEXT", help, parse)->default_str(target));
}

Flag Command::ShortText(const std::string& name, std::string& target, std::size_t most_bytes,
                        const std::string& help) {
  return Flag(AddValue(name, "TEXT", help, [&target, most_bytes](const std::string& value) {
    target = value;
    return value.size() > most_bytes ? BadUsage("it may have at most ", most_bytes, " bytes")
                                     : RequireText(value);
  }));
}

Flag Command::RepeatedText(const std::string& name, std::vector<std::string>& target,
                           const std::string& help) {
  const auto parse = [&target](const std::string& value) {
    return RequireText(target.emplace_back(value));
  };
  return Flag(AddValue(name, "TEXT", help, parse)->take_all());
}

Flag Command::Bytes(const std::string& name, std::optional<std::string>& target,
                    const std::string& help) {
  return Flag(AddValue(name, "TEXT", help, [&target](const std::string& value) {
    target = value;
    return absl::OkStatus();
  }));
}

Flag Command::Choice(const std::string& name, std::string& target,
                     const std::vector<std::string>& choices, const std::string& help) {
  const auto parse = [&target, choices](const std::string& value) {
    if (std::ranges::find(choices, value) == choices.end()) {
      return BadUsage("'", value, "' is not one of ", absl::StrJoin(choices, ", "));
    }
    target = value;
    return absl::OkStatus();
  };
  return Flag(AddValue(name, absl::StrJoin(choices, "|"), help, parse)->default_str(target));
}

Flag Command::Number(const std::string& name, std::uint64_t& target, const std::string& help) {
  const auto parse = [&target](const std::string& value) { return ParseNumber(value, target); };
  const std::string shown_default = target == 0 ? "" : std::to_string(target);
  return Flag(AddValue(name, "N", help, parse)->default_str(shown_default));
}

Flag Command::OptionalNumber(const std::string& name, std::optional<std::uint32_t>& target,
                             const std::string& help) {
  const auto parse = [&target](const std::string& value) {
    return ParseNumber(value, target.emplace());
  };
  return Flag(AddValue(name, "N", help, parse));
}

Flag Command::OptionalNumber(const std::string& name, std::optional<std::uint64_t>& target,
                             const std::string& help) {
  const auto parse = [&target](const std::string& value) {
    return ParseNumber(value, target.emplace());
  };
  return Flag(AddValue(name, "N", help, parse));
}

Flag Command::RepeatedNumber(const std::string& name, std::vector<std::uint64_t>& target,
                             const std::string& help) {
  const auto parse = [&target](const std::string& value) {
    return ParseNumber(value, target.emplace_back());
  };
  return Flag(AddValue(name, "N", help, parse)->take_all());
}

Flag Command::Duration(const std::string& name, std::chrono::milliseconds& target,
                       const std::string& help, std::chrono::milliseconds least,
                       std::chrono::milliseconds most) {
  const auto parse = [&target, least, most](const std::string& value) -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(target, ParseDuration(value));
    if (target < least) return BadUsage("it must be at least ", FormatDuration(least));
    if (target > most) return BadUsage("it must be at most ", FormatDuration(most));
    return absl::OkStatus();
  };
  const std::string shown_default = target.count() <= 0 ? "" : FormatDuration(target);
  return Flag(AddValue(name, "DURATION", help, parse)->default_str(shown_default));
}

Flag Command::Durations(const std::string& name, std::vector<std::chrono::milliseconds>& target,
                        const std::string& help, std::chrono::milliseconds most) {
  const auto parse = [&target, most](const std::string& value) -> absl::Status {
    for (const absl::string_view piece : absl::StrSplit(value, ',')) {
      ESCROW_ASSIGN_OR_RETURN(target.emplace_back(),
                              ParseDuration(std::string(absl::StripAsciiWhitespace(piece))));
      if (target.back() > most) return BadUsage("each must be at most ", FormatDuration(most));
    }
    return absl::OkStatus();
  };
  return Flag(AddValue(name, "DURATION,...", help, parse));
}

Flag Command::Date(const std::string& name, std::optional<std::int64_t>& target,
                   const std::string& help) {
  return Flag(AddValue(name, "TIME", help, [&target](const std::string& value) {
    absl::Time time;
    if (!absl::ParseTime(absl::RFC3339_full, value, &time, nullptr)) {
      return BadUsage("'", value, "' is not a time such as 2030-01-31T09:00:00Z");
    }
    target = absl::ToUnixMillis(time);
    return absl::OkStatus();
  }));
}

Flag Command::Time(const std::string& name, std::optional<std::int64_t>& target,
                   const std::string& help) {
  return Flag(AddValue(name, "TIME", help, [&target](const std::string& value) -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(const absl::Time time, ParsePointInTime(value));
    target = absl::ToUnixMillis(time);
    return absl::OkStatus();
  }));
}

std::vector<CommandOutline> Command::Outline() const {
  CommandOutline own{.path = path_};
  for (const CLI::App* app = app_; app != nullptr; app = app->get_parent()) {
    for (const CLI::Option* option : app->get_options()) {
      if (option->get_positional()) {
        own.takes_path = own.takes_path || NamesPath(option->get_name());
      } else if (app == app_ ||
                 (option != app->get_help_ptr() && option != app->get_version_ptr())) {
        own.flags.push_back(OutlineOf(*option));
      }
    }
  }
  std::vector<CommandOutline> all = {std::move(own)};
  for (const auto& child : children_) {
    all.front().children.emplace_back(child->app_->get_name(), child->app_->get_description());
    std::ranges::move(child->Outline(), std::back_inserter(all));
  }
  return all;
}

const Command& Command::Chosen() const {
  const Command* chosen = this;
  while (true) {
    const auto child = std::ranges::find_if(
        chosen->children_, [](const auto& command) { return command->app_->parsed(); });
    if (child == chosen->children_.end()) return *chosen;
    chosen = child->get();
  }
}

absl::StatusOr<Action> Command::Parse(int argc, const char* const* argv) {
  ESCROW_RETURN_IF_ERROR(RefuseMisreadWords({argv, argv + argc}));
  try {
    app_->parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    const Command& chosen = Chosen();
    const std::size_t last_word = chosen.path_.rfind(' ');
    std::cout << chosen.app_->help(&chosen == this ? "" : chosen.path_.substr(0, last_word));
    return Action();
  } catch (const CLI::CallForVersion& version) {
    std::cout << version.what() << '\n';
    return Action();
  } catch (const CLI::ParseError& error) {
    return BadUsage(error.what(), ". See '", Chosen().path_, " --help'.");
  }

  const Command& chosen = Chosen();
  if (chosen.action_) return chosen.action_;
  std::vector<std::string> names;
  names.reserve(chosen.children_.size());
  for (const auto& child : chosen.children_) names.push_back(child->app_->get_name());
  return BadUsage("name a command: ", absl::StrJoin(names, ", "), ". See '", chosen.path_,
                  " --help'.");
}

}  // namespace escrow::ctl
