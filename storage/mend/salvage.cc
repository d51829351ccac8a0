#include "storage/mend/salvage.h"

#include "common/status_macros.h"
#include "storage/offline/log_patch.h"
#include "storage/offline/log_walk.h"

namespace escrow::storage {
namespace {

absl::Status Ignore(const Boundary& /*batch*/, const Item& /*item*/) { return absl::OkStatus(); }

absl::Status RewriteHeader(FileSystem& files, const LogOptions& options, LogPosition base,
                           std::int64_t now_ms) {
  WalkResult walk;
  ESCROW_RETURN_IF_ERROR(
      WalkLog(files, {.directory = options.directory, .from = base, .to = base + 1}, walk, Ignore));
  const Segment& segment = walk.SegmentAt(base);
  const bool is_last = base == walk.segments.back().base;
  if ((segment.log_id == 0 || (is_last && segment.salt == 0)) &&
      options.at_damage != AtDamage::kCutOffTail) {
    return segment.DamageAt(base, "neither the header nor the batches can be read");
  }
  return Patch(files, {.kind = Damage::Kind::kSegmentHeader, .segment = segment}, now_ms);
}

}  // namespace

absl::StatusOr<std::vector<LogPosition>> SalvageSegments(FileSystem& files,
                                                         const LogOptions& options,
                                                         std::int64_t now_ms) {
  ESCROW_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(options.directory));
  std::vector<LogPosition> bases;
  for (const std::string& name : names) {
    if (const std::optional<LogPosition> base = SegmentBase(name)) bases.push_back(*base);
  }
  std::vector<LogPosition> salvaged;
  for (std::size_t i = 0; i < bases.size(); ++i) {
    const std::string path = SegmentPath(options.directory, bases[i]);
    ESCROW_ASSIGN_OR_RETURN(const auto file, files.Open(path, OpenMode::kWrite));
    const bool lacks_header = absl::IsDataLoss(ReadSegmentHeader(*file, path).status());
    if (lacks_header) ESCROW_RETURN_IF_ERROR(RewriteHeader(files, options, bases[i], now_ms));
    // A file that is missing becomes a part of the one before it.
    const std::uint64_t batches = i + 1 < bases.size() ? bases[i + 1] - bases[i] : 0;
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t size, file->Size());
    const bool is_short = size < kSegmentHeaderSize + batches;
    if (is_short) {
      ESCROW_RETURN_IF_ERROR(file->Truncate(kSegmentHeaderSize + batches));
      ESCROW_RETURN_IF_ERROR(file->Sync());
    }
    if (lacks_header || is_short) salvaged.push_back(bases[i]);
  }
  return salvaged;
}

}  // namespace escrow::storage
