// What ends a conflict. The decision stands either way: the messages of a wrong rollback go out
// once, as new ones, or an operator says that nothing more is to be done.
#pragma once

#include <optional>

#include "broker/core/sessions.h"
#include "broker/core/transactions/send.h"
#include "broker/core/writer.h"

namespace escrow::core {

Refusal Resend(const State& state, Writer& writer, History& history, Sender& sender,
               const v1::ResendRequest& request, Call& call);
Refusal DismissConflict(Writer& writer, History& history, const v1::DismissConflictRequest& request,
                        Call& call);

// What has been done about a conflict.
struct Remedies {
  bool is_open() const { return !resent && !dismissal; }

  // The record of the send.
  std::optional<records::Record> resent;
  std::optional<records::Record> dismissal;
};
Refusal FindRemedies(History& history, const records::Op& conflict, Remedies& remedies);

}  // namespace escrow::core
