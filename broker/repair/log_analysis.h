// One pass over a log: its damage, and what a broker would need to start on it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/core/base/records.h"
#include "storage/data_directory.h"
#include "storage/offline/log_walk.h"

namespace escrow::repair {

namespace records = v1::records;

inline constexpr std::uint32_t kHalfTopicId = core::Raw(core::kHalfTopic);
inline constexpr std::uint32_t kOpTopicId = core::Raw(core::kOpTopic);

// As in "00c0ffee00c0ffee-17".
inline std::string IdText(const records::Id& id) { return core::IdOf(id).ToString(); }

absl::Status ParseRecord(const storage::WalkResult& log, const storage::Item& item,
                         records::Record& record);

// A message whose body is damaged, by one of its offsets.
struct DamagedBody {
  LogPosition body{};
  // Empty if the log no longer tells.
  std::string transaction_id;
  std::uint32_t topic = 0;
  std::uint64_t offset = 0;
};

struct LogAnalysis {
  struct Checkpoint {
    // The batches of its head and of its last chunk.
    LogPosition head{};
    LogPosition completed{};
  };

  storage::WalkOptions source;
  storage::WalkResult log;
  std::uint64_t records = 0;
  std::vector<DamagedBody> damaged_bodies;
  std::vector<Checkpoint> checkpoints;
  // The batches in which an earlier repair gave something up.
  std::vector<storage::Boundary> fillers;
  // Retention's floor, by the batch that states it.
  std::map<LogPosition, LogPosition> floors;
  std::map<std::uint32_t, std::string> topic_names;

  // Where a broker would begin to replay, and retention's floor, if the log ended at `end`.
  LogPosition ReplayStart(LogPosition end) const;
  LogPosition Floor(LogPosition end) const;
  // Whether segments that retention had not given up are missing before the first one.
  bool LacksHead() const;
  bool NeedsRepair() const;
  std::string TopicName(std::uint32_t id) const;
};

absl::StatusOr<LogAnalysis> AnalyzeLog(storage::WalkOptions source);

// How far the directory's index proves the log to have reached. A damaged index proves nothing.
absl::StatusOr<LogPosition> DurableByIndex(const storage::DataDirectory& directory);

}  // namespace escrow::repair
