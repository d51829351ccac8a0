#include "tools/escrowctl/offline/records.h"

#include "absl/strings/str_cat.h"

namespace escrow::ctl {

std::string IdText(const records::Id& id) {
  return absl::StrCat(absl::Hex(id.producer(), absl::kZeroPad16), "-", id.sequence());
}

absl::Status ParseRecord(const storage::LogSurvey& log, const storage::Item& item,
                         records::Record& record) {
  if (record.ParseFromArray(item.content.data(), static_cast<int>(item.content.size())) &&
      record.kind_case() != records::Record::KIND_NOT_SET) {
    return absl::OkStatus();
  }
  const LogPosition position = item.extent.position;
  return log.SegmentAt(position).DamageAt(
      position, "a record is of no kind that this release knows; did a newer one write it?");
}

void VisitPlacements(const records::Record& record, Extent extent, PlacementVisitor visit) {
  for (const records::Entry& entry : record.sent().released()) visit(entry, &record.sent().id());
  for (records::Entry half : record.staged().halves()) {
    half.set_topic(kHalfTopicId);
    visit(half, &record.staged().id());
  }
  for (const records::Moved::Body& body : record.moved().bodies()) {
    visit(body.entry(), body.has_owner() ? &body.owner() : nullptr);
  }
  if (!record.has_op()) return;
  const records::Op& op = record.op();
  records::Entry own;
  own.set_topic(kOpTopicId);
  own.set_offset(op.offset());
  own.set_position(ToInteger(extent.position));
  own.set_size(extent.size);
  visit(own, &op.id());
  if (op.decided().outcome() != v1::OUTCOME_COMMIT) return;
  for (const records::Entry& entry : op.decided().messages()) visit(entry, &op.id());
}

}  // namespace escrow::ctl
