// What the index holds for each record and body. It depends on that item alone, so that whatever
// remains of the log is enough to build the index again.
#pragma once

#include <string>

#include "broker/core/ports.h"
#include "storage/index/index.h"

namespace escrow::runtime {

inline constexpr char kTopicSeries = 't';
inline constexpr char kOutcomeSeries = 'o';

// From a topic's offsets to its messages, or on the op topic to its records.
inline storage::Series SeriesOf(core::TopicId topic) { return {kTopicSeries, core::Raw(topic)}; }
// From a producer's sequence numbers to the records that settled them.
inline storage::Series SeriesOf(core::ProducerId producer) {
  return {kOutcomeSeries, core::Raw(producer)};
}

// Empty if it has none.
const std::string& RetryKeyOf(const v1::records::Record& record);
std::string RetryRow(const std::string& retry_key);
std::string IdentityRow(core::EventIdentity identity);
// Begins the keys of a transaction's ops, other than its decision.
std::string OpRowPrefix(core::TransactionId id);
std::string DismissalRow(core::TransactionId id);
// Sorted newest first, as are sightings.
inline constexpr const char* kConflictRowPrefix = "c";
std::string ConflictRow(std::uint64_t op_offset);
std::string SightingRowPrefix(const std::string& key);
std::string SightingRow(const std::string& key, core::KeyMatch match);
core::KeyMatch SightingOf(const std::string& row);

core::TopicEntry EntryOf(const storage::Slot& slot);

void IndexRecord(const v1::records::Record& record, Extent extent, storage::Index& index);
// A key can be found for as long as its message is retained, wherever that is moved.
void IndexBody(const v1::StoredMessage& stored, Extent extent, storage::Index& index);
void IndexBody(absl::string_view content, Extent extent, storage::Index& index);

}  // namespace escrow::runtime
