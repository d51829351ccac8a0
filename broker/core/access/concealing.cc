#include "broker/core/access/concealing.h"

#include <algorithm>

#include "broker/core/access/footprint.h"

namespace escrow::core {
namespace {

void KeepRows(auto& rows, auto is_visible) {
  rows.erase(std::remove_if(rows.begin(), rows.end(), std::not_fn(is_visible)), rows.end());
}

bool MaySee(const Rights& rights, Right right, const v1::TransactionInfo& info) {
  // Retention has taken all that tells whose it was.
  if (info.group().empty() && info.topics().empty()) return rights.CoverEverything(right);
  return Footprint{info.group(), {info.topics().begin(), info.topics().end()}}.IsCoveredBy(rights,
                                                                                           right);
}

void ConcealNames(v1::GetStatusResponse& status) {
  if (!status.storage().held_by().empty()) status.mutable_storage()->set_held_by("a group");
  if (status.refusal().code() == v1::Error::STORAGE_FULL) {
    status.mutable_refusal()->set_message("the broker's storage is full");
  }
}

}  // namespace

void Conceal(const State& state, const Principal& principal, v1::Reply& reply) {
  if (principal == nullptr) return;
  const Rights rights(principal);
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
                      [&](const auto& info) { return MaySee(rights, v1::Grant::INSPECT, info); });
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
      if (!rights.CoverEverything(kMonitor)) ConcealNames(*reply.mutable_get_status());
      return;
    default:
      return;
  }
}

}  // namespace escrow::core
