// What the verbs that change something have in common.
#pragma once

#include <string>
#include <string_view>

#include "tools/escrowctl/command.h"
#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/operator_name.h"
#include "tools/escrowctl/output.h"

namespace escrow::ctl {

// A request that names the operator and the reason, for the audit trail.
template <typename Request>
Request SignedRequest(const std::string& reason) {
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

inline absl::Status AskFirst(const Report& background, std::string_view question) {
  if (Confirm(background, question)) return absl::OkStatus();
  return Refused("nothing was changed. Answer y, or pass --yes.");
}

}  // namespace escrow::ctl
