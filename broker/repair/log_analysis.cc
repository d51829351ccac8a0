#include "broker/repair/log_analysis.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "broker/core/base/placements.h"
#include "common/status_macros.h"
#include "storage/index/index_layer.h"
#include "storage/log/lost_body.h"

namespace escrow::repair {
namespace {

using storage::Damage;

bool IsBodyLost(const std::vector<Damage>& damage, LogPosition body) {
  const auto after = std::ranges::upper_bound(damage, body, {}, &Damage::from);
  if (after == damage.begin()) return false;
  const Damage& before = *std::prev(after);
  return body < before.to &&
         std::ranges::none_of(
             before.survivors,
             [&](const auto& survivor) { return survivor.extent.position == body; });
}

void AnalyzeRecord(const records::Record& record, LogPosition batch, Extent extent,
                   LogAnalysis& found) {
  ++found.records;
  const auto name = [&](const records::TopicCreated& topic) {
    found.topic_names[topic.id()] = topic.name();
  };
  if (record.has_topic_created()) name(record.topic_created());
  for (const auto& topic : record.checkpoint_head().topics()) name(topic.created());
  if (record.has_checkpoint_head()) {
    found.floors[batch] = LogPosition{record.checkpoint_head().floor()};
  }
  if (record.has_trimmed()) found.floors[batch] = LogPosition{record.trimmed().floor()};
  if (record.checkpoint_chunk().last()) {
    found.checkpoints.push_back({LogPosition{record.checkpoint_chunk().head_batch()}, batch});
  }
  if (found.log.damage.empty()) return;
  core::VisitPlacements(record, extent, [&](const core::Placement& placed) {
    const LogPosition body{placed.entry.position()};
    if (!IsBodyLost(found.log.damage, body)) return;
    found.damaged_bodies.push_back({body, placed.owner != nullptr ? IdText(*placed.owner) : "",
                                    core::Raw(placed.topic), placed.entry.offset()});
  });
}

}  // namespace

absl::Status ParseRecord(const storage::WalkResult& log, const storage::Item& item,
                         records::Record& record) {
  if (core::ParseKnownRecord(item.content, record)) return absl::OkStatus();
  const LogPosition position = item.extent.position;
  return log.SegmentAt(position).DamageAt(position, core::kUnknownRecord);
}

LogPosition LogAnalysis::ReplayStart(LogPosition end) const {
  const auto later = std::ranges::lower_bound(checkpoints, end, {}, &Checkpoint::completed);
  return later == checkpoints.begin() ? LogPosition{} : std::prev(later)->head;
}

LogPosition LogAnalysis::Floor(LogPosition end) const {
  const auto later = floors.lower_bound(end);
  return later == floors.begin() ? LogPosition{} : std::prev(later)->second;
}

bool LogAnalysis::LacksHead() const {
  return std::min(ReplayStart(log.end.position), Floor(log.end.position)) < log.start();
}

bool LogAnalysis::NeedsRepair() const {
  return LacksHead() || std::ranges::any_of(log.damage, &Damage::needs_repair);
}

std::string LogAnalysis::TopicName(std::uint32_t id) const {
  if (id == kHalfTopicId) return std::string(core::kHalfTopicName);
  if (id == kOpTopicId) return std::string(core::kOpTopicName);
  if (id == core::Raw(core::kRedriveTopic)) return std::string(core::kRedriveTopicName);
  const auto known = topic_names.find(id);
  return known == topic_names.end() ? absl::StrCat("#", id) : known->second;
}

absl::StatusOr<LogAnalysis> AnalyzeLog(storage::WalkOptions source) {
  LogAnalysis found{.source = std::move(source)};
  records::Record record;
  const auto visit = [&](const storage::Boundary& batch, const storage::Item& item) {
    if (item.kind == storage::ItemKind::kRecord) {
      ESCROW_RETURN_IF_ERROR(ParseRecord(found.log, item, record));
      AnalyzeRecord(record, batch.position, item.extent, found);
    } else if (storage::IsFiller(item.content)) {
      found.fillers.push_back(batch);
    }
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(WalkLog(storage::PosixFileSystem(), found.source, found.log, visit));
  std::ranges::stable_sort(found.damaged_bodies, {}, &DamagedBody::body);
  return found;
}

absl::StatusOr<LogPosition> DurableByIndex(const storage::DataDirectory& directory) {
  const auto row = storage::PeekIntoLevelDb(directory.index_path(), storage::rows::kMarkKey);
  if (!row.ok() && !absl::IsDataLoss(row.status()) && !absl::IsUnavailable(row.status())) {
    return row.status();
  }
  const auto mark = row.ok() && *row ? storage::rows::DecodeMark(**row) : std::nullopt;
  if (!mark) return LogPosition{};
  // A walk over nothing lists the segments.
  storage::WalkResult log;
  ESCROW_RETURN_IF_ERROR(
      WalkLog(storage::PosixFileSystem(), {.directory = directory.log_path(), .to = {}}, log,
              [](const auto& /*batch*/, const auto& /*item*/) { return absl::OkStatus(); }));
  return mark->log_id == log.segments.front().log_id ? mark->covered : LogPosition{};
}

}  // namespace escrow::repair
