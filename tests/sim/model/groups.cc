#include "tests/sim/model/groups.h"

#include <algorithm>

namespace escrow::sim {

void Groups::OnAck(const v1::AckRequest& request) {
  for (const std::string& text : request.receipts()) {
    const Receipt& receipt = receipts_.at(text);
    Delivered& delivered = *receipt.delivered;
    delivered.acked_attempt = std::max(delivered.acked_attempt, receipt.attempt);
    receipt.reader->finished.insert(delivered.part);
  }
}

void Groups::OnStaged(const v1::StageRequest& request, const Work& work) {
  for (const std::string& text : request.receipts()) {
    const Receipt& receipt = receipts_.at(text);
    receipt.delivered->holders.emplace_back(&work, receipt.attempt);
  }
}

bool Groups::Delivered::MayBeAckedInTransaction() const {
  return std::ranges::any_of(holders, [](const auto& holder) {
    return holder.first->commit_asked != kNotYet && holder.first->outcome != v1::OUTCOME_ROLLBACK;
  });
}

bool Groups::Delivered::MayAwaitACheck() const {
  return std::ranges::any_of(holders, [](const auto& holder) {
    return holder.first->prepare_asked != kNotYet && holder.first->decided == kNotYet;
  });
}

void Groups::RequireStagedAcksFinal() {
  for (const auto& [key, reader] : readers_) {
    for (const auto& [offset, delivered] : reader.by_offset) {
      int commits = 0;
      for (const auto& [work, attempt] : delivered.holders) {
        if (work->outcome != v1::OUTCOME_COMMIT) continue;
        world_.Count("committed ack");
        world_.Require(++commits == 1, "promise 4: ", work->name,
                       " consumed a message a second time");
        world_.Require(
            ledger_.releases().MayHaveBeenRedriven() || attempt == *delivered.attempts.rbegin(),
            "promises 4 and 7: a message came again after ", work->name, " acknowledged it");
      }
    }
  }
}

void Groups::OnConfigure(const v1::ConfigureGroupRequest& request) {
  if (request.settings().let_expire()) lenient_.insert(request.group());
}

void Groups::OnPulled(const v1::PullRequest& request, const v1::PullResponse& response,
                      Stamp asked) {
  Reader& reader = readers_[{request.group(), request.topic()}];
  reader.subscribed = std::min(reader.subscribed, now_);
  reader.tag = request.filter().tags();
  const bool buries = world_.scenario.buries && request.group() == kConsumerGroups.front();
  world_.Require(response.damaged().empty(), "promise 6: a pull found a message damaged");
  for (const v1::Delivery& delivery : response.deliveries()) {
    const Work& work = ledger_.OnVisible(request.topic(), delivery);
    Delivered& delivered = reader.by_offset[delivery.offset()];
    delivered.part = {work.name, delivery.stored().part()};
    delivered.ordering_key = delivery.stored().message().ordering_key();
    receipts_[delivery.receipt()] = {&reader, &delivered, delivery.attempt()};
    world_.Count(delivery.attempt() == 1 ? "delivery" : "redelivery");
    if (!reader.tag.empty()) world_.Count("filtered delivery");
    world_.Require(reader.tag.empty() || delivery.stored().message().tag() == reader.tag, work.name,
                   " passed a filter that it does not match");
    if (!buries && !lenient_.contains(request.group())) RequireOneAtATime(reader, delivery);
    // A redrive brings a message back with its attempts anew, even if a late ack has named it.
    if (buries && ledger_.releases().MayHaveBeenRedriven()) continue;
    world_.Require(delivered.attempts.insert(delivery.attempt()).second,
                   "promise 1: ", request.group(), " got attempt ", delivery.attempt(), " of ",
                   work.name, " twice");
    // An ack of a message that has expired or is a dead letter is confirmed whatever its attempt.
    const bool predates_ack =
        delivered.acked > asked && (buries || lenient_.contains(request.group()) ||
                                    delivery.attempt() <= delivered.acked_attempt);
    world_.Require(delivered.acked == kNotYet || predates_ack, "promise 7: ", work.name,
                   " returned to ", request.group(), " after its ack");
  }
}

void Groups::RequireOneAtATime(const Reader& reader, const v1::Delivery& delivery) {
  const std::string& key = delivery.stored().message().ordering_key();
  if (key.empty()) return;
  const Delivered& own = reader.by_offset.at(delivery.offset());
  for (const auto& [offset, other] : reader.by_offset) {
    if (other.ordering_key != key || offset == delivery.offset()) continue;
    world_.Count("ordered delivery");
    const Delivered& earlier = offset < delivery.offset() ? other : own;
    world_.Require(reader.finished.contains(earlier.part) || earlier.MayBeAckedInTransaction(),
                   "a message went out before the ack of ", earlier.part.first,
                   ", which has its ordering key");
  }
}

void Groups::OnAcked(const v1::AckRequest& request, const v1::ReceiptsResponse& response) {
  std::set<int> refused;
  for (const v1::ReceiptsResponse::Refusal& refusal : response.refusals()) {
    world_.Count("ack of a lost lease");
    world_.Require(refusal.error().code() == v1::Error::LEASE_LOST,
                   "promise 8: an ack was refused: ", refusal.error().message());
    refused.insert(static_cast<int>(refusal.index()));
  }
  for (int i = 0; i < request.receipts_size(); ++i) {
    Stamp& acked = receipts_.at(request.receipts(i)).delivered->acked;
    if (!refused.contains(i)) acked = std::min(acked, now_);
  }
}

void Groups::OnListed(const v1::ListGroupsResponse& response) {
  for (const v1::GroupInfo& info : response.groups()) {
    if (info.expired() == 0) continue;
    world_.Count("group with expired messages");
    world_.Require(lenient_.contains(info.group()), "promise 6: messages of ", info.group(),
                   " have expired");
  }
}

// A prepared transaction keeps the messages that it would acknowledge, and so their ordering keys
// and their share of the limit on unacknowledged messages.
void Groups::ExcuseWhatAwaitsChecks(const Reader& reader, std::set<Part>& owed) const {
  const bool may_be_full = world_.scenario.broker.core.max_unacked_per_subscription < owed.size();
  for (const auto& [offset, held] : reader.by_offset) {
    if (!held.MayAwaitACheck()) continue;
    if (may_be_full) return owed.clear();
    owed.erase(held.part);
    if (held.ordering_key.empty()) continue;
    for (const auto& [other_offset, other] : reader.by_offset) {
      if (other.ordering_key == held.ordering_key) owed.erase(other.part);
    }
  }
}

std::vector<Groups::Part> Groups::Unfinished(const std::string& topic, const Reader& reader,
                                             Debts debts) const {
  std::set<Part> owed;
  for (const auto& [offset, delivered] : reader.by_offset) owed.insert(delivered.part);
  for (const auto& [name, work] : ledger_.works()) {
    const bool committed = work.outcome == v1::OUTCOME_COMMIT;
    const bool rolled_back = work.outcome == v1::OUTCOME_ROLLBACK && work.was_pending;
    if (!(committed || rolled_back) ||
        (committed ? work.commit_asked : work.first_executed) < reader.subscribed)
      continue;
    for (std::uint32_t part = 0; part < work.messages.size(); ++part) {
      const v1::Message& message = work.messages[part];
      const bool can_wait = message.deliver_at_ms() > 0 || !message.ordering_key().empty();
      if (message.topic() == topic && message.on_rollback() == rolled_back &&
          (reader.tag.empty() || message.tag() == reader.tag) &&
          (debts == Debts::kAll || !can_wait) && !ledger_.releases().MayBeDropped({&work, part})) {
        owed.emplace(name, part);
      }
    }
  }
  for (const auto& [offset, delivered] : reader.by_offset) {
    if (delivered.MayBeAckedInTransaction()) owed.erase(delivered.part);
  }
  if (debts != Debts::kAll) ExcuseWhatAwaitsChecks(reader, owed);
  std::vector<Part> unfinished;
  std::ranges::set_difference(owed, reader.finished, std::back_inserter(unfinished));
  return unfinished;
}

std::string Groups::FindDebt(Debts debts) const {
  for (const auto& [key, reader] : readers_) {
    const auto& [group, topic] = key;
    if (lenient_.contains(group)) continue;
    for (const auto& [name, part] : Unfinished(topic, reader, debts)) {
      return absl::StrCat("part ", part, " of ", name, " is owed to ", group, " on ", topic);
    }
  }
  return "";
}

void Groups::RequireLossesCounted(const v1::ListGroupsResponse& response) {
  for (const v1::GroupInfo& info : response.groups()) {
    const auto missed =
        Unfinished(info.topic(), readers_[{info.group(), info.topic()}], Debts::kAll);
    world_.Require(missed.size() <= info.expired(), "promises 4 and 6: ", info.group(), " missed ",
                   missed.size(), " messages of ", info.topic(), ", and ", info.expired(),
                   " are counted as expired");
  }
}

}  // namespace escrow::sim
