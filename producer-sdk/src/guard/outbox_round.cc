#include "producer-sdk/src/guard/outbox_round.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "common/request_limits.h"
#include "common/status_macros.h"
#include "sdk-common/src/failure.h"

namespace escrow::sdk {

absl::Status OutboxRound::Run(std::int64_t last_seq) {
  OutboxTable::Page page;
  while (page.last_seq < last_seq && !stop_.stop_requested()) {
    ESCROW_RETURN_IF_ERROR(table_.ReadCommitted([&](Database& db) -> absl::Status {
      ESCROW_ASSIGN_OR_RETURN(page,
                              table_.outbox().ReadPage(db, page.last_seq, last_seq, unread_keys_));
      return absl::OkStatus();
    }));
    ESCROW_RETURN_IF_ERROR(SendPage(page.transactions));
  }
  return absl::OkStatus();
}

absl::Status OutboxRound::SendPage(const std::vector<Waiting>& page) {
  Batch batch;
  std::uint64_t bytes = 0;
  for (const Waiting& transaction : page) {
    if (bytes + transaction.bytes > request_limits::kBytesPerRequest) {
      ESCROW_RETURN_IF_ERROR(SendBatch(std::exchange(batch, {})));
      bytes = 0;
    }
    if (PassOver(transaction)) continue;
    batch.push_back(&transaction);
    bytes += transaction.bytes;
  }
  return SendBatch(batch);
}

absl::Status OutboxRound::SendBatch(const Batch& batch) {
  if (batch.empty()) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(std::vector<Attempt> attempts, Prepare(batch));
  Batch taken;
  absl::Status trouble;
  for (auto& [transaction, reply] : attempts) {
    const absl::Status prepared = AwaitReply(reply, kNever, stop_)
                                      ? reply.get()
                                      : Failure(ErrorKind::kClosed, "the guard is closing");
    if (prepared.ok()) {
      taken.push_back(transaction);
    } else if (IsBrokerAway(prepared) || KindOf(prepared) == ErrorKind::kClosed) {
      trouble = prepared;
      break;
    } else {
      Block(*transaction);
      if (KindOf(prepared) != ErrorKind::kIncomplete) NoteRefusal(*transaction, prepared);
    }
  }
  ESCROW_RETURN_IF_ERROR(Commit(taken));
  return trouble;
}

absl::StatusOr<std::vector<OutboxRound::Attempt>> OutboxRound::Prepare(const Batch& batch) {
  OutboxTable::Ids ids;
  for (const Waiting* transaction : batch) ids.push_back(transaction->id);
  ESCROW_ASSIGN_OR_RETURN(const OutboxTable::Payloads payloads, table_.ReadFromOutbox(ids));

  std::vector<Attempt> attempts;
  absl::flat_hash_map<std::string, std::string> last_with_key;
  for (const Waiting* transaction : batch) {
    const auto found = payloads.find(transaction->id);
    // Another instance has sent it.
    if (found == payloads.end()) continue;
    v1::PrepareRequest request;
    std::set<std::string> follows;
    for (const std::string& key : transaction->order_keys) {
      follows.insert(std::exchange(last_with_key[key], transaction->id));
    }
    // The broker refuses those that follow it.
    if (const absl::Status decoded = OutboxTable::Decode(found->second, request); !decoded.ok()) {
      Block(*transaction);
      NoteRefusal(*transaction, decoded);
      continue;
    }
    request.set_id(transaction->id);
    request.set_group(transaction->group);
    request.set_guard(table_.database_id());
    request.mutable_from_outbox()->set_op_offset(op_offset_);
    for (const std::string& id : follows) {
      if (!id.empty() && id != transaction->id) request.mutable_from_outbox()->add_follows(id);
    }
    attempts.push_back(
        {transaction, producer_.PrepareGuarded(request, transaction->bytes,
                                               producer_.session().request_timeout())});
    // If the send buffer is full, each prepare waits for room.
    if (stop_.stop_requested()) break;
  }
  return attempts;
}

absl::Status OutboxRound::Commit(const Batch& taken) {
  if (taken.empty()) return absl::OkStatus();
  OutboxTable::Ids ids;
  std::uint64_t bytes = 0;
  for (const Waiting* transaction : taken) {
    ids.push_back(transaction->id);
    bytes += transaction->bytes;
  }
  ESCROW_ASSIGN_OR_RETURN(const std::uint64_t rows, table_.TakeOutOfOutbox(ids));
  outbox_.Subtract(rows, rows == 0 ? 0 : bytes);
  has_sent_ = true;
  // If one is lost, the check-back makes it good.
  for (const std::string& id : ids) producer_.DecideUnawaited(id, /*commit=*/true);
  return absl::OkStatus();
}

// A note that fails is written in the next round.
void OutboxRound::NoteRefusal(const Waiting& transaction, const absl::Status& refusal) {
  const bool is_rolled_back = KindOf(refusal) == ErrorKind::kConflict;
  const std::string text =
      absl::StrCat(is_rolled_back ? OutboxTable::kRolledBack : "", refusal.message());
  const auto note = [&](Database& db) {
    return table_.outbox().NoteRefusal(db, transaction.id, text);
  };
  if (text == transaction.refusal || !table_.Write(/*max_attempts=*/1, note).ok()) return;
  if (!transaction.refusal.empty() || std::exchange(has_warned_, true)) return;
  outbox_.Warn(absl::StrCat("transaction ", transaction.id, " stays in ", table_.outbox().name(),
                            ", and holds up its ordering keys: ", text));
}

bool OutboxRound::PassOver(const Waiting& transaction) {
  const auto is_blocked = [&](const std::string& key) { return blocked_keys_.contains(key); };
  if (transaction.group == producer_.group() &&
      !transaction.refusal.starts_with(OutboxTable::kRolledBack) &&
      std::ranges::none_of(transaction.order_keys, is_blocked)) {
    return false;
  }
  Block(transaction);
  return true;
}

void OutboxRound::Block(const Waiting& transaction) {
  constexpr std::size_t kMaxUnreadKeys = 100;
  for (const std::string& key : transaction.order_keys) {
    if (blocked_keys_.insert(key).second && unread_keys_.size() < kMaxUnreadKeys)
      unread_keys_.push_back(key);
  }
}

}  // namespace escrow::sdk
