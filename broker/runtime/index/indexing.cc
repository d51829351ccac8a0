#include "broker/runtime/index/indexing.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "broker/core/base/placements.h"
#include "storage/coding.h"

namespace escrow::runtime {
namespace {

namespace records = v1::records;

storage::Slot SlotOf(const core::Placement& placement) {
  const records::Entry& entry = placement.entry;
  const std::uint64_t death_bytes = entry.has_death() ? entry.death().ByteSizeLong() : 0;
  return {entry.offset(),
          core::BodyOf(entry),
          placement.numbered_in,
          placement.numbered_at_ms,
          {entry.origin_topic() | (std::uint64_t{entry.queue()} << 32) | (death_bytes << 48),
           entry.origin_topic() != 0 ? entry.origin_offset() : entry.key(),
           static_cast<std::uint64_t>(entry.expires_at_ms())}};
}

void IndexIdentities(const core::Entries& entries, bool commit, Extent extent,
                     storage::Index& index) {
  for (const records::Entry& entry : entries) {
    const core::EventIdentity identity = core::IdentityOf(entry);
    if (core::TakesEffect(entry, commit) && identity.is_set() && !entry.duplicate()) {
      index.PutKey(IdentityRow(identity), extent);
    }
  }
}

void IndexOutcome(const records::Record& record, const records::Id& id, Extent extent,
                  storage::Index& index) {
  index.Put(SeriesOf(core::ProducerId{id.producer()}),
            {id.sequence(), extent, extent.position, record.at_ms()});
  IndexIdentities(core::MessagesOf(record), core::IsCommit(record), extent, index);
}

void IndexOp(const records::Record& record, Extent extent, storage::Index& index) {
  const records::Op& op = record.op();
  if (op.has_decided()) return IndexOutcome(record, op.id(), extent, index);
  if (core::IsConflict(op)) index.PutKey(ConflictRow(op.offset()), extent);
  if (op.has_dismissed()) index.PutKey(DismissalRow(core::IdOf(op.id())), extent);
  std::string key = OpRowPrefix(core::IdOf(op.id()));
  storage::AppendSortable(key, op.offset());
  index.PutKey(std::move(key), extent);
}

// Tells from the tags alone, since parsing would copy the body. In doubt, it may.
bool MayHaveKeys(absl::string_view stored_message) {
  using google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream input(
      reinterpret_cast<const std::uint8_t*>(stored_message.data()),
      static_cast<int>(stored_message.size()));
  std::uint32_t length = 0;
  if (WireFormatLite::GetTagFieldNumber(input.ReadTag()) !=
          v1::StoredMessage::kMessageFieldNumber ||
      !input.ReadVarint32(&length)) {
    return true;
  }
  input.PushLimit(static_cast<int>(length));
  while (const std::uint32_t tag = input.ReadTag()) {
    const int field = WireFormatLite::GetTagFieldNumber(tag);
    if (field == v1::Message::kKeysFieldNumber || field == v1::Message::kOriginFieldNumber ||
        !WireFormatLite::SkipField(&input, tag)) {
      return true;
    }
  }
  return false;
}

}  // namespace

const std::string& RetryKeyOf(const v1::records::Record& record) {
  return record.has_sent() ? record.sent().retry_key() : record.staged().retry_key();
}

std::string RetryRow(const std::string& retry_key) { return "r" + retry_key; }

std::string IdentityRow(core::EventIdentity identity) {
  std::string key = "e";
  storage::AppendSortable(key, identity.high);
  storage::AppendSortable(key, identity.low);
  return key;
}

std::string OpRowPrefix(core::TransactionId id) {
  std::string key = "o";
  storage::AppendSortable(key, core::Raw(id.producer));
  storage::AppendSortable(key, id.sequence);
  return key;
}

std::string DismissalRow(core::TransactionId id) { return "x" + OpRowPrefix(id); }

std::string ConflictRow(std::uint64_t op_offset) {
  std::string row = kConflictRowPrefix;
  storage::AppendSortable(row, ~op_offset);
  return row;
}

std::string SightingRowPrefix(const std::string& key) {
  const core::EventIdentity hash = core::EventIdentity::Of("", "", key);
  std::string row = "k";
  storage::AppendSortable(row, hash.high);
  storage::AppendSortable(row, hash.low);
  return row;
}

std::string SightingRow(const std::string& key, core::KeyMatch match) {
  std::string row = SightingRowPrefix(key);
  storage::AppendSortable(row, ~static_cast<std::uint64_t>(match.sent_at_ms));
  storage::AppendSortable(row, core::Raw(match.id.producer));
  storage::AppendSortable(row, match.id.sequence);
  if (match.part > 0) storage::AppendSortable(row, match.part);
  return row;
}

core::KeyMatch SightingOf(const std::string& row) {
  // The row's letter is followed by two fields of the key's hash.
  const auto field = [&](std::size_t rank) -> std::uint64_t {
    const std::size_t at = 1 + (rank * sizeof(std::uint64_t));
    return at < row.size() ? storage::LoadSortable(&row[at]) : 0;
  };
  return {static_cast<std::int64_t>(~field(2)),
          {core::ProducerId{field(3)}, field(4)},
          static_cast<std::uint32_t>(field(5))};
}

core::TopicEntry EntryOf(const storage::Slot& slot) {
  core::TopicEntry entry{slot.number, slot.extent, slot.numbered_at_ms, slot.numbered_in};
  const auto [packed, origin_offset_or_key, expires_at_ms] = slot.extras;
  entry.expires_at_ms = static_cast<std::int64_t>(expires_at_ms);
  entry.death_bytes = static_cast<std::uint16_t>(packed >> 48);
  entry.queue = static_cast<std::uint16_t>(packed >> 32);
  entry.origin_topic = core::TopicId{static_cast<std::uint32_t>(packed)};
  if (entry.origin_topic != core::TopicId{}) {
    entry.origin_offset = origin_offset_or_key;
  } else {
    entry.key = core::OrderingKey{origin_offset_or_key};
  }
  return entry;
}

void IndexRecord(const v1::records::Record& record, Extent extent, storage::Index& index) {
  core::VisitPlacements(record, extent, [&](const core::Placement& placement) {
    index.Put(SeriesOf(placement.topic), SlotOf(placement));
  });
  if (record.has_sent()) IndexOutcome(record, record.sent().id(), extent, index);
  if (record.has_op()) IndexOp(record, extent, index);
  if (record.has_trimmed()) index.HideBefore(LogPosition{record.trimmed().floor()});
  IndexIdentities(record.released().entries(), /*commit=*/true, extent, index);
  IndexIdentities(record.dead_lettered().entries(), /*commit=*/true, extent, index);
  const std::string& retry_key = RetryKeyOf(record);
  if (!retry_key.empty()) index.PutKey(RetryRow(retry_key), extent);
}

void IndexBody(const v1::StoredMessage& stored, Extent extent, storage::Index& index) {
  const v1::Message& message = stored.message();
  if (message.keys().empty() && !message.has_origin()) return;
  const auto id = core::TransactionId::Parse(stored.transaction_id());
  const auto put = [&](const std::string& key) {
    if (!id || key.empty()) return;
    index.PutKey(SightingRow(key, {stored.sent_at_ms(), *id, stored.part()}), extent);
  };
  for (const std::string& key : message.keys()) put(key);
  put(message.origin().message_id());
}

void IndexBody(absl::string_view content, Extent extent, storage::Index& index) {
  if (!MayHaveKeys(content)) return;
  if (v1::StoredMessage stored;
      stored.ParseFromArray(content.data(), static_cast<int>(content.size()))) {
    IndexBody(stored, extent, index);
  }
}

}  // namespace escrow::runtime
