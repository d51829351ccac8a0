// The tree of nouns and verbs, and their flags. Only command.cc includes CLI11, which is slow to
// compile.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace escrow::ctl {

struct Context;
using Action = std::function<absl::Status(Context&)>;

// A declared flag or argument, to be narrowed.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  Flag Required() const;
  Flag Needs(Flag other) const;
  Flag Excludes(Flag other) const;
  Flag FromEnvironment(const std::string& variable) const;
  // Names the value in the help, as in "HOST:PORT". Shells complete a PATH, FILE or DIR.
  Flag Named(const std::string& placeholder) const;

 private:
  CLI::Option* option_;
};

// What a shell needs to know to complete a flag, and a command.
struct FlagOutline {
  // With their dashes, the long one last.
  std::vector<std::string> names;
  std::string help;
  bool takes_value = false;
  bool takes_path = false;
  std::vector<std::string> choices;
};

struct CommandOutline {
  // Such as "escrowctl txn list".
  std::string path;
  // Each with its summary.
  std::vector<std::pair<std::string, std::string>> children;
  // The global ones too.
  std::vector<FlagOutline> flags;
  bool takes_path = false;
};

// The program, a noun or a verb. To add a verb:
//
//   Command& verb = noun.Add("show", "Show a topic", "Examples: ...");
//   ShowArgs& args = verb.Runs(ShowTopic);  // absl::Status ShowTopic(Context&, const ShowArgs&)
//   verb.Text("TOPIC", args.name, "The topic's name").Required();
class Command {
 public:
  Command(const std::string& program, const std::string& summary, const std::string& notes);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  ~Command();

  // `notes` end its help.
  Command& Add(const std::string& name, const std::string& summary, const std::string& notes);

  // Gives the arguments that `run` will be called with, for the flags to fill.
  template <typename Args>
  Args& Runs(absl::Status (*run)(Context&, const Args&)) {
    auto args = std::make_shared<Args>();
    action_ = [run, args](Context& context) { return run(context, *args); };
    return *args;
  }

  // A name without dashes declares a positional argument. What `target` holds is the default.
  Flag Switch(const std::string& name, bool& target, const std::string& help);
  Flag Text(const std::string& name, std::string& target, const std::string& help);
  Flag ShortText(const std::string& name, std::string& target, std::size_t most_bytes,
                 const std::string& help);
  Flag RepeatedText(const std::string& name, std::vector<std::string>& target,
                    const std::string& help);
  // Unlike text, this need not be UTF-8.
  Flag Bytes(const std::string& name, std::optional<std::string>& target, const std::string& help);
  Flag Choice(const std::string& name, std::string& target, const std::vector<std::string>& choices,
              const std::string& help);
  Flag Number(const std::string& name, std::uint64_t& target, const std::string& help);
  // Unlike `Number`, this tells 0 from a flag that is not given.
  Flag OptionalNumber(const std::string& name, std::optional<std::uint32_t>& target,
                      const std::string& help);
  Flag OptionalNumber(const std::string& name, std::optional<std::uint64_t>& target,
                      const std::string& help);
  Flag RepeatedNumber(const std::string& name, std::vector<std::uint64_t>& target,
                      const std::string& help);
  Flag Duration(const std::string& name, std::chrono::milliseconds& target, const std::string& help,
                std::chrono::milliseconds least = {},
                std::chrono::milliseconds most = std::chrono::milliseconds::max());
  // Separated by commas.
  Flag Durations(const std::string& name, std::vector<std::chrono::milliseconds>& target,
                 const std::string& help, std::chrono::milliseconds most);
  // An RFC 3339 time, as Unix milliseconds.
  Flag Date(const std::string& name, std::optional<std::int64_t>& target, const std::string& help);
  // An RFC 3339 time, or a duration that means "so long ago", as Unix milliseconds.
  Flag Time(const std::string& name, std::optional<std::int64_t>& target, const std::string& help);

  // This command and all below it.
  std::vector<CommandOutline> Outline() const;

  // Fills the flags' targets and gives the chosen verb. Gives an empty action once it has printed
  // the help or the version that was asked for.
  absl::StatusOr<Action> Parse(int argc, const char* const* argv);

 private:
  using Parser = std::function<absl::Status(const std::string&)>;

  Command(CLI::App* app, std::string path);

  CLI::Option* AddValue(const std::string& name, const std::string& placeholder,
                        const std::string& help, Parser parse);
  // The innermost command that the command line names.
  const Command& Chosen() const;

  // The program owns the parsers of all its commands.
  std::unique_ptr<CLI::App> owned_app_;
  CLI::App* app_;
  // Such as "escrowctl txn list".
  std::string path_;
  Action action_;
  std::vector<std::unique_ptr<Command>> children_;
};

}  // namespace escrow::ctl
