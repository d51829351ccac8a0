#include "escrow/inbox.h"

#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/sql/inbox_table.h"
#include "sdk-common/src/sql/key_table.h"
#include "sdk-common/src/sql/sql_transaction.h"

namespace escrow {
namespace {

using sdk::KeyTable;

// Two names and an identity then fit the table's 400 bytes, and the spaces between them are clear.
bool FitsKey(const std::string& text) {
  constexpr std::size_t kMaxBytes = 132;
  return !text.empty() && text.size() <= kMaxBytes && text.front() > KeyTable::kNotePrefix &&
         std::ranges::all_of(text, absl::ascii_isgraph);
}

// Databases keep these, so the digest of given fields must never change.
std::string DigestOf(const std::vector<absl::string_view>& fields) {
  std::string framed;
  for (const absl::string_view field : fields) absl::StrAppend(&framed, field.size(), ":", field);
  const XXH128_hash_t hash = XXH3_128bits(framed.data(), framed.size());
  return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

std::string IdentityOf(const StoredMessage& message) {
  if (const std::optional<Event>& event = message.event) {
    if (event->fingerprint == 0) return "event:" + DigestOf({event->source, event->id});
    return "event:" + DigestOf({event->source, event->id, absl::StrCat(event->fingerprint)});
  }
  if (!message.origin || message.origin->message_id.empty()) return message.id();
  // A client's retry keeps this id, and may be a new message to the broker. But clients make it
  // from their MAC address, process id and clock, which containers share, so the content must match
  // too.
  std::vector<absl::string_view> fields = {message.origin->message_id, message.tag, message.body};
  fields.insert(fields.end(), message.keys.begin(), message.keys.end());
  return "origin:" + DigestOf(fields);
}

sdk::InboxTable TableOf(const InboxOptions& options) {
  return {KeyTable(options.table, options.check_durability), options.horizon};
}

// The inbox's part in a transaction, which may be tried several times.
class Admission {
 public:
  Admission(const InboxOptions& options, std::string key, const Delivery& delivery)
      : options_(options),
        table_(TableOf(options)),
        key_(std::move(key)),
        released_ms_(sdk::UnixMillis(delivery.released_at())) {}

  // Runs `work` unless the message is a repeat. A repeat commits too, since its ack must not
  // overtake the first COMMIT on the way to the disk.
  absl::Status Admit(Database& db, const Inbox::Work& work) {
    known_new_ = false;
    ESCROW_ASSIGN_OR_RETURN(const bool inserted, table_.keys().Insert(db, key_, released_ms_));
    repeated_ = !inserted;
    if (repeated_) return absl::OkStatus();
    ESCROW_ASSIGN_OR_RETURN(const bool doubtful, table_.MayHaveBeenPruned(db, key_, released_ms_));
    known_new_ = !doubtful;
    if (known_new_ || options_.if_pruned == IfPruned::kRun) return work();
    repeated_ = options_.if_pruned == IfPruned::kSkip;
    if (repeated_) return absl::OkStatus();
    return sdk::Failure(ErrorKind::kTooLate,
                        "the message is older than keys that the inbox has pruned, so it may have "
                        "been handled; set `if_pruned` to run or to skip such messages");
  }

  absl::Status Verify(Database& db) const {
    return sdk::VerifyKey(db, table_.keys(), key_).status();
  }

  // After the last attempt. What fails here changes nothing about the outcome.
  Outcome Conclude(Database& db, Outcome outcome) const {
    if (outcome.committed() && repeated_) {
      return {.kind = Outcome::Kind::kCommitted, .repeated = true};
    }
    if (released_ms_ == 0) return outcome;
    if (outcome.committed() && options_.auto_prune) {
      table_.PruneInTurn(db, key_, released_ms_).IgnoreError();
    } else if (outcome.kind == Outcome::Kind::kNotDone && known_new_) {
      table_.NoteFailure(db, key_).IgnoreError();
    }
    return outcome;
  }

 private:
  const InboxOptions& options_;
  sdk::InboxTable table_;
  std::string key_;
  std::int64_t released_ms_;
  bool repeated_ = false;
  bool known_new_ = false;
};

}  // namespace

absl::Status Inbox::CreateTable(const DatabaseRef& db) const {
  ESCROW_RETURN_IF_ERROR(Validate());
  return TableOf(options_).keys().Create(*db);
}

Outcome Inbox::Run(const DatabaseRef& db, const Delivery& delivery, const Work& work,
                   const RunOptions& options) const {
  absl::StatusOr<std::string> key = KeyOf(delivery);
  if (!key.ok()) return sdk::NotDone(key.status());
  Admission admission(options_, *std::move(key), delivery);
  const auto handle = [&]() -> absl::Status {
    ESCROW_RETURN_IF_ERROR(admission.Admit(*db, work));
    return admission.Verify(*db);
  };
  return admission.Conclude(*db, sdk::Retrying(options, [&] {
    return sdk::TransactOnce(*db, options.isolation, handle);
  }));
}

Outcome Inbox::Run(Guard& guard, const DatabaseRef& db, const Delivery& delivery,
                   const Guard::Work& work, const RunOptions& options) const {
  absl::StatusOr<std::string> key = KeyOf(delivery);
  if (!key.ok()) return sdk::NotDone(key.status());
  Admission admission(options_, *std::move(key), delivery);
  // The guard verifies its own key, which stands or falls with ours.
  const auto handle = [&](Transaction& transaction) -> absl::Status {
    return admission.Admit(*db, [&] { return work(transaction); });
  };
  return admission.Conclude(*db, guard.Run(db, handle, options));
}

absl::StatusOr<std::uint64_t> Inbox::Prune(const DatabaseRef& db) const {
  ESCROW_RETURN_IF_ERROR(Validate());
  return TableOf(options_).Prune(*db, options_.group);
}

absl::Status Inbox::Validate() const {
  if (!FitsKey(options_.group)) {
    return sdk::Failure(ErrorKind::kInvalidArgument,
                        "the inbox's `group` must be the name of the consumer group");
  }
  ESCROW_RETURN_IF_ERROR(KeyTable::ValidateName(options_.table));
  return KeyTable::ValidateHorizon(options_.horizon);
}

absl::StatusOr<std::string> Inbox::KeyOf(const Delivery& delivery) const {
  ESCROW_RETURN_IF_ERROR(Validate());
  const std::string identity = IdentityOf(delivery.message());
  if (!FitsKey(delivery.topic()) || !FitsKey(identity)) {
    return sdk::Failure(ErrorKind::kInvalidArgument,
                        "the delivery lacks a topic or an id; pass one that the broker made");
  }
  return absl::StrCat(options_.group, " ", delivery.topic(), " ", identity);
}

}  // namespace escrow
