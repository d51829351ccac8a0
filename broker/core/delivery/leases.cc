#include "broker/core/delivery/leases.h"

#include <algorithm>
#include <map>

#include "broker/core/base/validation.h"
#include "broker/core/delivery/dispatch.h"
#include "broker/core/delivery/read.h"

namespace escrow::core {
namespace {

Refusal VisitLeases(const State& state, const Receipts& receipts, v1::ReceiptsResponse& response,
                    LeaseVisitor visit, bool refuse_staged = true) {
  if (receipts.empty()) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "the request has no receipt; give at least one");
  }
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of receipts", receipts.size(), limits::kPullMessages));
  for (int i = 0; i < receipts.size(); ++i) {
    bool staged = false;
    Refusal refusal =
        VisitLease(state, receipts[i],
                   [&](const Subscription& subscription, std::uint64_t offset, Lease lease) {
                     staged = lease.is_staged();
                     if (!staged) visit(subscription, offset, lease);
                   });
    if (staged && refuse_staged) {
      refusal = Refuse(v1::Error::LEASE_LOST, "a transaction has staged the ack of receipt ",
                       receipts[i], "; commit or roll back that one");
    }
    if (refusal) {
      v1::ReceiptsResponse::Refusal& listed = *response.add_refusals();
      listed.set_index(i);
      *listed.mutable_error() = *std::move(refusal);
    }
  }
  return kAccepted;
}

}  // namespace

Refusal VisitLease(const State& state, const std::string& text, LeaseVisitor visit) {
  const std::optional<Receipt> receipt = Receipt::Parse(text);
  if (!receipt) {
    return Refuse(v1::Error::INVALID_ARGUMENT, Quote(text),
                  " is not a receipt; pass the one that came with the delivery");
  }
  const Subscription* subscription = state.subscriptions.Find(receipt->subscription);
  if (subscription == nullptr ||
      (!IsRedriven(receipt->offset) && receipt->offset >= subscription->next_offset)) {
    return Refuse(v1::Error::LEASE_LOST, "the receipt ", text,
                  " is for no delivery that this broker knows; pull again");
  }
  const auto lease = subscription->leases.find(receipt->offset);
  if (lease == subscription->leases.end()) return kAccepted;
  if (lease->second.attempt != receipt->attempt) {
    return Refuse(v1::Error::LEASE_LOST, "the lease on ",
                  IsRedriven(receipt->offset) ? "a redriven message"
                                              : absl::StrCat("offset ", receipt->offset),
                  " of ", subscription->topic->name,
                  " ran out and the message was delivered again; use a longer lease or extend it");
  }
  visit(*subscription, receipt->offset, lease->second);
  return kAccepted;
}

Refusal Leases::Ack(const v1::AckRequest& request, Call& call) {
  std::map<SubscriptionId, records::Record> acks;
  ESCROW_RETURN_IF_REFUSED(
      VisitLeases(state_, request.receipts(), *call.reply.mutable_ack(),
                  [&](const Subscription& subscription, std::uint64_t offset, Lease /*lease*/) {
                    acks[subscription.id].mutable_acked()->add_offsets(offset);
                  }));
  for (auto& [id, record] : acks) {
    record.mutable_acked()->set_subscription(Raw(id));
    writer_.Write(record);
    timers_.delivery.Wake(id);
  }
  return kAccepted;
}

Refusal Leases::Nack(const v1::NackRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the delay", request.delay_ms(), limits::kLease));
  struct Outcome {
    records::Record nack;
    std::vector<std::uint64_t> dead;
  };
  std::map<SubscriptionId, Outcome> outcomes;
  const auto judge = [&](const Subscription& subscription, std::uint64_t offset, Lease lease) {
    const RetryPolicy policy = PolicyOf(state_, subscription);
    const bool backs_off = !request.has_delay_ms() && !request.untried();
    Outcome& outcome = outcomes[subscription.id];
    if ((request.dead_letter() && !subscription.topic->has_dead_letters()) ||
        (backs_off && policy.IsExhausted(lease))) {
      return outcome.dead.push_back(offset);
    }
    records::Nacked& nacked = *outcome.nack.mutable_nacked();
    nacked.set_subscription(Raw(subscription.id));
    nacked.set_untried(request.untried());
    if (!request.untried()) nacked.set_reason(request.reason());
    nacked.add_offsets(offset);
    nacked.add_delays_ms(backs_off ? policy.DelayAfter(lease) : request.delay_ms());
  };
  ESCROW_RETURN_IF_REFUSED(
      VisitLeases(state_, request.receipts(), *call.reply.mutable_nack(), judge));
  for (auto& [id, outcome] : outcomes) {
    if (outcome.nack.has_nacked()) writer_.Write(outcome.nack);
    timers_.delivery.Wake(id);
    ESCROW_RETURN_IF_REFUSED(
        retries_.GiveUp(state_.subscriptions.Get(id), std::move(outcome.dead), &request));
  }
  return kAccepted;
}

Refusal Leases::Extend(const v1::ExtendRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the lease", request.lease_ms(), limits::kLease));
  return VisitLeases(
      state_, request.receipts(), *call.reply.mutable_extend(),
      [&](const Subscription& subscription, std::uint64_t offset, Lease lease) {
        // A renewal that comes after its own nack must not undo it.
        if (lease.held_ms == 0) return;
        timers_.delivery.Renew(subscription, offset,
                               now_.steady + Millis(LeaseOrDefault(request.lease_ms())));
        if (request.return_on_disconnect())
          timers_.delivery.Tie(subscription.id, offset, call.session);
        timers_.delivery.Wake(subscription.id);
      },
      /*refuse_staged=*/false);
}

void Leases::OnSessionClosed(SessionId session, bool by_broker) {
  for (const auto& [id, offset] : timers_.delivery.Untie(session))
    EndWithin(state_.subscriptions.Get(id), offset, by_broker ? limits::kDefaultLinger : Millis(0));
}

void Leases::EndWithin(const Subscription& subscription, std::uint64_t offset, Millis grace) {
  const LeaseTimer& timer = timers_.delivery.Of(subscription).leases.at(offset);
  const bool is_leased =
      timer.revived || subscription.leases.at(offset).phase == Lease::Phase::kLeased;
  if (is_leased && timers_.delivery.EndOf(timer) > now_.steady + grace)
    timers_.delivery.Renew(subscription, offset, now_.steady + grace);
}

}  // namespace escrow::core
