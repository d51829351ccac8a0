#include "broker/core/transactions/send.h"

#include "broker/core/access/footprint.h"
#include "broker/core/delivery/expiry.h"
#include "broker/core/transactions/check_policy.h"
#include "broker/core/transactions/decide.h"
#include "broker/core/transactions/outbox.h"

namespace escrow::core {
namespace {

std::string ScopedKey(absl::string_view kind, const std::string& scope, const std::string& key) {
  return key.empty() ? "" : absl::StrCat(kind, " ", scope, " ", key);
}

EventIdentity IdentityOf(const v1::Message& message) {
  if (!message.has_event()) return {};
  const v1::Event& event = message.event();
  EventIdentity identity = EventIdentity::Of(message.topic(), event.source(), event.id());
  identity.low ^= event.fingerprint();
  return identity;
}

Refusal AdmitGuard(const ProducerGroup* group, const std::string& guard) {
  if (guard.empty() || group == nullptr || group->by_guard.size() < limits::kGuardsPerGroup ||
      group->by_guard.contains(guard)) {
    return kAccepted;
  }
  return Refuse(v1::Error::LIMIT_REACHED, "producer group ", group->name, " is at its limit of ",
                limits::kGuardsPerGroup,
                " databases with undecided transactions; `escrowctl txn list` says why they wait");
}

}  // namespace

v1::Error RefuseStale(TransactionId id, absl::string_view cause) {
  return Refuse(v1::Error::STALE_ID, "the id ", id.ToString(), " ", cause,
                "; register again and use a new id");
}

v1::Error RefuseReuse(TransactionId id) {
  return Refuse(v1::Error::INVALID_ARGUMENT, "the id ", id.ToString(),
                " was used for another kind of request; give each request a new sequence number");
}

Refusal Sender::Send(v1::SendRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateMessages(request.messages()));
  ESCROW_RETURN_IF_REFUSED(ValidateLength("the retry key", request.retry_key(), limits::kRetryKey));
  if (std::ranges::any_of(request.messages(), &v1::Message::on_rollback)) {
    return Refuse(v1::Error::INVALID_ARGUMENT,
                  "a plain send is never rolled back; send the message in a transaction");
  }
  const Principal& sender = call.caller.principal;
  const std::string key = request.retry_key().empty()
                              ? ""
                              : ScopedKey("send", RetryScopeOf(sender, request.messages(0).topic()),
                                          request.retry_key());
  Identity identity;
  ESCROW_RETURN_IF_REFUSED(Identify(request.id(), key, identity));
  if (identity.outcome && !IsCommit(*identity.outcome)) {
    return RefuseDecided(*identity.id, DecisionOf(*identity.outcome));
  }
  if (identity.undecided || (identity.outcome && !identity.outcome->has_sent())) {
    return RefuseReuse(*identity.id);
  }
  if (!identity.outcome) {
    const absl::string_view group = sender ? sender->producer_group() : absl::string_view();
    ESCROW_RETURN_IF_REFUSED(WriteSend(identity.id, group, key, *request.mutable_messages(),
                                       identity.outcome.emplace()));
  }
  v1::SendResponse& response = *call.reply.mutable_send();
  response.set_id(IdOf(identity.outcome->sent().id()).ToString());
  AddPlacements(state_.topics, *identity.outcome, *response.mutable_placements());
  return kAccepted;
}

Refusal Sender::WriteSend(std::optional<TransactionId> id, absl::string_view group,
                          const std::string& retry_key, Messages& messages,
                          records::Record& record) {
  ESCROW_RETURN_IF_REFUSED(admission_.AdmitMessages(messages));
  if (!id) id = IssueId();
  records::Sent& sent = *record.mutable_sent();
  SetId(*sent.mutable_id(), *id);
  if (!retry_key.empty()) sent.set_retry_key(retry_key);
  if (!group.empty()) sent.set_group(group.data(), group.size());
  WriteBodies({*id}, messages, *sent.mutable_released());
  ESCROW_RETURN_IF_REFUSED(releaser_.Place(*sent.mutable_released(), /*commit=*/true));
  writer_.Write(record);
  return kAccepted;
}

Refusal Sender::WriteCopy(v1::StoredMessage stored, records::Entry entry) {
  records::Record record;
  const TransactionId id = IssueId();
  SetId(*record.mutable_sent()->mutable_id(), id);
  if (const auto original = IdOf(stored))
    SetId(*record.mutable_sent()->mutable_copy_of(), *original);
  if (stored.transaction_id().empty()) {
    stored.set_transaction_id(id.ToString());
    stored.set_sent_at_ms(now_.wall_ms);
  }
  SetEntry(entry, TopicId{entry.topic()}, kNoHalfOffset, writer_.WriteBody(stored));
  *record.mutable_sent()->add_released() = std::move(entry);
  ESCROW_RETURN_IF_REFUSED(
      releaser_.Place(*record.mutable_sent()->mutable_released(), /*commit=*/true));
  writer_.Write(record);
  return kAccepted;
}

Refusal Sender::Prepare(v1::PrepareRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateMessages(request.messages()));
  ESCROW_RETURN_IF_REFUSED(ValidateLength("the retry key", request.retry_key(), limits::kRetryKey));
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the wait for the first check",
                                            request.check_after_ms(), limits::kCheckWait));
  ESCROW_RETURN_IF_REFUSED(ValidateLength("the guard", request.guard(), limits::kClientName));
  if (request.id().empty() || request.has_from_outbox())
    ESCROW_RETURN_IF_REFUSED(ValidateName("producer group", request.group()));
  const std::string key = ScopedKey("prepare", request.group(), request.retry_key());
  Identity identity;
  ESCROW_RETURN_IF_REFUSED(request.has_from_outbox() ? IdentifyFromOutbox(request, identity)
                                                     : Identify(request.id(), key, identity));

  v1::PrepareResponse& response = *call.reply.mutable_prepare();
  response.set_state(v1::TRANSACTION_STATE_PENDING);
  if (identity.undecided != nullptr) {
    if (identity.undecided->open) return RefuseReuse(*identity.id);
    if (identity.undecided->parked) response.set_state(v1::TRANSACTION_STATE_PARKED);
  } else if (identity.outcome) {
    if (identity.outcome->has_sent()) return RefuseReuse(*identity.id);
    if (!IsCommit(*identity.outcome))
      return RefuseDecided(*identity.id, DecisionOf(*identity.outcome));
    response.set_state(v1::TRANSACTION_STATE_COMMITTED);
  } else {
    ESCROW_RETURN_IF_REFUSED(Begin(request, key, call.caller.principal, identity.id));
  }
  response.set_id(request.id().empty() ? identity.id->ToString()
                                       : std::move(*request.mutable_id()));
  return kAccepted;
}

Refusal Sender::Begin(v1::PrepareRequest& request, const std::string& retry_key,
                      const Principal& key, std::optional<TransactionId>& id) {
  const std::string& group =
      id && !request.has_from_outbox() ? state_.producers.at(id->producer).group : request.group();
  if (!request.group().empty() && request.group() != group) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "the id ", request.id(), " belongs to group ", group,
                  ", not ", Quote(request.group()), "; leave the group out");
  }
  ESCROW_RETURN_IF_REFUSED(admission_.AdmitMessages(request.messages(), request.has_from_outbox()));
  ESCROW_RETURN_IF_REFUSED(admission_.AdmitTransaction(group, key));
  ESCROW_RETURN_IF_REFUSED(AdmitGuard(state_.transactions.FindGroup(group), request.guard()));
  ESCROW_RETURN_IF_REFUSED(admission_.AdmitOperations(0, request.messages_size()));

  records::Record record;
  records::Staged& staged = *record.mutable_staged();
  if (!id) id = IssueId();
  if (request.has_from_outbox()) AdoptProducer(writer_, id->producer);
  if (request.id().empty() || request.has_from_outbox()) staged.set_group(group);
  SetId(*staged.mutable_id(), *id);
  if (!retry_key.empty()) staged.set_retry_key(retry_key);
  staged.set_check_after_ms(request.check_after_ms() > 0
                                ? request.check_after_ms()
                                : ToMillis(CheckPolicyOf(state_, config_, group).after));
  staged.set_guarded(!request.guard().empty());
  if (staged.guarded()) staged.set_guard(request.guard());
  staged.set_sender(request.client());
  staged.set_unverified(request.client() != 0 && key == nullptr);
  WriteHalves({.id = *id, .transactional = true, .guard = request.guard()},
              *request.mutable_messages(), staged);
  writer_.Write(record);
  if (const std::optional<ProducerId> first = ParseProducerId(request.ask_first())) {
    const Producer* producer = state_.FindProducer(*first);
    const std::optional<SessionId> stream = sessions_.StreamOf(*first);
    if (stream && producer->group == group) {
      timers_.transactions.Of(*state_.transactions.Find(*id)).last_asked = *stream;
    }
  }
  return kAccepted;
}

Refusal Sender::Identify(const std::string& id, const std::string& retry_key, Identity& identity) {
  if (!id.empty()) {
    if (!retry_key.empty()) {
      return Refuse(v1::Error::INVALID_ARGUMENT, "give an id or a retry key, not both");
    }
    ESCROW_RETURN_IF_REFUSED(ParseId(id, identity.id.emplace()));
    const Producer* producer = state_.FindProducer(identity.id->producer);
    const bool is_new = producer != nullptr && !producer->group.empty() &&
                        producer->used.IsUnused(identity.id->sequence);
    if (!is_new) ESCROW_RETURN_IF_REFUSED(Recall(identity));
    // Even a fenced producer is told the truth about what it has prepared or committed.
    if (producer == nullptr || !producer->fenced || identity.undecided ||
        (identity.outcome && IsCommit(*identity.outcome))) {
      return kAccepted;
    }
    return CheckNotFenced(state_, identity.id->producer);
  }
  if (retry_key.empty()) return kAccepted;
  const auto earlier = history_.FindRetryKey(retry_key, limits::kRetryWindow);
  if (!earlier.ok()) return RefuseUnreadable(earlier.status());
  if (!*earlier) return kAccepted;
  identity.id = IdOf((*earlier)->has_sent() ? (*earlier)->sent().id() : (*earlier)->staged().id());
  return Recall(identity);
}

Refusal Sender::IdentifyFromOutbox(const v1::PrepareRequest& request, Identity& identity) {
  ESCROW_RETURN_IF_REFUSED(ParseId(request.id(), identity.id.emplace()));
  if (identity.id->producer == own_producer_) return RefuseReuse(*identity.id);
  ESCROW_RETURN_IF_REFUSED(FindRecord(identity));
  const std::string* group = nullptr;
  if (identity.undecided != nullptr) group = &identity.undecided->group->name;
  if (identity.outcome) group = &identity.outcome->op().decided().group();
  ESCROW_RETURN_IF_REFUSED(CheckOutboxOwner(state_, request, *identity.id, group));
  if (group != nullptr) return kAccepted;
  return AdmitFromOutbox(state_, history_, config_, request.from_outbox(), *identity.id);
}

Refusal Sender::FindRecord(Identity& identity) {
  identity.undecided = state_.transactions.Find(*identity.id);
  if (identity.undecided != nullptr) return CheckNotCoordinated(*identity.undecided);
  auto outcome = history_.FindOutcome(*identity.id);
  if (!outcome.ok()) return RefuseUnreadable(outcome.status());
  identity.outcome = *std::move(outcome);
  return kAccepted;
}

Refusal Sender::Recall(Identity& identity) {
  ESCROW_RETURN_IF_REFUSED(FindRecord(identity));
  if (identity.undecided != nullptr || identity.outcome) return kAccepted;
  const TransactionId id = *identity.id;
  return RefuseStale(id, state_.producers.contains(id.producer)
                             ? "is too old to tell a retry from a new request"
                             : "is of a producer that is unknown here or has expired");
}

TransactionId Sender::IssueId() {
  if (!own_producer_ || !state_.producers.contains(*own_producer_)) {
    own_producer_ = writer_.IssueProducerId({});
  }
  return {*own_producer_, state_.producers.at(*own_producer_).used.next()};
}

void Sender::WriteHalves(const Envelope& envelope, Messages& messages, records::Staged& staged) {
  WriteBodies(envelope, messages, *staged.mutable_halves());
  std::uint64_t offset = state_.topics.Get(kHalfTopic).next_offset;
  for (records::Entry& half : *staged.mutable_halves()) half.set_offset(offset++);
}

void Sender::WriteBodies(const Envelope& envelope, Messages& messages, Entries& entries) {
  stored_.set_transaction_id(envelope.id.ToString());
  stored_.set_sent_at_ms(now_.wall_ms);
  stored_.set_transactional(envelope.transactional);
  stored_.set_guard(envelope.guard.data(), envelope.guard.size());
  for (v1::Message& message : messages) {
    const Topic& topic = writer_.FindOrCreateTopic(message.topic());
    // Fields from a newer client would escape the limits, and seem honoured when they are not.
    if (message.has_origin() || message.has_event() ||
        !v1::Message::GetReflection()->GetUnknownFields(message).empty()) {
      message.DiscardUnknownFields();
    }
    stored_.set_part(static_cast<std::uint32_t>(envelope.first_part + entries.size()));
    stored_.unsafe_arena_set_allocated_message(&message);
    const bool is_delayed = message.deliver_at_ms() > now_.wall_ms;
    Half{topic.id,
         message.on_rollback(),
         static_cast<std::uint16_t>(message.has_queue() ? 1 + (message.queue() % topic.queues) : 0),
         kNoHalfOffset,
         writer_.WriteBody(stored_),
         HashOrderingKey(message.ordering_key()),
         is_delayed ? message.deliver_at_ms() : 0,
         IdentityOf(message)}
        .SaveTo(*entries.Add());
    SetExpiry(*entries.rbegin(), message.expires_at_ms());
    stored_.unsafe_arena_release_message();
  }
}

}  // namespace escrow::core
