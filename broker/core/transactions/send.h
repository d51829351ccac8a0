// The rules for plain sends and halves: a retry makes no duplicate.
#pragma once

#include <optional>
#include <string>

#include "broker/core/admission.h"
#include "broker/core/base/validation.h"
#include "broker/core/delivery/release.h"
#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

class Sender {
 public:
  // What is known of the id or retry key that a request came with.
  struct Identity {
    // Unset if the broker is to make one.
    std::optional<TransactionId> id;
    // For a repeated request, one of these is set.
    const Transaction* undecided = nullptr;
    std::optional<records::Record> outcome;
  };

  // What is stored with each message of a request.
  struct Envelope {
    TransactionId id;
    bool transactional = false;
    std::size_t first_part = 0;
    absl::string_view guard;
  };

  Sender(const State& state, Writer& writer, History& history, const Config& config,
         const Moment& now, Timers& timers, const Sessions& sessions, const Admission& admission,
         Releaser& releaser)
      : state_(state),
        writer_(writer),
        history_(history),
        config_(config),
        now_(now),
        timers_(timers),
        sessions_(sessions),
        admission_(admission),
        releaser_(releaser) {}

  Refusal Send(v1::SendRequest& request, Call& call);
  Refusal Prepare(v1::PrepareRequest& request, Call& call);

  // The steps of those, which staging in parts and resending take too.
  Refusal WriteSend(std::optional<TransactionId> id, absl::string_view group,
                    const std::string& retry_key, Messages& messages, records::Record& record);
  Refusal Identify(const std::string& id, const std::string& retry_key, Identity& identity);

  // Sends a message again as it is, under its own id if it has one, to the topic and at the time
  // that `entry` gives. The caller has admitted it.
  Refusal WriteCopy(v1::StoredMessage stored, records::Entry entry);

  // Writes the messages to the log, and adds them to `staged` with their offsets on the half topic.
  void WriteHalves(const Envelope& envelope, Messages& messages, records::Staged& staged);

 private:
  Refusal IdentifyFromOutbox(const v1::PrepareRequest& request, Identity& identity);
  Refusal FindRecord(Identity& identity);
  Refusal Recall(Identity& identity);
  Refusal Begin(v1::PrepareRequest& request, const std::string& retry_key, const Principal& key,
                std::optional<TransactionId>& id);
  TransactionId IssueId();
  // Adds an entry for each, still without an offset.
  void WriteBodies(const Envelope& envelope, Messages& messages, Entries& entries);

  const State& state_;
  Writer& writer_;
  History& history_;
  const Config& config_;
  const Moment& now_;
  Timers& timers_;
  const Sessions& sessions_;
  const Admission& admission_;
  Releaser& releaser_;

  // New at each start, so that its ids stay unique even if the data is restored from a backup.
  std::optional<ProducerId> own_producer_;
  // Borrows each message while it is written, to spare a copy.
  v1::StoredMessage stored_;
};

v1::Error RefuseStale(TransactionId id, absl::string_view cause);
v1::Error RefuseReuse(TransactionId id);

}  // namespace escrow::core
