#include "sdk-common/src/sql/inbox_table.h"

#include <algorithm>
#include <functional>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "sdk-common/src/sql/pruning.h"
#include "sdk-common/src/sql/sql_transaction.h"

namespace escrow::sdk {
namespace {

std::string GroupAndTopicOf(const std::string& key) { return key.substr(0, key.rfind(' ')); }

std::string PrunedNoteOf(const std::string& key) { return "#pruned " + GroupAndTopicOf(key); }

std::string FailedNoteOf(const std::string& key) { return "#failed " + key; }

OldKeys OldKeysUnder(const std::string& prefix, std::int64_t cutoff_ms) {
  return {.after = prefix + " ", .before = prefix + "!", .cutoff_ms = cutoff_ms};
}

// A TCC participant's keys have "#try", "#confirm" or "#cancel" for a topic. A try goes only with
// its ending: without the try a cancel would free nothing, and without the ending it would run
// twice.
bool IsTccKey(const std::string& key) { return absl::StrContains(key, " #"); }

bool IsTccTry(const std::string& key) { return absl::StrContains(key, " #try "); }

std::string PrunedTogetherWith(const std::string& key) {
  if (!IsTccKey(key)) return FailedNoteOf(key);
  return absl::StrCat(key.substr(0, key.find(' ')), " #try", key.substr(key.rfind(' ')));
}

}  // namespace

absl::StatusOr<bool> InboxTable::MayHaveBeenPruned(Database& db, const std::string& key,
                                                   std::int64_t released_ms) const {
  // A young message costs no statement. The day allows for instances with a shorter horizon.
  constexpr std::chrono::milliseconds kDay = std::chrono::days(1);
  const std::int64_t age_ms = UnixMillis(std::chrono::system_clock::now()) - released_ms;
  if (released_ms == 0 || age_ms < std::min(horizon_ms_ / 2, kDay.count())) return false;
  ESCROW_ASSIGN_OR_RETURN(const auto notes, keys_.Select(db, "id = ?", {PrunedNoteOf(key)}));
  if (notes.empty() || released_ms >= notes[0].at_ms) return false;
  // Unlike a SELECT, this cannot find a note that was pruned after the transaction's snapshot.
  ESCROW_ASSIGN_OR_RETURN(const std::uint64_t failures, keys_.Delete(db, {FailedNoteOf(key)}));
  return failures == 0;
}

absl::Status InboxTable::NoteFailure(Database& db, const std::string& key) const {
  const auto note = [&] { return keys_.Insert(db, FailedNoteOf(key)).status(); };
  return Transact(db, note, /*max_attempts=*/1);
}

absl::Status InboxTable::PruneInTurn(Database& db, const std::string& key,
                                     std::int64_t released_ms) const {
  // By a hash, not a count, so that short-lived inboxes and processes take their turns too.
  if (std::hash<std::string>()(key) % kKeysPerPruningStep != 0) return absl::OkStatus();
  // From the message in hand, so that a group that lags puts none of its backlog in doubt.
  const std::int64_t cutoff_ms =
      std::min(released_ms, UnixMillis(std::chrono::system_clock::now())) - horizon_ms_;
  KeyPage page;
  const auto read = [&]() -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(page,
                            ReadNextPage(db, keys_, OldKeysUnder(GroupAndTopicOf(key), cutoff_ms)));
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(Transact(db, read, /*max_attempts=*/1));
  return Forget(db, page.old, cutoff_ms, /*max_attempts=*/1).status();
}

absl::StatusOr<std::uint64_t> InboxTable::Prune(Database& db, const std::string& group) const {
  OldKeys rest = OldKeysUnder(group, UnixMillis(std::chrono::system_clock::now()) - horizon_ms_);
  std::uint64_t count = 0;
  while (!rest.after.empty()) {
    KeyPage page;
    ESCROW_RETURN_IF_ERROR(Transact(db, [&]() -> absl::Status {
      ESCROW_ASSIGN_OR_RETURN(page, ReadPage(db, keys_, rest));
      return absl::OkStatus();
    }));
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t deleted,
                            Forget(db, page.old, rest.cutoff_ms, RunOptions().max_attempts));
    count += deleted;
    rest.after = page.next;
  }
  return count;
}

absl::StatusOr<std::uint64_t> InboxTable::Forget(Database& db,
                                                 const std::vector<KeyTable::Row>& old,
                                                 std::int64_t cutoff_ms,
                                                 std::uint32_t max_attempts) const {
  KeyTable::Keys expired;
  std::map<std::string, std::int64_t> notes;
  for (const auto& [key, at_ms] : old) {
    if (!IsTccTry(key)) expired.push_back(key);
    if (IsTccKey(key)) continue;
    // The tenth allows for a consumer's clock that was behind the broker's.
    std::int64_t& noted_ms = notes[PrunedNoteOf(key)];
    noted_ms = std::max(noted_ms, at_ms + (horizon_ms_ / 10));
  }
  if (expired.empty()) return 0;

  // In a transaction of their own, so that a handler that misses a key has the note in its
  // snapshot.
  const auto raise = [&]() -> absl::Status {
    for (const auto& [note, at_ms] : notes) ESCROW_RETURN_IF_ERROR(RaiseNote(db, note, at_ms));
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(Transact(db, raise, max_attempts));

  KeyTable::Keys deleted;
  const auto remove = [&]() -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(deleted, DeleteOld(db, keys_, expired, cutoff_ms));
    std::ranges::transform(deleted, deleted.begin(), PrunedTogetherWith);
    return keys_.Delete(db, deleted).status();
  };
  ESCROW_RETURN_IF_ERROR(Transact(db, remove, max_attempts));
  return deleted.size();
}

absl::Status InboxTable::RaiseNote(Database& db, const std::string& note,
                                   std::int64_t at_ms) const {
  ESCROW_ASSIGN_OR_RETURN(const auto found, keys_.Select(db, "id = ?", {note}));
  if (!found.empty() && found[0].at_ms >= at_ms) return absl::OkStatus();
  bool is_ours = false;
  if (found.empty()) {
    ESCROW_ASSIGN_OR_RETURN(is_ours, keys_.Insert(db, note));
  } else {
    ESCROW_ASSIGN_OR_RETURN(const auto locked, keys_.TryLock(db, {note}));
    is_ours = !locked.empty() && locked[0].at_ms < at_ms;
  }
  if (!is_ours) return absl::AbortedError("another instance is pruning the same keys");
  return keys_.Execute(db, "UPDATE $0 SET at_ms = ? WHERE id = ?", {absl::StrCat(at_ms), note})
      .status();
}

}  // namespace escrow::sdk
