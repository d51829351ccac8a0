// What the verbs that change something have in common.
#pragma once

#include <unistd.h>

#include <string>
#include <string_view>

#include "tools/escrowctl/cli/command.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/client/operator_name.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {

// A request that names the operator and the reason, for the audit trail.
template <typename Request>
Request AuditedRequest(const std::string& reason) {
  Request request;
  request.set_operator_name(OperatorName());
  request.set_reason(reason);
  return request;
}

inline void AddReasonFlag(Command& verb, std::string& reason) {
  constexpr std::size_t kLongestReason = 256;
  verb.ShortText("--reason", reason, kLongestReason, "Why, for 'escrowctl audit'");
}

inline void AddYesFlag(Command& verb, bool& yes) {
  verb.Switch("-y,--yes", yes, "Do not ask first");
}

// For what decides, deletes or moves something. A script has to answer too.
inline absl::Status AskFirst(const Report& background, std::string_view question) {
  if (Confirm(background, question)) return absl::OkStatus();
  return Refused("nothing was changed. Answer y, or pass --yes.");
}

// For every other change. It leaves a script's input alone, which may be a list that a loop reads.
inline absl::Status AskAtTerminal(bool yes, std::string_view question,
                                  const Report& background = {}) {
  if (yes || ::isatty(STDIN_FILENO) != 1) return absl::OkStatus();
  return AskFirst(background, question);
}

// For a request that changes the settings of `subject`, such as "group billing".
template <typename Settings>
absl::Status AskBeforeSetting(bool yes, const std::string& subject, const Settings& changes) {
  if (changes.has_paused()) {
    return AskAtTerminal(yes, (changes.paused() ? "Pause " : "Resume ") + subject + "?");
  }
  return AskAtTerminal(yes, "Change the settings of " + subject + "?");
}

}  // namespace escrow::ctl
