#include "broker/runtime/index/indexed_history.h"

#include <glog/logging.h>

#include "absl/strings/str_cat.h"
#include "broker/core/base/config.h"
#include "broker/core/base/records.h"
#include "broker/runtime/index/indexing.h"
#include "common/status_macros.h"

namespace escrow::runtime {
namespace {

// Whether `slots` hold every offset of the request that the topic is known to have.
bool IsComplete(const std::vector<storage::Slot>& slots, std::uint64_t gapless_from,
                std::uint64_t end, std::size_t limit) {
  for (const storage::Slot& slot : slots) {
    if (slot.number > gapless_from) return false;
    if (slot.number == gapless_from) ++gapless_from;
  }
  return slots.size() == limit || gapless_from >= end;
}

}  // namespace

IndexedHistory::IndexedHistory(storage::Index& index, storage::CommitLog& log,
                               const GroupCommit& unsynced, const Timeline& timeline)
    : index_(index),
      log_(log),
      unsynced_(unsynced),
      timeline_(timeline),
      retry_keys_(core::limits::kRetryWindow, /*has_past=*/log.tail().end > LogPosition{}, {}) {}

void IndexedHistory::OnWritten(const Record& record) {
  const std::string& key = RetryKeyOf(record);
  if (!key.empty()) retry_keys_.Add(key, timeline_.Uptime());
}

absl::StatusOr<std::vector<core::TopicEntry>> IndexedHistory::ReadTopic(const core::Topic& topic,
                                                                        std::uint64_t first,
                                                                        std::uint64_t end,
                                                                        std::size_t limit) {
  const auto slots = index_.Read(SeriesOf(topic.id), first, end, limit);
  if (!slots.ok()) return OnIndexFailure(slots.status());
  // Taking a lost entry for an expired one would skip a message that is owed.
  if (!IsComplete(*slots, std::max(first, topic.gapless_from), end, limit)) {
    return OnIndexFailure(
        absl::DataLossError(absl::StrCat("the index lacks entries of topic ", topic.name)));
  }
  std::vector<core::TopicEntry> entries;
  entries.reserve(slots->size());
  for (const storage::Slot& slot : *slots) entries.push_back(EntryOf(slot));
  return entries;
}

absl::Status IndexedHistory::VisitEntries(LogPosition from, LogPosition to, EntryVisitor visit) {
  const absl::Status visited = index_.VisitPointingInto(
      kTopicSeries, from, to, [&](storage::Series series, const storage::Slot& slot) {
        visit(core::TopicId{static_cast<std::uint32_t>(series.id)}, EntryOf(slot));
      });
  return visited.ok() ? visited : OnIndexFailure(visited);
}

absl::StatusOr<std::optional<IndexedHistory::Record>> IndexedHistory::FindOutcome(
    core::TransactionId id) {
  const auto slots = index_.Read(SeriesOf(id.producer), id.sequence, id.sequence + 1, 1);
  if (!slots.ok()) return OnIndexFailure(slots.status());
  if (slots->empty()) return std::nullopt;
  return ReadRecord(slots->front().extent);
}

absl::StatusOr<std::optional<IndexedHistory::Record>> IndexedHistory::FindRetryKey(
    const std::string& key, core::Millis window) {
  if (!retry_keys_.MayContain(key, window, timeline_.Uptime())) return std::nullopt;
  const auto extent = index_.FindKey(RetryRow(key));
  if (!extent.ok()) return OnIndexFailure(extent.status());
  if (!*extent) return std::nullopt;
  ESCROW_ASSIGN_OR_RETURN(Record record, ReadRecord(**extent));
  if (AgeOf((*extent)->position, record.at_ms()) > window) return std::nullopt;
  return record;
}

absl::StatusOr<std::optional<core::Millis>> IndexedHistory::FindIdentity(
    core::EventIdentity identity) {
  const auto extent = index_.FindKey(IdentityRow(identity));
  if (!extent.ok()) return OnIndexFailure(extent.status());
  if (!*extent) return std::nullopt;
  const absl::StatusOr<Record> record = ReadRecord(**extent);
  // A second delivery is better than a commit that can never be made.
  if (absl::IsDataLoss(record.status())) return std::nullopt;
  ESCROW_RETURN_IF_ERROR(record.status());
  return AgeOf((*extent)->position, record->at_ms());
}

absl::StatusOr<std::vector<IndexedHistory::Record>> IndexedHistory::FindOps(core::TransactionId id,
                                                                            std::size_t limit) {
  return ReadRecords(OpRowPrefix(id), OpRowPrefix(id), limit);
}

absl::StatusOr<std::vector<core::KeyMatch>> IndexedHistory::FindByKey(const std::string& key,
                                                                      core::KeyMatch from,
                                                                      std::size_t limit) {
  // Few at a time, since one transaction may have the key on thousands of messages.
  constexpr std::size_t kRowsPerRead = 128;
  std::vector<core::KeyMatch> found;
  while (found.size() < limit) {
    const std::size_t wanted = std::min(limit - found.size(), kRowsPerRead);
    ESCROW_ASSIGN_OR_RETURN(const auto messages, trails_.FindMessages(key, from, wanted));
    for (const core::KeyMatch& match : messages) {
      if (found.empty() || found.back().id != match.id ||
          found.back().sent_at_ms != match.sent_at_ms) {
        found.push_back(match);
      }
    }
    if (messages.size() < wanted) break;
    from = {found.back().sent_at_ms, {found.back().id.producer, found.back().id.sequence + 1}};
  }
  return found;
}

absl::StatusOr<std::vector<IndexedHistory::Record>> IndexedHistory::FindConflicts(
    std::uint64_t from, std::size_t limit) {
  return ReadRecords(kConflictRowPrefix, ConflictRow(from), limit);
}

absl::StatusOr<std::optional<IndexedHistory::Record>> IndexedHistory::FindDismissal(
    core::TransactionId id) {
  const auto extent = index_.FindKey(DismissalRow(id));
  if (!extent.ok()) return OnIndexFailure(extent.status());
  if (!*extent) return std::nullopt;
  return ReadRecord(**extent);
}

absl::StatusOr<v1::StoredMessage> IndexedHistory::ReadBody(Extent body) {
  v1::StoredMessage stored;
  ESCROW_RETURN_IF_ERROR(ReadItem(body, [&](absl::string_view content) {
    return stored.ParseFromArray(content.data(), static_cast<int>(content.size()))
               ? absl::OkStatus()
               : log_.DamageAt(body.position, "a message has been lost");
  }));
  return stored;
}

absl::StatusOr<std::vector<IndexedHistory::Record>> IndexedHistory::ReadRecords(
    const std::string& prefix, const std::string& from, std::size_t limit) {
  const auto rows = index_.FindKeys(prefix, from, limit);
  if (!rows.ok()) return OnIndexFailure(rows.status());
  std::vector<Record> found;
  for (const auto& [row, extent] : *rows) {
    ESCROW_ASSIGN_OR_RETURN(found.emplace_back(), ReadRecord(extent));
  }
  return found;
}

absl::Status IndexedHistory::OnIndexFailure(const absl::Status& failure) {
  index_failure_.Update(failure);
  return absl::UnavailableError("the broker's index has failed and is to be rebuilt");
}

absl::StatusOr<IndexedHistory::Record> IndexedHistory::ReadRecord(Extent extent) {
  Record record;
  ESCROW_RETURN_IF_ERROR(ReadItem(extent, [&](absl::string_view content) {
    return ParseRecord(log_, extent, content, record);
  }));
  return record;
}

absl::Status IndexedHistory::ReadItem(Extent extent,
                                      absl::FunctionRef<absl::Status(absl::string_view)> parse) {
  absl::Status status;
  if (const auto unsynced = unsynced_.FindUnsynced(extent)) {
    status = parse(*unsynced);
  } else {
    log_.Pin({&extent, 1})
        .Read([&](std::size_t /*rank*/, const absl::StatusOr<absl::string_view>& content) {
          status = content.ok() ? parse(*content) : content.status();
        });
  }
  LOG_IF(ERROR, !status.ok()) << status.message();
  return status;
}

absl::Status ParseRecord(const storage::CommitLog& log, Extent extent, absl::string_view content,
                         v1::records::Record& record) {
  if (core::ParseKnownRecord(content, record)) return absl::OkStatus();
  return log.DamageAt(extent.position, core::kUnknownRecord);
}

}  // namespace escrow::runtime
