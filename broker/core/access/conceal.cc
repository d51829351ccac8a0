#include "broker/core/access/conceal.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "broker/core/access/footprint.h"

namespace escrow::core {
namespace {

void KeepRows(auto& rows, auto is_visible) {
  rows.erase(std::remove_if(rows.begin(), rows.end(), std::not_fn(is_visible)), rows.end());
}

bool MaySee(const Rights& rights, Right right, const v1::TransactionInfo& info) {
  return Footprint{info.group(), {info.topics().begin(), info.topics().end()}}.IsCoveredBy(rights,
                                                                                           right);
}

// For what may be a plain send, whose description names no group.
bool MaySee(const State& state, History& history, const Rights& rights, Right right,
            const std::string& text) {
  if (rights.CoverEverything(right)) return true;
  const std::optional<TransactionId> id = TransactionId::Parse(text);
  Footprint footprint;
  return id && !FindFootprint(state, history, *id, footprint) &&
         footprint.IsCoveredBy(rights, right);
}

// Services on one topic share its ordering keys, so a message can wait behind anybody's.
void ConcealBlockers(const State& state, History& history, const Rights& rights,
                     v1::TransactionInfo& info) {
  absl::flat_hash_map<std::string, bool> is_visible;
  for (v1::HeldMessage& held : *info.mutable_held()) {
    const auto [blocker, is_new] = is_visible.try_emplace(held.behind());
    if (is_new) blocker->second = MaySee(state, history, rights, v1::Grant::MONITOR, held.behind());
    if (!blocker->second) held.clear_behind();
  }
}

// The refusal names the group that holds the space.
void ConcealHolder(const Rights& rights, v1::Error& refusal) {
  if (refusal.code() != v1::Error::STORAGE_FULL || rights.CoverEverything(v1::Grant::MONITOR))
    return;
  refusal.set_message(
      "the broker's storage is full; `escrowctl status` tells a key that may monitor everything "
      "what holds the space");
}

}  // namespace

void ConcealHolder(const Rights& rights, v1::GetStatusResponse& status) {
  if (status.has_refusal()) ConcealHolder(rights, *status.mutable_refusal());
  if (!status.storage().held_by().empty() && !rights.CoverEverything(v1::Grant::MONITOR)) {
    status.mutable_storage()->set_held_by("a group");
  }
}

void Conceal(const State& state, History& history, const Principal& principal, v1::Reply& reply,
             Refusal& refusal) {
  if (principal == nullptr) return;
  const Rights rights(principal);
  if (refusal) return ConcealHolder(rights, *refusal);
  constexpr Right kMonitor = v1::Grant::MONITOR;
  switch (reply.response_case()) {
    case v1::Reply::kXa:
      return KeepRows(*reply.mutable_xa()->mutable_xids(), [&](const v1::Xid& xid) {
        return rights.Owns(state.branches.Find(NameOf(xid))->group());
      });
    case v1::Reply::kListTransactions:
      return KeepRows(*reply.mutable_list_transactions()->mutable_transactions(),
                      [&](const auto& info) { return MaySee(rights, kMonitor, info); });
    case v1::Reply::kFindTransactions:
      return KeepRows(*reply.mutable_find_transactions()->mutable_transactions(),
                      [&](const auto& info) {
                        return MaySee(state, history, rights, v1::Grant::INSPECT, info.id());
                      });
    case v1::Reply::kGetTransaction:
      return ConcealBlockers(state, history, rights,
                             *reply.mutable_get_transaction()->mutable_transaction());
    case v1::Reply::kListConflicts:
      return KeepRows(*reply.mutable_list_conflicts()->mutable_conflicts(),
                      [&](const auto& row) { return MaySee(rights, kMonitor, row.transaction()); });
    case v1::Reply::kCountTransactions:
      return KeepRows(*reply.mutable_count_transactions()->mutable_counts(),
                      [&](const auto& row) { return rights.Cover(kMonitor, "", row.group()); });
    case v1::Reply::kGetTopic:
      return KeepRows(*reply.mutable_get_topic()->mutable_groups(), [&](const auto& row) {
        return rights.Cover(kMonitor, row.topic(), row.group());
      });
    case v1::Reply::kGetStatus:
      reply.mutable_get_status()->set_partial_view(!rights.CoverEverything(kMonitor));
      reply.mutable_get_status()->set_partial_search(!rights.CoverEverything(v1::Grant::INSPECT));
      return ConcealHolder(rights, *reply.mutable_get_status());
    default:
      return;
  }
}

}  // namespace escrow::core
