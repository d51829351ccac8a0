#include "broker/core/leasing.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/functional/function_ref.h"
#include "broker/core/reading.h"
#include "broker/core/validation.h"

namespace escrow::core {
namespace {

using Receipts = google::protobuf::RepeatedPtrField<std::string>;
using LeaseVisitor = absl::FunctionRef<void(Subscription&, std::uint64_t offset, Lease)>;

std::uint32_t LeaseOrDefault(std::uint32_t lease_ms) {
  return lease_ms > 0 ? lease_ms : ToMillis(limits::kDefaultLease);
}

std::uint32_t BackOffMillis(std::uint32_t attempt) {
  constexpr auto kSeconds = std::to_array<std::uint32_t>(
      {1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200});
  return 1000 * kSeconds[std::clamp<std::size_t>(attempt, 1, kSeconds.size()) - 1];
}

// Visits the receipt's lease if it is still open. A receipt for an acknowledged message is fine.
Refusal VisitLease(Context& context, const std::string& text, LeaseVisitor visit) {
  const std::optional<Receipt> receipt = Receipt::Parse(text);
  if (!receipt) {
    return Refuse(v1::Error::INVALID_ARGUMENT, Quote(text),
                  " is not a receipt; pass the one that came with the delivery");
  }
  Subscription* subscription = context.state.subscriptions.Find(receipt->subscription);
  if (subscription == nullptr || receipt->offset >= subscription->next_offset) {
    return Refuse(v1::Error::LEASE_LOST, "the receipt ", text,
                  " is for no delivery that this broker knows; pull again");
  }
  const auto lease = subscription->unacked.find(receipt->offset);
  if (lease == subscription->unacked.end()) return kAccepted;
  if (lease->second.attempt != receipt->attempt) {
    return Refuse(v1::Error::LEASE_LOST, "the lease on offset ", receipt->offset, " of ",
                  subscription->topic->name,
                  " ran out and the message was delivered again; use a longer lease or extend it");
  }
  visit(*subscription, receipt->offset, lease->second);
  return kAccepted;
}

Refusal VisitLeases(Context& context, const Receipts& receipts, v1::ReceiptsResponse& response,
                    LeaseVisitor visit) {
  if (receipts.empty()) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "the request has no receipt; give at least one");
  }
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of receipts", receipts.size(), limits::kPullMessages));
  for (int i = 0; i < receipts.size(); ++i) {
    if (Refusal refusal = VisitLease(context, receipts[i], visit)) {
      v1::ReceiptsResponse::Refusal& listed = *response.add_refusals();
      listed.set_index(i);
      *listed.mutable_error() = *std::move(refusal);
    }
  }
  return kAccepted;
}

Refusal TakeDueAgain(Context& context, const Subscription& subscription, ReplyBudget& budget,
                     std::vector<TopicEntry>& taken) {
  for (const auto& [until, offset] : subscription.by_deadline) {
    if (until > context.now.steady || budget.messages_left() == 0) break;
    std::uint64_t from = offset;
    ESCROW_RETURN_IF_REFUSED(TakeEntries(context, *subscription.topic, 1, budget, from, taken));
  }
  std::ranges::sort(taken, {}, &TopicEntry::offset);
  return kAccepted;
}

std::size_t RoomForNewLeases(const Context& context, const Subscription& subscription) {
  const auto room = [](std::size_t limit, std::size_t used) {
    return limit - std::min(limit, used);
  };
  const std::size_t in_all =
      room(context.config.max_unacked, context.state.subscriptions.total_unacked());
  // Groups that hoard leases slow the others down, but never stop them.
  return std::min(
      room(context.config.max_unacked_per_subscription, subscription.unacked.size()),
      std::max(in_all, room(limits::kDefaultPullMessages, subscription.unacked.size())));
}

}  // namespace

Refusal Subscribe(Context& context, const std::string& group, const std::string& topic,
                  const v1::Start& start, bool may_create, Subscription*& subscription) {
  ESCROW_RETURN_IF_REFUSED(ValidateName("consumer group", group));
  ESCROW_RETURN_IF_REFUSED(ValidateTopicName(topic));
  Subscriptions& subscriptions = context.state.subscriptions;
  subscription = subscriptions.Find(group, topic);
  if (subscription != nullptr) return kAccepted;

  ESCROW_RETURN_IF_REFUSED(context.CheckTopicAvailable(topic));
  if (!may_create) {
    return Refuse(v1::Error::GROUP_NOT_FOUND, "consumer group ", group, " does not read topic ",
                  topic, "; check the name, or make it with `escrowctl group create`");
  }
  if (subscriptions.by_key().size() >= context.config.max_subscriptions) {
    return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ",
                  context.config.max_subscriptions,
                  " pairs of consumer group and topic; use one of those or raise --max-groups");
  }
  const Topic* existing = context.state.topics.Find(topic);
  std::uint64_t offset = 0;
  ESCROW_RETURN_IF_REFUSED(
      ResolveStart(context, existing != nullptr ? *existing : Topic{.name = topic}, start, offset));

  records::Record record;
  records::Subscribed& subscribed = *record.mutable_subscribed();
  subscribed.set_id(context.random());
  subscribed.set_group(group);
  subscribed.set_topic(Raw(context.FindOrCreateTopic(topic).id));
  subscribed.set_next_offset(offset);
  context.Write(record);
  subscription = &subscriptions.Get(SubscriptionId{subscribed.id()});
  return kAccepted;
}

Refusal CreateGroup(Context& context, const v1::CreateGroupRequest& request, Call& call) {
  call.reply.mutable_create_group()->set_created(
      context.state.subscriptions.Find(request.group(), request.topic()) == nullptr);
  Subscription* subscription = nullptr;
  return Subscribe(context, request.group(), request.topic(), request.start(), true, subscription);
}

Refusal LeaseMessages(Context& context, Subscription& subscription, const v1::PullRequest& pull,
                      Call& call) {
  v1::PullResponse& response = *call.reply.mutable_pull();
  if (context.state.paused.pause().delivery()) return kAccepted;
  ReplyBudget budget(pull.max_messages(), pull.max_bytes());
  std::vector<TopicEntry> entries;
  ESCROW_RETURN_IF_REFUSED(TakeDueAgain(context, subscription, budget, entries));
  const std::size_t again = entries.size();
  std::uint64_t next_offset = subscription.next_offset;
  ESCROW_RETURN_IF_REFUSED(TakeEntries(context, *subscription.topic,
                                       RoomForNewLeases(context, subscription), budget, next_offset,
                                       entries));
  if (entries.empty() && next_offset == subscription.next_offset) return kAccepted;

  records::Record record;
  records::Delivered& delivered = *record.mutable_delivered();
  delivered.set_subscription(Raw(subscription.id));
  delivered.set_lease_ms(LeaseOrDefault(pull.lease_ms()));
  delivered.set_next_offset(next_offset);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const std::uint64_t offset = entries[i].offset;
    const std::uint32_t attempt = i < again ? subscription.unacked.at(offset).attempt + 1 : 1;
    delivered.add_offsets(offset);
    delivered.add_attempts(attempt);
    v1::Delivery& delivery = AddDelivery(entries[i], *response.mutable_deliveries(), call);
    delivery.set_attempt(attempt);
    delivery.set_receipt(Receipt{subscription.id, offset, attempt}.ToString());
  }
  context.Write(record);
  return kAccepted;
}

Refusal Ack(Context& context, const v1::AckRequest& request, Call& call,
            std::vector<SubscriptionId>& changed) {
  std::map<SubscriptionId, records::Record> acks;
  ESCROW_RETURN_IF_REFUSED(
      VisitLeases(context, request.receipts(), *call.reply.mutable_ack(),
                  [&](Subscription& subscription, std::uint64_t offset, Lease /*lease*/) {
                    acks[subscription.id].mutable_acked()->add_offsets(offset);
                  }));
  for (auto& [id, record] : acks) {
    record.mutable_acked()->set_subscription(Raw(id));
    context.Write(record);
    changed.push_back(id);
  }
  return kAccepted;
}

Refusal Nack(Context& context, const v1::NackRequest& request, Call& call,
             std::vector<SubscriptionId>& changed) {
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the delay", request.delay_ms(), limits::kLease));
  std::map<SubscriptionId, records::Record> nacks;
  ESCROW_RETURN_IF_REFUSED(
      VisitLeases(context, request.receipts(), *call.reply.mutable_nack(),
                  [&](Subscription& subscription, std::uint64_t offset, Lease lease) {
                    records::Nacked& nacked = *nacks[subscription.id].mutable_nacked();
                    nacked.add_offsets(offset);
                    nacked.add_delays_ms(request.has_delay_ms() ? request.delay_ms()
                                                                : BackOffMillis(lease.attempt));
                  }));
  for (auto& [id, record] : nacks) {
    record.mutable_nacked()->set_subscription(Raw(id));
    context.Write(record);
    changed.push_back(id);
  }
  return kAccepted;
}

Refusal Extend(Context& context, const v1::ExtendRequest& request, Call& call,
               std::vector<SubscriptionId>& changed) {
  ESCROW_RETURN_IF_REFUSED(ValidateDuration("the lease", request.lease_ms(), limits::kLease));
  return VisitLeases(context, request.receipts(), *call.reply.mutable_extend(),
                     [&](Subscription& subscription, std::uint64_t offset, Lease lease) {
                       // A renewal that comes after its own nack must not undo it.
                       if (lease.held_ms == 0) return;
                       lease.until =
                           context.now.steady + Millis(LeaseOrDefault(request.lease_ms()));
                       context.state.subscriptions.SetLease(subscription, offset, lease);
                       changed.push_back(subscription.id);
                     });
}

}  // namespace escrow::core
