// Between log records and the types of the core and the API.
#pragma once

#include "absl/strings/string_view.h"
#include "broker/core/base/ids.h"
#include "common/extent.h"
#include "escrow/v1/admin.pb.h"
#include "escrow/v1/records.pb.h"

namespace escrow::core {

namespace records = v1::records;

using Entries = google::protobuf::RepeatedPtrField<records::Entry>;

inline TransactionId IdOf(const records::Id& id) {
  return {ProducerId{id.producer()}, id.sequence()};
}

inline void SetId(records::Id& out, TransactionId id) {
  out.set_producer(Raw(id.producer));
  out.set_sequence(id.sequence);
}

inline MessageId IdOf(const records::MessageId& id) { return {IdOf(id.transaction()), id.part()}; }

inline void SetId(records::MessageId& out, MessageId id) {
  SetId(*out.mutable_transaction(), id.transaction);
  out.set_part(id.part);
}

// Empty for what stands in for a lost message.
inline std::optional<MessageId> IdOf(const v1::StoredMessage& stored) {
  const std::optional<TransactionId> id = TransactionId::Parse(stored.transaction_id());
  return id ? std::optional(MessageId{*id, stored.part()}) : std::nullopt;
}

// Of a filter in its standard spelling.
inline std::uint64_t HashFilter(const v1::Filter& filter) {
  return Raw(HashOrderingKey(filter.SerializeAsString()));
}

// Runs are pairs of first offset and count.
using OffsetRuns = google::protobuf::RepeatedField<std::uint64_t>;
inline void AddToRuns(OffsetRuns& runs, std::uint64_t offset) {
  const int size = runs.size();
  if (size > 0 && runs.Get(size - 2) + runs.Get(size - 1) == offset) {
    runs.Set(size - 1, runs.Get(size - 1) + 1);
  } else {
    runs.Add(offset);
    runs.Add(1);
  }
}

inline Extent BodyOf(const records::Entry& entry) {
  return {LogPosition{entry.position()}, entry.size()};
}

inline EventIdentity IdentityOf(const records::Entry& entry) {
  return {entry.identity_high(), entry.identity_low()};
}

// For an entry that its outcome releases, now or later.
inline bool HasOffset(const records::Entry& entry) { return !entry.held() && !entry.duplicate(); }

inline void SetEntry(records::Entry& out, TopicId topic, std::uint64_t offset, Extent body) {
  out.set_topic(Raw(topic));
  out.set_offset(offset);
  out.set_position(ToInteger(body.position));
  out.set_size(body.size);
}

// False unless `content` is a record that this release can apply. `kUnknownRecord` then says why.
bool ParseKnownRecord(absl::string_view content, records::Record& record);
inline constexpr const char* kUnknownRecord =
    "a record is of no kind that this release knows; did a newer one write it?";

// An *outcome* is the record that settled an id: a plain send, or an op that decided.
bool IsCommit(const records::Record& outcome);
const Entries& MessagesOf(const records::Record& outcome);
// Whether the message is one for this outcome, and not for the opposite.
inline bool TakesEffect(const records::Entry& entry, bool commit) {
  return entry.on_rollback() != commit;
}
std::size_t CountAcks(const google::protobuf::RepeatedPtrField<records::Acked>& acks);
v1::Decision DecisionOf(const records::Record& outcome);

// Whether a database and its messages may disagree. An operator who is refused reads the answer,
// and speaks for no database, so that attempt is only history.
inline bool IsConflict(const records::Op& op) {
  return op.has_conflict() && op.conflict().decider() != v1::DECIDER_OPERATOR;
}

// A record of the op topic, as operators see it.
v1::TransactionEvent EventOf(const records::Record& record);

}  // namespace escrow::core
