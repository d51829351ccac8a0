#include "broker/core/admin/transactions.h"

#include <algorithm>

#include "absl/container/btree_set.h"
#include "broker/core/access/footprint.h"
#include "broker/core/base/validation.h"
#include "broker/core/delivery/read.h"
#include "broker/core/delivery/release.h"

namespace escrow::core {
namespace {

template <typename Range, typename Projection>
void AddTopicsOnce(const Topics& topics, const Range& messages, Projection topic_of,
                   v1::TransactionInfo& info) {
  absl::btree_set<TopicId> seen;
  for (const auto& message : messages) {
    const TopicId topic{std::invoke(topic_of, message)};
    if (seen.insert(topic).second) info.add_topics(topics.NameOf(topic));
  }
  info.set_messages(static_cast<std::uint32_t>(messages.size()));
}

void NameBranch(const Branches& branches, TransactionId id, v1::TransactionInfo& info) {
  if (const records::Branch* branch = branches.Find(id)) info.set_branch(NameOf(branch->xid()));
}

void DescribeDecided(const State& state, TransactionId id, const records::Record& outcome,
                     v1::TransactionInfo& info) {
  const records::Op::Decided& decided = outcome.op().decided();
  info.set_id(id.ToString());
  info.set_state(IsCommit(outcome) ? v1::TRANSACTION_STATE_COMMITTED
                                   : v1::TRANSACTION_STATE_ROLLED_BACK);
  info.set_group(decided.group());
  NameBranch(state.branches, id, info);
  AddTopicsOnce(state.topics, MessagesOf(outcome), &records::Entry::topic, info);
  info.set_acks(static_cast<std::uint32_t>(CountAcks(decided.acks())));
  if (info.messages() + info.acks() > 0)
    info.set_prepared_at_ms(outcome.at_ms() - decided.pending_ms());
  info.set_checks(decided.checks());
  *info.mutable_decision() = DecisionOf(outcome);
}

std::uint32_t CountHeldBack(const Held& held, const Transaction& transaction) {
  std::size_t count = 0;
  absl::btree_set<std::pair<TopicId, OrderingKey>> lines;
  for (const Half& half : transaction.halves) {
    if (half.is_ordered() && lines.emplace(half.topic, half.key).second) {
      count += held.CountBehind(half, limits::kPageSize - count);
    }
  }
  return static_cast<std::uint32_t>(count);
}

void DescribeHeld(const State& state, const std::vector<HeldMessage>& messages,
                  v1::TransactionInfo& info) {
  for (const auto& [id, half, group] : messages) {
    v1::HeldMessage& held = *info.add_held();
    held.set_part(id.part);
    held.set_topic(state.topics.Get(half.topic).name);
    held.set_deliver_at_ms(half.deliver_at_ms);
    if (const auto first = state.held.FirstOfKey(half))
      held.set_behind(first->transaction.ToString());
  }
}

Refusal FindRetainedBodies(const State& state, History& history, const records::Record& outcome,
                           std::size_t first_part, std::vector<Extent>& bodies) {
  for (std::size_t i = 0; i < bodies.size(); ++i) {
    if (bodies[i].position >= state.floor) continue;
    // Retention has written it forward, or taken it.
    const records::Entry& entry = MessagesOf(outcome)[static_cast<int>(first_part + i)];
    const Topic* topic = state.topics.Find(entry.held() ? kHalfTopic : TopicId{entry.topic()});
    if (topic == nullptr || !TakesEffect(entry, IsCommit(outcome)) || entry.duplicate()) {
      bodies.resize(i);
      break;
    }
    const auto moved = history.ReadTopic(*topic, entry.offset(), entry.offset() + 1, 1);
    if (!moved.ok()) return RefuseUnreadable(moved.status());
    moved->empty() ? bodies.resize(i) : void(bodies[i] = moved->front().item);
  }
  return kAccepted;
}

v1::TransactionEvent FirstEvent(const v1::TransactionInfo& info, bool plain_send) {
  v1::TransactionEvent event;
  event.set_transaction_id(info.id());
  event.set_kind(plain_send ? v1::TransactionEvent::COMMITTED : v1::TransactionEvent::PREPARED);
  event.set_at_ms(info.prepared_at_ms());
  event.set_by(info.id().substr(0, info.id().find('-')));
  if (plain_send) {
    event.set_decider(info.decision().decider());
    event.set_detail(info.decision().reason());
  }
  return event;
}

bool Matches(const Transaction& transaction, const v1::ListTransactionsRequest& filter,
             const Topic* topic, Moment now) {
  const auto age = static_cast<std::uint64_t>(
      std::max<std::int64_t>(now.wall_ms - transaction.prepared_at_ms, 0));
  return (filter.state() == v1::TRANSACTION_STATE_UNSPECIFIED ||
          transaction.parked == (filter.state() == v1::TRANSACTION_STATE_PARKED)) &&
         (filter.group().empty() || filter.group() == transaction.group->name) &&
         age >= filter.older_than_ms() &&
         (topic == nullptr || std::ranges::count(transaction.halves, topic->id, &Half::topic) > 0);
}

// Agrees with what access/conceal.h leaves of a list.
bool MayMonitor(const Rights& rights, const Topics& topics, const Transaction& transaction) {
  if (rights.CoverEverything(v1::Grant::MONITOR)) return true;
  v1::TransactionInfo info;
  AddTopicsOnce(topics, transaction.halves, &Half::topic, info);
  return Footprint{transaction.group->name, {info.topics().begin(), info.topics().end()}}
      .IsCoveredBy(rights, v1::Grant::MONITOR);
}

Refusal ValidateFilter(const v1::ListTransactionsRequest& filter) {
  if (filter.state() != v1::TRANSACTION_STATE_UNSPECIFIED &&
      filter.state() != v1::TRANSACTION_STATE_PENDING &&
      filter.state() != v1::TRANSACTION_STATE_PARKED) {
    return Refuse(
        v1::Error::INVALID_ARGUMENT,
        "only pending and parked transactions are listed; look a decided one up by its id");
  }
  if (!filter.topic().empty()) ESCROW_RETURN_IF_REFUSED(ValidateTopicName(filter.topic()));
  if (!filter.group().empty())
    ESCROW_RETURN_IF_REFUSED(ValidateName("producer group", filter.group()));
  return kAccepted;
}

}  // namespace

Refusal TransactionViews::DescribeTransaction(TransactionId id, v1::TransactionInfo& info) {
  info.set_id(id.ToString());
  if (const Transaction* transaction = state_.transactions.Find(id)) {
    DescribeUndecided(*transaction, info);
    return kAccepted;
  }
  const auto outcome = history_.FindOutcome(id);
  if (!outcome.ok()) return RefuseUnreadable(outcome.status());
  if (*outcome) DescribeDecided(state_, id, **outcome, info);
  return kAccepted;
}

Refusal TransactionViews::ListTransactions(const v1::ListTransactionsRequest& request, Call& call) {
  int page_size = 0;
  ESCROW_RETURN_IF_REFUSED(ParsePageSize(request.page_size(), page_size));
  ESCROW_RETURN_IF_REFUSED(ValidateFilter(request));
  std::uint64_t serial = 0;
  ESCROW_RETURN_IF_REFUSED(ParsePageToken(request.page_token(), serial));
  const Transactions::BySerial& all = state_.transactions.by_serial();
  v1::ListTransactionsResponse& response = *call.reply.mutable_list_transactions();
  response.set_undecided(all.size());
  response.set_listed_at_ms(now_.wall_ms);
  const Topic* topic = state_.topics.Find(request.topic());
  if (!request.topic().empty() && topic == nullptr) return kAccepted;

  std::size_t examined = 0;
  std::size_t bytes = 0;
  for (auto next = all.lower_bound(serial); next != all.end(); ++next) {
    if (response.transactions_size() == page_size || examined >= limits::kExaminedPerPage ||
        bytes >= limits::kShownBytes) {
      response.set_next_page_token(absl::StrCat(next->first));
      break;
    }
    examined += std::max<std::size_t>(next->second->halves.size(), 1);
    const Transaction& transaction = *next->second;
    if (!Matches(transaction, request, topic, now_) ||
        (request.wait_reason() != v1::WAIT_REASON_UNSPECIFIED &&
         request.wait_reason() != wait_reasons_.ReasonOf(transaction))) {
      continue;
    }
    if (!request.count_only()) {
      v1::TransactionInfo& info = *response.add_transactions();
      DescribeUndecided(transaction, info);
      bytes += info.ByteSizeLong();
    } else if (MayMonitor(Rights(call.caller.principal), state_.topics, transaction)) {
      response.set_matches(response.matches() + 1);
    }
  }
  return kAccepted;
}

Refusal TransactionViews::GetTransaction(const v1::GetTransactionRequest& request, Call& call) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseIdForOperator(request.id().substr(0, request.id().find('.')), id));
  ESCROW_RETURN_IF_REFUSED(sessions_.CheckNotCongested(call.session));
  v1::GetTransactionResponse& response = *call.reply.mutable_get_transaction();
  response.set_first_part(request.first_part());
  v1::TransactionInfo& info = *response.mutable_transaction();
  auto ops = history_.FindOps(id, limits::kHistoryEvents);
  if (!ops.ok()) return RefuseUnreadable(ops.status());

  bool plain_send = false;
  if (const Transaction* transaction = state_.transactions.Find(id)) {
    DescribeUndecided(*transaction, info);
    info.set_holds_back(CountHeldBack(state_.held, *transaction));
    call.to_load = ShownBodies(transaction->halves, &Half::body, request.first_part());
  } else {
    const auto outcome = history_.FindOutcome(id);
    if (!outcome.ok()) return RefuseUnreadable(outcome.status());
    const std::vector<HeldMessage> held = state_.held.FindFrom({id}, limits::kPageSize);
    DescribeHeld(state_, held, info);
    if (!*outcome) {
      if (held.empty()) return RefuseUnknownTransaction(id);
      // A long delay outlasts the record of the commit.
      info.set_id(id.ToString());
      info.set_state(held.front().half.on_rollback ? v1::TRANSACTION_STATE_ROLLED_BACK
                                                   : v1::TRANSACTION_STATE_COMMITTED);
      AddTopicsOnce(state_.topics, held, [](const HeldMessage& m) { return m.half.topic; }, info);
      call.to_load =
          ShownBodies(held, [](const HeldMessage& m) { return m.half.body; }, request.first_part());
      return kAccepted;
    }
    DescribeDecided(state_, id, **outcome, info);
    AddPlacements(state_.topics, **outcome, *info.mutable_placements());
    call.to_load = ShownBodies(MessagesOf(**outcome), BodyOf, request.first_part());
    ESCROW_RETURN_IF_REFUSED(
        FindRetainedBodies(state_, history_, **outcome, request.first_part(), call.to_load));
    plain_send = (*outcome)->has_sent();
    if (!plain_send) ops->push_back(**outcome);
  }
  if (info.prepared_at_ms() != 0) *response.add_history() = FirstEvent(info, plain_send);
  std::ranges::sort(*ops, {}, [](const records::Record& op) { return op.op().offset(); });
  for (const records::Record& op : *ops) *response.add_history() = EventOf(op);
  return kAccepted;
}

void TransactionViews::DescribeUndecided(const Transaction& transaction,
                                         v1::TransactionInfo& info) {
  info.set_id(transaction.id.ToString());
  info.set_state(transaction.parked ? v1::TRANSACTION_STATE_PARKED : v1::TRANSACTION_STATE_PENDING);
  info.set_group(transaction.group->name);
  NameBranch(state_.branches, transaction.id, info);
  AddTopicsOnce(state_.topics, transaction.halves, &Half::topic, info);
  info.set_prepared_at_ms(transaction.prepared_at_ms);
  info.set_checks(transaction.checks);

  info.set_wait_reason(wait_reasons_.ReasonOf(transaction));
  info.set_why(wait_reasons_.Explain(transaction));
  info.set_checks_paused(!transaction.open && wait_reasons_.IsPaused(transaction));
  if (transaction.acks) info.set_acks(static_cast<std::uint32_t>(transaction.acks->count));
  const Deadline due = timers_.transactions.Of(transaction).due;
  if (!transaction.open && !transaction.parked && !info.checks_paused() && due != kNever &&
      (!transaction.rollback || checkers_.HasAnyToAsk(transaction))) {
    info.set_next_check_at_ms(now_.wall_ms + now_.MillisUntil(due));
  }
}

}  // namespace escrow::core
