#include "broker/core/transactions/producers.h"

#include "broker/core/admission.h"
#include "broker/core/base/validation.h"

namespace escrow::core {
namespace {

constexpr Millis kExpiryPeriod = std::chrono::minutes(10);
// When producer ids run short, this is idle enough.
constexpr Millis kBrieflyIdle = std::chrono::minutes(1);

Refusal ValidateRegistration(const v1::RegisterRequest& request) {
  ESCROW_RETURN_IF_REFUSED(ValidateName("producer group", request.group()));
  if (!request.transactional_id().empty()) {
    ESCROW_RETURN_IF_REFUSED(ValidateName("transactional id", request.transactional_id()));
  }
  ESCROW_RETURN_IF_REFUSED(
      ValidateLength("the client name", request.client_name(), limits::kClientName));
  ESCROW_RETURN_IF_REFUSED(ValidateCount("the number of guards", request.scope().guards_size(),
                                         limits::kGuardsPerProducer));
  for (const std::string& guard : request.scope().guards()) {
    ESCROW_RETURN_IF_REFUSED(ValidateLength("the guard", guard, limits::kClientName));
  }
  return ValidateCount("max_checks_in_flight", request.max_checks_in_flight(),
                       limits::kChecksPerProducer);
}

}  // namespace

Refusal ProducerRegistry::Register(const v1::RegisterRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateRegistration(request));
  std::optional<ProducerId> id = ParseProducerId(request.producer_id());
  const Producer* resumed = id ? state_.FindProducer(*id) : nullptr;
  // It has expired, and is back only for what it left in an outbox.
  if (resumed != nullptr && resumed->group.empty()) resumed = nullptr;
  Session& session = call.caller;
  if (session.producer && (session.producer != id || resumed == nullptr ||
                           session.client != ClientId{request.client()})) {
    return Refuse(v1::Error::INVALID_ARGUMENT,
                  "this stream has a producer already; open a stream for each producer");
  }
  if ((!id && !request.producer_id().empty()) ||
      (resumed && (resumed->group != request.group() ||
                   resumed->transactional_id != request.transactional_id()))) {
    return Refuse(v1::Error::INVALID_ARGUMENT, Quote(request.producer_id()),
                  " is not a producer id of group ", request.group(),
                  "; leave it empty to get a new one");
  }
  ESCROW_RETURN_IF_REFUSED(resumed != nullptr ? CheckNotFenced(state_, *id)
                                              : RegisterAnew(request, id.emplace()));
  // A repeat may come late, on a stream that its producer has replaced.
  if (!session.producer) sessions_.Link(*id, call.session);
  session.producer = id;
  session.client = ClientId{request.client()};
  if (!request.client_name().empty()) session.name = request.client_name();
  call.reply.mutable_register_producer()->set_producer_id(ToString(*id));
  return kAccepted;
}

Refusal ProducerRegistry::RegisterAnew(const v1::RegisterRequest& request, ProducerId& id) {
  if (state_.producers.size() >= config_.max_producers) ExpireProducersIdleFor(kBrieflyIdle);
  if (state_.producers.size() >= config_.max_producers) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ", config_.max_producers,
                  " producers; keep one for each process instead of one for each send");
  }
  const bool is_awaited = state_.transactions.FindGroup(request.group()) != nullptr;
  ESCROW_RETURN_IF_REFUSED(
      (is_awaited ? awaited_producers_ : other_producers_).Take(now_, pressure_));
  const auto previous = state_.instances.find({request.group(), request.transactional_id()});
  if (previous != state_.instances.end()) {
    // One that comes back after its id has expired is the older of the two.
    if (!request.producer_id().empty()) return RefuseFenced(request.transactional_id());
    for (const Transaction* transaction : state_.transactions.WatchedOf(previous->second)) {
      if (transaction->open) decider_.Abort(transaction->id, "its producer was fenced");
    }
  }
  id = writer_.IssueProducerId(request);
  return kAccepted;
}

std::optional<SessionId> ProducerRegistry::FindPredecessor(
    const v1::RegisterRequest& request) const {
  const auto instance = state_.instances.find({request.group(), request.transactional_id()});
  return instance == state_.instances.end() ? std::nullopt : sessions_.StreamOf(instance->second);
}

void ProducerRegistry::OnSessionClosed(SessionId session) {
  const std::optional<ProducerId> id = sessions_.Get(session).producer;
  if (!id || sessions_.StreamOf(*id) != session) return;
  sessions_.Unlink(*id);
  timers_.producers.at(*id) = {.last_active = now_.steady, .disconnected_at = now_.steady};
  if (!pressure_.draining) timeouts_.AbandonWork(*id);
}

void ProducerRegistry::Tick() {
  if (now_.steady < next_expiry_) return;
  next_expiry_ = now_.steady + kExpiryPeriod;
  ExpireProducersIdleFor(limits::kProducerIdle);
}

Deadline ProducerRegistry::NextDeadline() const {
  return state_.producers.empty() ? kNever : next_expiry_;
}

void ProducerRegistry::ExpireProducersIdleFor(Millis idle) {
  records::Record record;
  for (const auto& [id, producer] : state_.producers) {
    if (!sessions_.StreamOf(id) && producer.undecided == 0 &&
        now_.steady - timers_.producers.at(id).last_active >= idle) {
      record.mutable_producers_expired()->add_ids(Raw(id));
    }
  }
  if (record.has_producers_expired()) writer_.Write(record);
}

}  // namespace escrow::core
