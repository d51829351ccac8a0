// The rules for transactions that are built in parts, of sends and acks: no subset can commit.
#pragma once

#include "broker/core/admission.h"
#include "broker/core/sessions.h"
#include "broker/core/transactions/decide.h"
#include "broker/core/transactions/send.h"
#include "broker/core/writer.h"

namespace escrow::core {

// What one request adds to a transaction, which it begins if that is not undecided yet.
struct Addition {
  TransactionId id;
  // Either may be null.
  Messages* messages = nullptr;
  const Receipts* receipts = nullptr;
  // See records::Staged.
  bool open = true;
  std::uint32_t wait_ms = 0;
  bool coordinated = false;
  // Whose quota a transaction that it begins counts against, if anybody's.
  Principal quota_holder;
};

// The steps of Stage(), which XA takes too.
Refusal ValidateOperations(const Messages& messages, const Receipts& receipts);

class Stager {
 public:
  Stager(const State& state, Writer& writer, const Config& config, const Moment& now,
         const Admission& admission, Decider& decider, Sender& sender)
      : state_(state),
        writer_(writer),
        config_(config),
        now_(now),
        admission_(admission),
        decider_(decider),
        sender_(sender) {}

  Refusal Stage(v1::StageRequest& request, Call& call);
  Refusal Append(const Addition& addition);

 private:
  Refusal AppendUnlessRepeated(const Sender::Identity& identity, v1::StageRequest& request,
                               const Principal& key);

  const State& state_;
  Writer& writer_;
  const Config& config_;
  const Moment& now_;
  const Admission& admission_;
  Decider& decider_;
  Sender& sender_;
};

}  // namespace escrow::core
