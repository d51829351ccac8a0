// escrowctl completion: scripts for shells, made from the tree of commands.
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/commands/nouns.h"

namespace escrow::ctl {
namespace {

// Each script finds the command so far as `at`, such as "escrowctl txn list", and looks that up.
constexpr const char* kBashScript = R"sh(# Completion of escrowctl for bash.
_escrowctl() {
  local at=escrowctl now=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
  local word words='' flags=''
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "$at $word" in
      @PATHS@) at="$at $word" ;;
    esac
  done
  # Bash splits --flag=value into three words.
  if [[ $now == = ]]; then now=''; elif [[ $before == = ]]; then before=${COMP_WORDS[COMP_CWORD - 2]}; fi
  case "$at $before" in
@VALUES@    *)
      case $at in
@COMMANDS@      esac
      ;;
  esac
  if [[ $now == -* ]]; then words=$flags; fi
  if [[ $words == / ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$now")
  else
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$now")
  fi
}
complete -F _escrowctl escrowctl)sh";

constexpr const char* kZshScript = R"sh(#compdef escrowctl
_escrowctl() {
  local at=escrowctl before=${words[CURRENT - 1]} word files=''
  local -a commands flags
  for word in "${(@)words[2,CURRENT-1]}"; do
    case "$at $word" in
      @PATHS@) at="$at $word" ;;
    esac
  done
  if [[ $PREFIX == --*=* ]]; then
    before=${PREFIX%%=*}
    compset -P 1 '*='
  fi
  case "$at $before" in
@VALUES@  esac
  case $at in
@COMMANDS@  esac
  if [[ $PREFIX == -* ]]; then
    _describe flag flags
  elif [[ -n $files ]]; then
    _files
  else
    _describe command commands
  fi
}
if [[ ${funcstack[1]} == _escrowctl ]]; then _escrowctl "$@"; else compdef _escrowctl escrowctl; fi)sh";

constexpr const char* kFishScript = R"sh(# Completion of escrowctl for fish.
function __escrowctl_at
    set -l at escrowctl
    for word in (commandline -opc)[2..]
        contains -- "$at $word" @PATHS@; and set at "$at $word"
    end
    test "$at" = "$argv"
end
complete -c escrowctl -f
@COMMANDS@)sh";

using Outlines = std::vector<CommandOutline>;

// The same for all three shells, as long as the text has no backslash.
std::string ShellQuoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

std::string FillScript(const char* script, const Outlines& outlines, const char* between_paths,
                       const std::string& values, const std::string& commands) {
  std::vector<std::string> paths;
  paths.reserve(outlines.size());
  for (const CommandOutline& command : outlines) paths.push_back(ShellQuoted(command.path));
  return absl::StrReplaceAll(script, {{"@PATHS@", absl::StrJoin(paths, between_paths)},
                                      {"@VALUES@", values},
                                      {"@COMMANDS@", commands}});
}

// A branch of `case "$at $before"` for each flag that takes a value.
std::string ValueCases(const Outlines& outlines, std::string (*action)(const FlagOutline&)) {
  std::string cases;
  for (const CommandOutline& command : outlines) {
    for (const FlagOutline& flag : command.flags) {
      if (!flag.takes_value) continue;
      std::vector<std::string> patterns;
      patterns.reserve(flag.names.size());
      for (const std::string& name : flag.names)
        patterns.push_back(ShellQuoted(command.path + " " + name));
      absl::StrAppend(&cases, "    ", absl::StrJoin(patterns, " | "), ") ", action(flag), " ;;\n");
    }
  }
  return cases;
}

std::string BashScript(const Outlines& outlines) {
  std::string commands;
  for (const CommandOutline& command : outlines) {
    const std::string words = absl::StrJoin(
        command.children, " ", [](std::string* text, const auto& child) { *text += child.first; });
    const std::string flags = absl::StrJoin(
        command.flags, " ",
        [](std::string* text, const FlagOutline& flag) { *text += flag.names.back(); });
    absl::StrAppend(&commands, "        ", ShellQuoted(command.path),
                    ") words=", command.takes_path ? "/" : ShellQuoted(words),
                    " flags=", ShellQuoted(flags), " ;;\n");
  }
  const auto action = [](const FlagOutline& flag) {
    return "words=" + (flag.takes_path ? "/" : ShellQuoted(absl::StrJoin(flag.choices, " ")));
  };
  return FillScript(kBashScript, outlines, " | \\\n        ", ValueCases(outlines, action),
                    commands);
}

std::string ZshScript(const Outlines& outlines) {
  std::string commands;
  for (const CommandOutline& command : outlines) {
    absl::StrAppend(&commands, "    ", ShellQuoted(command.path), ")\n");
    if (command.takes_path) commands += "      files=yes\n";
    for (const auto& [name, summary] : command.children) {
      absl::StrAppend(&commands, "      commands+=(", ShellQuoted(absl::StrCat(name, ":", summary)),
                      ")\n");
    }
    for (const FlagOutline& flag : command.flags) {
      absl::StrAppend(&commands, "      flags+=(", ShellQuoted(flag.names.back() + ":" + flag.help),
                      ")\n");
    }
    commands += "      ;;\n";
  }
  const auto action = [](const FlagOutline& flag) -> std::string {
    if (flag.takes_path) return "_files; return";
    if (flag.choices.empty()) return "_message " + ShellQuoted(flag.help) + "; return";
    return "compadd " + absl::StrJoin(flag.choices, " ") + "; return";
  };
  return FillScript(kZshScript, outlines, " | \\\n        ", ValueCases(outlines, action),
                    commands);
}

std::string FishFlag(const FlagOutline& flag) {
  std::string words;
  for (const std::string& name : flag.names) {
    words += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
  }
  if (flag.takes_value) words += flag.takes_path ? " -rF" : " -x";
  if (!flag.choices.empty()) words += " -a " + ShellQuoted(absl::StrJoin(flag.choices, " "));
  return words + " -d " + ShellQuoted(flag.help);
}

std::string FishScript(const Outlines& outlines) {
  std::string lines;
  for (const CommandOutline& command : outlines) {
    const std::string start = "complete -c escrowctl -n '__escrowctl_at " + command.path + "'";
    if (command.takes_path) absl::StrAppend(&lines, start, " -F\n");
    for (const auto& [name, summary] : command.children) {
      absl::StrAppend(&lines, start, " -a ", name, " -d ", ShellQuoted(summary), "\n");
    }
    for (const FlagOutline& flag : command.flags)
      absl::StrAppend(&lines, start, FishFlag(flag), "\n");
  }
  return FillScript(kFishScript, outlines, " \\\n            ", "", lines);
}

struct CompletionArgs {
  const Command* program = nullptr;
  std::string (*script)(const Outlines&) = nullptr;
};

absl::Status PrintCompletion(Context& /*context*/, const CompletionArgs& args) {
  Report report;
  for (const auto line : absl::StrSplit(args.script(args.program->Outline()), '\n')) {
    report.Line(std::string(line));
  }
  return Output(/*json=*/false).Print({}, report);
}

}  // namespace

void AddCompletion(Command& program) {
  Command& noun =
      program.Add("completion", "Print a script that lets a shell complete escrowctl", R"(
Example:
  source <(escrowctl completion bash))");
  const auto add = [&](const std::string& shell, auto script, const std::string& example) {
    noun.Add(shell, "For " + shell, "Example:\n  " + example).Runs(PrintCompletion) = {&program,
                                                                                       script};
  };
  add("bash", BashScript, "echo 'source <(escrowctl completion bash)' >> ~/.bashrc");
  add("zsh", ZshScript,
      "echo 'source <(escrowctl completion zsh)' >> ~/.zshrc   # After compinit.");
  add("fish", FishScript, "escrowctl completion fish > ~/.config/fish/completions/escrowctl.fish");
}

}  // namespace escrow::ctl
