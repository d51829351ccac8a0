#include "broker/runtime/observe/counters.h"

#include <algorithm>

namespace escrow::runtime {
namespace {

void CountOp(const v1::records::Op& op, v1::Counters& counters) {
  if (op.has_checked()) counters.set_checks(counters.checks() + 1);
  if (op.has_unknown()) counters.set_unknowns(counters.unknowns() + 1);
  if (op.has_parked()) counters.set_parked(counters.parked() + 1);
  if (core::IsConflict(op)) counters.set_conflicts(counters.conflicts() + 1);
  if (!op.has_decided()) return;
  const v1::records::Op::Decided& decided = op.decided();
  v1::Counters::Decisions& own =
      *counters.mutable_decisions(decided.decider() - v1::DECIDER_PRODUCER);
  if (decided.outcome() != v1::OUTCOME_COMMIT) return own.set_rolled_back(own.rolled_back() + 1);
  own.set_committed(own.committed() + 1);
  counters.set_acked(counters.acked() + core::CountAcks(decided.acks()));
}

}  // namespace

v1::Counters StartCounting(std::int64_t now_ms) {
  v1::Counters counters;
  counters.set_since_at_ms(now_ms);
  for (int decider = v1::DECIDER_PRODUCER; decider <= v1::Decider_MAX; ++decider) {
    counters.add_decisions()->set_decider(static_cast<v1::Decider>(decider));
  }
  return counters;
}

void Count(const v1::records::Record& record, v1::Counters& counters) {
  using v1::records::Record;
  switch (record.kind_case()) {
    case Record::kSent:
      if (std::ranges::any_of(record.sent().released(), &v1::records::Entry::origin_topic)) {
        return counters.set_dead_lettered(counters.dead_lettered() + 1);
      }
      return counters.set_sent(counters.sent() + record.sent().released_size());
    case Record::kStaged:
      return counters.set_begun(counters.begun() + (record.staged().continues() ? 0 : 1));
    case Record::kOp:
      return CountOp(record.op(), counters);
    case Record::kDelivered:
      return counters.set_delivered(counters.delivered() + record.delivered().attempts_size() -
                                    std::ranges::count(record.delivered().attempts(), 0U));
    case Record::kAcked:
      return counters.set_acked(counters.acked() + record.acked().offsets_size());
    case Record::kExpired:
      return counters.set_ttl_expired(counters.ttl_expired() + record.expired().offsets_size());
    case Record::kQueuesChanged: {
      // Pulls by queue leave no record, so their messages count once they are committed.
      const auto seen = record.queues_changed().acked() - record.queues_changed().acked_unseen();
      counters.set_delivered(counters.delivered() + seen);
      return counters.set_acked(counters.acked() + seen);
    }
    case Record::kDeadLettered:
      return counters.set_dead_lettered(counters.dead_lettered() +
                                        record.dead_lettered().entries_size());
    default:
      return;
  }
}

}  // namespace escrow::runtime
