#include "broker/core/transactions/outbox.h"

#include "broker/core/base/validation.h"

namespace escrow::core {

namespace {

absl::StatusOr<bool> HasArrived(const State& state, History& history, TransactionId id) {
  if (state.transactions.Find(id) != nullptr) return true;
  const auto outcome = history.FindOutcome(id);
  if (!outcome.ok()) return outcome.status();
  return *outcome && IsCommit(**outcome);
}

}  // namespace

Refusal CheckOutboxOwner(const State& state, const v1::PrepareRequest& request, TransactionId id,
                         const std::string* known_group) {
  if (request.guard().empty() || !request.retry_key().empty() ||
      !request.from_outbox().has_op_offset()) {
    return Refuse(v1::Error::INVALID_ARGUMENT,
                  "a prepare from an outbox needs a guard and an op_offset, and no retry key");
  }
  const Producer* producer = state.FindProducer(id.producer);
  if (producer != nullptr && !producer->group.empty()) known_group = &producer->group;
  if (known_group == nullptr || *known_group == request.group()) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT, "the id ", id.ToString(), " is not of group ",
                request.group());
}

Refusal AdmitFromOutbox(const State& state, History& history, const Config& config,
                        const v1::PrepareRequest::FromOutbox& outbox, TransactionId id) {
  ESCROW_RETURN_IF_REFUSED(ValidateCount("the number of transactions to follow",
                                         outbox.follows_size(), limits::kMessagesPerRequest));
  if (outbox.op_offset() < state.topics.Get(kOpTopic).gapless_from) {
    return Refuse(v1::Error::INCOMPLETE, "retention has deleted decisions since the outbox was ",
                  "read, perhaps that of ", id.ToString(), "; read it again");
  }
  const Producer* producer = state.FindProducer(id.producer);
  if (producer == nullptr && state.producers.size() >= config.max_producers) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ", config.max_producers,
                  " producers; idle ones expire within an hour");
  }
  if (producer != nullptr && id.sequence >= producer->used.floor() &&
      !producer->used.IsUnused(id.sequence)) {
    return Refuse(v1::Error::STALE_ID, "transaction ", id.ToString(),
                  " was decided longer ago than the broker's retention, and may have been "
                  "delivered; delete it from the outbox");
  }
  for (const std::string& text : outbox.follows()) {
    TransactionId ahead;
    ESCROW_RETURN_IF_REFUSED(ParseId(text, ahead));
    const absl::StatusOr<bool> arrived = HasArrived(state, history, ahead);
    if (!arrived.ok()) return RefuseUnreadable(arrived.status());
    if (*arrived) continue;
    return Refuse(v1::Error::INCOMPLETE, "transaction ", id.ToString(), " follows ", text,
                  ", which the broker has not taken; send that one first");
  }
  return kAccepted;
}

void AdoptProducer(Writer& writer, ProducerId id) {
  if (writer.state().producers.contains(id)) return;
  records::Record record;
  record.mutable_producer_registered()->set_id(Raw(id));
  writer.Write(record);
}

}  // namespace escrow::core
