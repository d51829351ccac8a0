#include "storage/offline/log_patch.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace escrow::storage {
namespace {

constexpr std::uint64_t kBytesPerCopy = 4 << 20;
// More than the survivors of any wreck take, and far less than a batch may hold.
constexpr std::uint64_t kFillerBatchSize = 96 << 20;

absl::Status CopyOut(FileSystem& files, const Segment& segment, std::uint64_t offset,
                     std::uint64_t size, const std::string& directory) {
  ESCROW_RETURN_IF_ERROR(files.CreateDirectories(directory));
  const std::string name = std::filesystem::path(segment.path).filename();
  ESCROW_ASSIGN_OR_RETURN(const auto source, files.Open(segment.path, OpenMode::kRead));
  ESCROW_ASSIGN_OR_RETURN(
      const auto copy,
      files.Open(absl::StrCat(directory, "/", name, ".at-", offset), OpenMode::kCreateEmpty));
  for (std::uint64_t done = 0; done < size;) {
    ESCROW_ASSIGN_OR_RETURN(const std::string bytes,
                            source->Read(offset + done, std::min(size - done, kBytesPerCopy)));
    if (bytes.empty()) break;
    ESCROW_RETURN_IF_ERROR(copy->Write(done, bytes));
    done += bytes.size();
  }
  ESCROW_RETURN_IF_ERROR(copy->Sync());
  return files.SyncDirectory(directory);
}

void FillUpTo(Batch& batch, LogPosition end) {
  const std::uint64_t gap = end - batch.header().end();
  if (gap > 0) batch.Add(ItemKind::kBody, std::string(gap - kItemHeaderSize, '\0'));
}

absl::Status RewriteBatches(File& file, const Damage& damage) {
  const Segment& segment = damage.segment;
  auto survivor = damage.survivors.begin();
  Batch batch;
  for (LogPosition from = damage.batch.position; from < damage.batch_end; from = batch.end()) {
    const bool is_last =
        damage.batch_end - from < 2 * kFillerBatchSize || damage.kind != Damage::Kind::kBatches;
    batch.Reset(from, damage.batch.epoch, damage.batch.index);
    for (; survivor != damage.survivors.end(); ++survivor) {
      const Extent extent = survivor->extent;
      ESCROW_ASSIGN_OR_RETURN(const std::string bytes,
                              file.Read(segment.FileOffset(extent.position), extent.size));
      const std::optional<Item> item = DecodeItem(bytes, extent.position);
      if (!item || !item->intact) return segment.DamageAt(extent.position, "the data has changed");
      FillUpTo(batch, extent.position);
      batch.Add(survivor->kind, item->content);
    }
    FillUpTo(batch, is_last ? damage.batch_end : from + kFillerBatchSize);
    absl::string_view frame = batch.Frame(segment.salt);
    frame.remove_suffix(kBatchHeaderSize);  // The next batch is where the end mark would go.
    ESCROW_RETURN_IF_ERROR(file.Write(segment.FileOffset(from), frame));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status BackUpDamage(FileSystem& files, const Damage& damage, const std::string& directory) {
  const Segment& segment = damage.segment;
  if (damage.kind == Damage::Kind::kSegmentHeader) {
    return CopyOut(files, segment, 0, kSegmentHeaderSize, directory);
  }
  return CopyOut(files, segment, segment.FileOffset(damage.batch.position),
                 damage.batch_end - damage.batch.position, directory);
}

absl::Status BackUpTail(FileSystem& files, const WalkResult& log, LogPosition from,
                        const std::string& directory) {
  const Segment& first = log.SegmentAt(from);
  for (const Segment& segment : log.segments) {
    if (segment.base < first.base) continue;
    const std::uint64_t offset = segment.base == first.base ? segment.FileOffset(from) : 0;
    ESCROW_RETURN_IF_ERROR(CopyOut(files, segment, offset, UINT64_MAX, directory));
  }
  return absl::OkStatus();
}

absl::Status Patch(FileSystem& files, const Damage& damage, std::int64_t now_ms) {
  ESCROW_ASSIGN_OR_RETURN(const auto file, files.Open(damage.segment.path, OpenMode::kWrite));
  if (damage.kind == Damage::Kind::kSegmentHeader) {
    Segment segment = damage.segment;
    // Too late a time only keeps the log longer.
    segment.created_at_ms = now_ms;
    ESCROW_RETURN_IF_ERROR(file->Write(0, segment.EncodeHeader()));
  } else {
    ESCROW_RETURN_IF_ERROR(RewriteBatches(*file, damage));
  }
  return file->Sync();
}

absl::Status CutLog(FileSystem& files, const WalkResult& log, const Boundary& end) {
  const Segment& last = log.SegmentAt(end.position);
  const std::string directory = std::filesystem::path(last.path).parent_path();
  // Newest first, so that a power cut leaves no hole.
  for (auto segment = log.segments.rbegin(); segment->base > last.base; ++segment) {
    ESCROW_RETURN_IF_ERROR(files.Remove(segment->path));
    ESCROW_RETURN_IF_ERROR(files.SyncDirectory(directory));
  }
  std::string end_mark(kBatchHeaderSize, '\0');
  BatchHeader{
      .position = end.position, .epoch = end.epoch, .index = end.index, .frame_start = end.position}
      .Encode(last.salt, end_mark.data());
  ESCROW_ASSIGN_OR_RETURN(const auto file, files.Open(last.path, OpenMode::kWrite));
  ESCROW_RETURN_IF_ERROR(file->Truncate(last.FileOffset(end.position)));
  ESCROW_RETURN_IF_ERROR(file->Write(last.FileOffset(end.position), end_mark));
  return file->Sync();
}

}  // namespace escrow::storage
