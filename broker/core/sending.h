// The rules for producer ids, plain sends and halves: a retry makes no duplicate.
#pragma once

#include <optional>
#include <string>

#include "broker/core/context.h"
#include "broker/core/validation.h"

namespace escrow::core {

class Sending {
 public:
  explicit Sending(Context& context) : context_(context) {}

  Refusal Register(const v1::RegisterRequest& request, Call& call);
  Refusal Send(v1::SendRequest& request, Call& call);
  Refusal Prepare(v1::PrepareRequest& request, Call& call);
  void OnSessionClosed(SessionId session);

  void Tick();
  Deadline NextDeadline() const;

 private:
  // What is known of the id or retry key that a request came with.
  struct Identity {
    // Unset if the broker is to make one.
    std::optional<TransactionId> id;
    // For a repeated request, one of these is set.
    const Transaction* undecided = nullptr;
    std::optional<records::Record> outcome;
  };

  Refusal Identify(const std::string& id, const std::string& retry_key, Identity& identity);
  Refusal Recall(Identity& identity);
  Refusal Stage(v1::PrepareRequest& request, const std::string& retry_key,
                std::optional<TransactionId>& id);
  Refusal AdmitMessages(const Messages& messages);
  Refusal AdmitTransaction(const std::string& group) const;
  ProducerId IssueProducerId(const std::string& group);
  TransactionId IssueId();
  // Writes the messages to the log, and adds an entry for each, still without an offset.
  // `prepare` is null for a plain send.
  void WriteBodies(TransactionId id, const v1::PrepareRequest* prepare, Messages& messages,
                   Entries& entries);
  void ExpireProducersIdleFor(Millis idle);

  Context& context_;
  // New at each start, so that its ids stay unique even if the data is restored from a backup.
  std::optional<ProducerId> own_producer_;
  Deadline next_expiry_;
  // Borrows each message while it is written, to spare a copy.
  v1::StoredMessage stored_;
};

}  // namespace escrow::core
