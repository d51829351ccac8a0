#include "escrow/inbox.h"

#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "sdk-common/src/failure.h"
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
  if (message.event) return "event:" + DigestOf({message.event->source, message.event->id});
  if (!message.origin || message.origin->message_id.empty()) return message.id();
  // A client's retry keeps this id, and may be a new message to the broker. But clients make it
  // from their MAC address, process id and clock, which containers share, so the content must match
  // too.
  std::vector<absl::string_view> fields = {message.origin->message_id, message.tag, message.body};
  fields.insert(fields.end(), message.keys.begin(), message.keys.end());
  return "origin:" + DigestOf(fields);
}

// The inbox's part in a transaction, which may be tried several times.
class Admission {
 public:
  Admission(const std::string& table, std::string key) : table_(table), key_(std::move(key)) {}

  // Fails for a repeat, so that the transaction is rolled back.
  absl::Status Enter(Database& db) {
    ESCROW_ASSIGN_OR_RETURN(const bool inserted, table_.Insert(db, key_));
    repeated_ = !inserted;
    return inserted ? absl::OkStatus() : absl::AlreadyExistsError("the message is a repeat");
  }

  absl::Status Verify(Database& db) const { return sdk::VerifyKey(db, table_, key_).status(); }

  Outcome Conclude(Outcome outcome) const {
    if (!repeated_) return outcome;
    return {.kind = Outcome::Kind::kCommitted, .repeated = true};
  }

 private:
  KeyTable table_;
  std::string key_;
  bool repeated_ = false;
};

}  // namespace

absl::Status Inbox::CreateTable(const DatabaseRef& db) const {
  ESCROW_RETURN_IF_ERROR(Validate());
  return KeyTable(options_.table).Create(*db);
}

Outcome Inbox::Run(const DatabaseRef& db, const Delivery& delivery, const Work& work,
                   const RunOptions& options) const {
  absl::StatusOr<std::string> key = KeyOf(delivery);
  if (!key.ok()) return sdk::NotDone(key.status());
  Admission admission(options_.table, *std::move(key));
  const auto handle = [&]() -> absl::Status {
    ESCROW_RETURN_IF_ERROR(admission.Enter(*db));
    ESCROW_RETURN_IF_ERROR(work());
    return admission.Verify(*db);
  };
  return admission.Conclude(
      sdk::Retrying(options, [&] { return sdk::TransactOnce(*db, options.isolation, handle); }));
}

Outcome Inbox::Run(Guard& guard, const DatabaseRef& db, const Delivery& delivery,
                   const Guard::Work& work, const RunOptions& options) const {
  absl::StatusOr<std::string> key = KeyOf(delivery);
  if (!key.ok()) return sdk::NotDone(key.status());
  Admission admission(options_.table, *std::move(key));
  // The guard verifies its own key, which stands or falls with ours.
  const auto handle = [&](Transaction& transaction) -> absl::Status {
    ESCROW_RETURN_IF_ERROR(admission.Enter(*db));
    return work(transaction);
  };
  return admission.Conclude(guard.Run(db, handle, options));
}

absl::StatusOr<std::uint64_t> Inbox::Prune(const DatabaseRef& db) const {
  ESCROW_RETURN_IF_ERROR(Validate());
  const std::string prefix = options_.group + " ";
  const auto ours = [&](KeyTable::Keys keys) {
    std::erase_if(keys, [&](const std::string& key) { return !key.starts_with(prefix); });
    return keys;
  };
  const auto cutoff = std::chrono::system_clock::now() - options_.horizon;
  return KeyTable(options_.table).Prune(*db, sdk::UnixMillis(cutoff), ours);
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
