#include "broker/core/transactions/stage.h"

#include <map>
#include <set>

#include "broker/core/delivery/leases.h"
#include "broker/core/delivery/release.h"
#include "broker/core/transactions/check_policy.h"

namespace escrow::core {
namespace {

std::size_t CountOperations(const v1::StageRequest& request) {
  return request.messages_size() + request.receipts_size();
}

Refusal ValidateStage(const v1::StageRequest& request) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseId(request.id(), id));
  ESCROW_RETURN_IF_REFUSED(ValidateOperations(request.messages(), request.receipts()));
  if (!v1::StageRequest::Then_IsValid(request.then())) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "`then` must be STAY_OPEN, PREPARE or COMMIT");
  }
  return ValidateDuration("the wait", request.wait_ms(), limits::kCheckWait);
}

Refusal AddAcks(const State& state, const Receipts& receipts, records::Staged& staged) {
  std::map<SubscriptionId, std::set<std::uint64_t>> acks;
  for (const std::string& receipt : receipts) {
    bool taken = false;
    ESCROW_RETURN_IF_REFUSED(VisitLease(
        state, receipt, [&](const Subscription& subscription, std::uint64_t offset, Lease lease) {
          taken = !lease.is_staged() && acks[subscription.id].insert(offset).second;
        }));
    if (taken) continue;
    return Refuse(v1::Error::LEASE_LOST, "the message of receipt ", receipt,
                  " has been acknowledged, or its ack staged, already; roll back and pull again");
  }
  for (const auto& [subscription, offsets] : acks) {
    records::Acked& acked = *staged.add_acks();
    acked.set_subscription(Raw(subscription));
    acked.mutable_offsets()->Add(offsets.begin(), offsets.end());
  }
  return kAccepted;
}

std::uint32_t WaitOf(const State& state, const Config& config, ProducerId producer,
                     const v1::StageRequest& request) {
  if (request.wait_ms() > 0) return request.wait_ms();
  if (request.then() != v1::StageRequest::PREPARE) return ToMillis(limits::kDefaultOpenTimeout);
  return ToMillis(CheckPolicyOf(state, config, state.producers.at(producer).group).after);
}

Refusal AdmitAddition(const State& state, const Admission& admission, const Addition& addition,
                      const Transaction* transaction, std::size_t operations) {
  if (transaction != nullptr)
    return admission.AdmitOperations(transaction->operations(), operations);
  ESCROW_RETURN_IF_REFUSED(admission.AdmitOperations(0, operations));
  return admission.AdmitTransaction(state.producers.at(addition.id.producer).group,
                                    addition.quota_holder);
}

void WriteMarker(const State& state, Writer& writer, const Moment& now, TransactionId id,
                 records::Staged& staged) {
  v1::StoredMessage marker;
  marker.set_transaction_id(id.ToString());
  marker.set_sent_at_ms(now.wall_ms);
  marker.set_transactional(true);
  SetEntry(*staged.mutable_marker(), kHalfTopic, state.topics.Get(kHalfTopic).next_offset,
           writer.WriteBody(marker));
}

Refusal RepeatOutcome(const State& state, const Sender::Identity& identity,
                      const v1::StageRequest& request, v1::StageResponse& response) {
  const records::Record& outcome = *identity.outcome;
  if (outcome.has_sent()) return RefuseReuse(*identity.id);
  const std::size_t had = MessagesOf(outcome).size() + CountAcks(outcome.op().decided().acks());
  if (!IsCommit(outcome) || request.staged_before() + CountOperations(request) > had) {
    return RefuseDecided(*identity.id, DecisionOf(outcome));
  }
  response.set_state(v1::TRANSACTION_STATE_COMMITTED);
  response.mutable_decided()->set_repeated(true);
  AddPlacements(state.topics, outcome, *response.mutable_decided()->mutable_placements());
  return kAccepted;
}

}  // namespace

Refusal Stager::Stage(v1::StageRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateStage(request));
  Sender::Identity identity;
  ESCROW_RETURN_IF_REFUSED(sender_.Identify(request.id(), "", identity));
  v1::StageResponse& response = *call.reply.mutable_stage();
  if (identity.outcome) return RepeatOutcome(state_, identity, request, response);

  const std::size_t total = request.staged_before() + CountOperations(request);
  ESCROW_RETURN_IF_REFUSED(AppendUnlessRepeated(identity, request, call.caller.principal));
  if (request.then() != v1::StageRequest::COMMIT) {
    const bool parked = identity.undecided != nullptr && identity.undecided->parked;
    response.set_state(parked ? v1::TRANSACTION_STATE_PARKED : v1::TRANSACTION_STATE_PENDING);
    return kAccepted;
  }
  response.set_state(v1::TRANSACTION_STATE_COMMITTED);
  return decider_.Settle(*identity.id,
                         {.outcome = v1::OUTCOME_COMMIT,
                          .decider = v1::DECIDER_PRODUCER,
                          .by = call.caller.name,
                          .operations = total},
                         *response.mutable_decided());
}

Refusal Stager::AppendUnlessRepeated(const Sender::Identity& identity, v1::StageRequest& request,
                                     const Principal& key) {
  const Transaction* transaction = identity.undecided;
  const std::size_t has = transaction != nullptr ? transaction->operations() : 0;
  const std::size_t total = request.staged_before() + CountOperations(request);
  const bool is_open = transaction == nullptr || transaction->open;
  Addition addition{.id = *identity.id,
                    .open = request.then() != v1::StageRequest::PREPARE,
                    .wait_ms = WaitOf(state_, config_, identity.id->producer, request),
                    // What commits at once is never undecided.
                    .quota_holder = request.then() == v1::StageRequest::COMMIT ? nullptr : key};
  if (request.staged_before() == has && is_open) {
    addition.messages = request.mutable_messages();
    addition.receipts = &request.receipts();
    return Append(addition);
  }
  const bool is_repeat =
      request.then() == v1::StageRequest::STAY_OPEN ? total <= has : total == has;
  if (!is_repeat) {
    if (is_open) return RefuseIncomplete(*identity.id, has, request.staged_before());
    return Refuse(v1::Error::INVALID_ARGUMENT, "transaction ", request.id(), " is prepared, with ",
                  has, " operations; nothing can be added to it");
  }
  if (!is_open || request.then() != v1::StageRequest::PREPARE) return kAccepted;
  // Its operations have arrived before, without the prepare.
  return Append(addition);
}

Refusal ValidateOperations(const Messages& messages, const Receipts& receipts) {
  if (!messages.empty()) ESCROW_RETURN_IF_REFUSED(ValidateMessages(messages));
  return ValidateCount("the number of receipts", receipts.size(), limits::kPullMessages);
}

Refusal Stager::Append(const Addition& addition) {
  const TransactionId id = addition.id;
  const Transaction* transaction = state_.transactions.Find(id);
  const std::size_t messages = addition.messages != nullptr ? addition.messages->size() : 0;
  const std::size_t acks = addition.receipts != nullptr ? addition.receipts->size() : 0;
  records::Record record;
  records::Staged& staged = *record.mutable_staged();
  ESCROW_RETURN_IF_REFUSED(
      AdmitAddition(state_, admission_, addition, transaction, messages + acks));
  // Acks alone finish work, so they are taken under any pressure.
  if (messages > 0) ESCROW_RETURN_IF_REFUSED(admission_.AdmitMessages(*addition.messages));
  if (acks > 0) ESCROW_RETURN_IF_REFUSED(AddAcks(state_, *addition.receipts, staged));

  SetId(*staged.mutable_id(), id);
  staged.set_continues(transaction != nullptr);
  staged.set_open(addition.open);
  staged.set_coordinated(addition.coordinated);
  staged.set_check_after_ms(addition.wait_ms);
  if (messages > 0) {
    sender_.WriteHalves({id, true, transaction != nullptr ? transaction->halves.size() : 0},
                        *addition.messages, staged);
  } else if (transaction == nullptr) {
    WriteMarker(state_, writer_, now_, id, staged);
  }
  writer_.Write(record);
  return kAccepted;
}

}  // namespace escrow::core
