#include "broker/runtime/indexing.h"

#include "storage/coding.h"

namespace escrow::runtime {

std::string RetryRow(const std::string& retry_key) { return "r" + retry_key; }

std::string OpRowPrefix(core::TransactionId id) {
  std::string key = "o";
  storage::AppendSortable(key, core::Raw(id.producer));
  storage::AppendSortable(key, id.sequence);
  return key;
}

void IndexRecord(const v1::records::Record& record, Extent extent, storage::Index& index) {
  const auto put = [&](auto owner, std::uint64_t number, Extent item) {
    index.Put(SeriesOf(owner), {number, item, extent.position, record.at_ms()});
  };
  const auto put_outcome = [&](const v1::records::Id& id) {
    put(core::ProducerId{id.producer()}, id.sequence(), extent);
    if (!core::IsCommit(record)) return;
    for (const v1::records::Entry& entry : core::MessagesOf(record)) {
      put(core::TopicId{entry.topic()}, entry.offset(), core::BodyOf(entry));
    }
  };
  const auto put_retry_key = [&](const std::string& key) {
    if (!key.empty()) index.PutKey(RetryRow(key), extent);
  };

  if (record.has_sent()) {
    put_outcome(record.sent().id());
    put_retry_key(record.sent().retry_key());
  } else if (record.has_staged()) {
    for (const v1::records::Entry& half : record.staged().halves()) {
      put(core::kHalfTopic, half.offset(), core::BodyOf(half));
    }
    put_retry_key(record.staged().retry_key());
  } else if (record.has_op()) {
    const v1::records::Op& op = record.op();
    put(core::kOpTopic, op.offset(), extent);
    if (op.has_decided()) {
      put_outcome(op.id());
    } else {
      std::string key = OpRowPrefix(core::IdOf(op.id()));
      storage::AppendSortable(key, op.offset());
      index.PutKey(std::move(key), extent);
    }
  } else if (record.has_moved()) {
    for (const v1::records::Moved::Body& body : record.moved().bodies()) {
      index.Put(SeriesOf(core::TopicId{body.entry().topic()}),
                {body.entry().offset(), core::BodyOf(body.entry()), LogPosition{body.numbered_in()},
                 body.numbered_at_ms()});
    }
  } else if (record.has_trimmed()) {
    index.HideBefore(LogPosition{record.trimmed().floor()});
  }
}

}  // namespace escrow::runtime
