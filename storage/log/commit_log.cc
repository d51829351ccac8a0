#include "storage/log/commit_log.h"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"

namespace escrow::storage {
namespace {

constexpr std::size_t kMaxSpares = 2;
constexpr std::size_t kMaxIdleOpenFiles = 16;
constexpr std::size_t kMaxTornFiles = 8;
// Reading through a gap this small costs less than another system call.
constexpr std::uint64_t kMaxReadGap = 8 << 10;
constexpr std::uint64_t kMaxReadAhead = 256 << 10;
constexpr absl::string_view kSpareSuffix = ".spare";
constexpr absl::string_view kTornSuffix = ".torn";

}  // namespace

// If this fails, the next start takes the file for a spare.
SegmentFile::~SegmentFile() {
  if (!dropped_path.empty()) files.Remove(dropped_path).IgnoreError();
}

LogPosition PinnedItems::ReadAheadEnd(std::size_t rank) const {
  const Extent first = pins_[rank].extent;
  LogPosition end = first.end();
  while (++rank < pins_.size() && end - first.position < kMaxReadAhead) {
    const Extent next = pins_[rank].extent;
    if (next.position < end || next.position - end > kMaxReadGap) break;
    end = next.end();
  }
  return end;
}

void PinnedItems::Read(Visitor visit) const {
  std::optional<SegmentReader> reader;
  LogPosition read_ahead_to{};
  for (std::size_t rank = 0; rank < pins_.size(); ++rank) {
    const auto& [extent, file] = pins_[rank];
    if (!reader || file != pins_[rank - 1].file) {
      reader.reset();
      std::unique_lock lock(log_->mutex_);
      auto open = log_->OpenFile(file.get());
      lock.unlock();
      if (!open.ok()) {
        visit(rank, log_->Report(extent, open.status()));
        continue;
      }
      reader.emplace(*std::move(open));
    }
    if (extent.end() > read_ahead_to || extent.position < pins_[rank - 1].extent.position) {
      read_ahead_to = ReadAheadEnd(rank);
    }
    const absl::StatusOr<absl::string_view> content = reader->ReadItem(extent, read_ahead_to);
    content.ok() ? visit(rank, content) : visit(rank, log_->Report(extent, content.status()));
  }
}

CommitLog::CommitLog(FileSystem& files, LogOptions options)
    : files_(files), options_(std::move(options)), random_(options_.seed) {}

absl::StatusOr<std::unique_ptr<CommitLog>> CommitLog::Open(FileSystem& files, LogOptions options,
                                                           LogPosition known_durable,
                                                           std::int64_t now_ms) {
  const std::string directory = options.directory;
  ESCROW_RETURN_IF_ERROR(files.CreateDirectories(directory));
  // A process that crashed may have left names that only the page cache knows.
  ESCROW_RETURN_IF_ERROR(files.SyncDirectory(directory));
  ESCROW_ASSIGN_OR_RETURN(const std::vector<Segment> segments, ListSegments(files, directory));

  std::unique_ptr<CommitLog> log(new CommitLog(files, std::move(options)));
  ESCROW_RETURN_IF_ERROR(log->AdoptSpares());
  if (!segments.empty()) {
    ESCROW_RETURN_IF_ERROR(log->Recover(segments, known_durable));
  } else if (known_durable > LogPosition{}) {
    return absl::DataLossError(
        absl::StrCat(directory, " is empty, but is known to have held data"));
  } else {
    log->id_ = log->random_();
    const absl::Status begun = log->BeginEmpty(LogPosition{}, now_ms);
    if (!log->options_.has_peers || !absl::IsResourceExhausted(begun))
      ESCROW_RETURN_IF_ERROR(begun);
  }
  return log;
}

absl::Status CommitLog::AdoptSpares() {
  ESCROW_ASSIGN_OR_RETURN(const auto names, files_.List(options_.directory));
  for (const std::string& name : names) {
    if (absl::EndsWith(name, kSpareSuffix)) {
      spares_.push_back(absl::StrCat(options_.directory, "/", name));
    }
  }
  return absl::OkStatus();
}

absl::Status CommitLog::Recover(const std::vector<Segment>& segments, LogPosition known_durable) {
  const Segment& last = segments.back();
  id_ = last.log_id;
  ESCROW_ASSIGN_OR_RETURN(const auto file, files_.Open(last.path, OpenMode::kWrite));
  Activate(last, file);
  for (const Segment& segment : segments) AddSegment(segment);

  SegmentReader reader(active_);
  std::vector<LogPosition> damaged;
  ESCROW_ASSIGN_OR_RETURN(tail_, FindTail(reader, known_durable, options_.at_damage, damaged));
  if (tail_.next_index == 0 && segments.size() > 1) {
    // The tear took the segment's first batch, so the previous segment has to tell the rank.
    ESCROW_ASSIGN_OR_RETURN(auto previous, OpenSegmentAt(segments[segments.size() - 2].base));
    SegmentReader previous_reader(std::move(previous));
    const AtDamage at_damage = std::min(options_.at_damage, AtDamage::kPassOver);
    ESCROW_ASSIGN_OR_RETURN(const LogTail before,
                            FindTail(previous_reader, last.base, at_damage, damaged));
    tail_.epoch = before.epoch;
    tail_.next_index = before.next_index;
  }
  tail_.next_index = std::max<std::uint64_t>(tail_.next_index, 1);
  if (tail_.torn) ESCROW_RETURN_IF_ERROR(SetTornTailAside());
  if (tail_.torn && tail_.last_frame == tail_.end) {
    // The wreck may be the only proof that the rest is durable, so it stays until a seal says so.
    absl::Status sealed = file->Write(last.FileOffset(tail_.end), EndMark(tail_.end, last.salt));
    if (sealed.ok()) sealed = file->Sync();
    if (!absl::IsResourceExhausted(sealed)) ESCROW_RETURN_IF_ERROR(sealed);
  }
  for (const LogPosition position : damaged)
    Report({position, 0}, DamageAt(position, "a batch is damaged")).IgnoreError();

  // After a failed sync the kernel serves pages that it will never write, so write them again.
  // A sealed log has none, and so is never without its seal.
  ESCROW_ASSIGN_OR_RETURN(const std::string frame, file->Read(last.FileOffset(tail_.last_frame),
                                                              tail_.end - tail_.last_frame));
  ESCROW_RETURN_IF_ERROR(file->Truncate(last.FileOffset(tail_.end) + kBatchHeaderSize));
  if (WriteAndSync(tail_.last_frame, frame + EndMark(tail_.last_frame, last.salt)).ok())
    Seal().IgnoreError();
  if (!options_.has_peers || !absl::IsResourceExhausted(failure_)) return failure_;
  // Only the end mark can need new room, and that can wait for Resume().
  ESCROW_RETURN_IF_ERROR(file->Write(last.FileOffset(tail_.last_frame), frame));
  return file->Sync();
}

absl::Status CommitLog::SetTornTailAside() {
  const std::uint64_t offset = active_->segment.FileOffset(tail_.end);
  ESCROW_ASSIGN_OR_RETURN(const std::uint64_t size, active_->file->Size());
  ESCROW_ASSIGN_OR_RETURN(const std::string wreck,
                          active_->file->Read(offset, size - std::min(size, offset)));
  ESCROW_ASSIGN_OR_RETURN(auto names, files_.List(options_.directory));
  std::erase_if(names, [](const std::string& name) { return !absl::EndsWith(name, kTornSuffix); });
  if (names.size() >= kMaxTornFiles) {
    ESCROW_RETURN_IF_ERROR(files_.Remove(absl::StrCat(options_.directory, "/", names.front())));
  }
  const std::string name =
      absl::StrCat(absl::Dec(ToInteger(tail_.end), absl::kZeroPad20), kTornSuffix);
  absl::Status kept = ReplaceFile(files_, options_.directory, name, wreck);
  LOG(WARNING) << active_->segment.path << " has a torn tail at offset " << offset
               << ", left by a write that did not finish; its " << wreck.size() << " bytes "
               << (kept.ok() ? "are set aside in " + name : "are dropped: " + kept.ToString());
  // A full disk is the likely cause of the tear, and must not also prevent the restart.
  if (!absl::IsResourceExhausted(kept)) return kept;
  files_.Remove(absl::StrCat(options_.directory, "/", name, ".tmp")).IgnoreError();
  return absl::OkStatus();
}

std::string CommitLog::EndMark(LogPosition frame_start, std::uint32_t salt) const {
  std::string mark(kBatchHeaderSize, '\0');
  BatchHeader{.position = tail_.end,
              .epoch = tail_.epoch,
              .index = tail_.next_index,
              .frame_start = frame_start}
      .Encode(salt, mark.data());
  return mark;
}

void CommitLog::Activate(Segment segment, std::shared_ptr<File> file) {
  active_ = std::make_shared<const OpenSegment>(OpenSegment{std::move(segment), std::move(file)});
  padding_.ChangeFile();
}

absl::Status CommitLog::StartSegment(std::int64_t now_ms) {
  const Segment segment{.path = SegmentPath(options_.directory, tail_.end),
                        .base = tail_.end,
                        .log_id = id_,
                        .salt = static_cast<std::uint32_t>(random_()),
                        .created_at_ms = now_ms};
  std::string draft = absl::StrCat(options_.directory, "/segment.tmp");
  OpenMode mode = OpenMode::kCreateEmpty;
  if (const std::lock_guard lock(mutex_); !spares_.empty()) {
    draft = std::move(spares_.back());
    spares_.pop_back();
    mode = OpenMode::kWrite;
  }
  // The file gets its name only once its header is durable.
  ESCROW_ASSIGN_OR_RETURN(auto file, files_.Open(draft, mode));
  ESCROW_RETURN_IF_ERROR(file->Write(0, segment.EncodeHeader() + EndMark(tail_.end, segment.salt)));
  ESCROW_RETURN_IF_ERROR(file->Sync());
  ESCROW_RETURN_IF_ERROR(files_.Rename(draft, segment.path));
  ESCROW_RETURN_IF_ERROR(files_.SyncDirectory(options_.directory));
  ESCROW_ASSIGN_OR_RETURN(file, files_.Open(segment.path, OpenMode::kWrite));

  Activate(segment, std::move(file));
  const std::lock_guard lock(mutex_);
  AddSegment(segment);
  return absl::OkStatus();
}

absl::Status CommitLog::WriteAndSync(LogPosition position, absl::string_view bytes) {
  ESCROW_RETURN_IF_ERROR(failure_);
  File& file = *active_->file;
  const std::uint64_t offset = active_->segment.FileOffset(position);
  // A frame that is written again is durable perhaps, and must never be zeros.
  failure_ = position < tail_.end ? file.Write(offset, bytes) : padding_.Write(file, offset, bytes);
  if (failure_.ok()) failure_ = file.Sync();
  return failure_;
}

absl::Status CommitLog::Append(Batch& batch, std::int64_t now_ms, bool in_new_segment) {
  return AppendAsPlanned(batch, PlanSegment(now_ms, in_new_segment));
}

std::optional<std::int64_t> CommitLog::PlanSegment(std::int64_t now_ms, bool in_new_segment) const {
  const std::uint64_t used = tail_.end - active_->segment.base;
  const bool is_full = used >= std::min(options_.segment_size, segment_limit_.load());
  return is_full || (in_new_segment && used > 0) ? std::optional(now_ms) : std::nullopt;
}

absl::Status CommitLog::AppendAsPlanned(Batch& batch,
                                        std::optional<std::int64_t> segment_created_at_ms) {
  ESCROW_RETURN_IF_ERROR(failure_);
  const BatchHeader& header = batch.header();
  CHECK(!batch.empty() && header.position == tail_.end && header.index == tail_.next_index);
  if (segment_created_at_ms) failure_ = StartSegment(*segment_created_at_ms);
  ESCROW_RETURN_IF_ERROR(WriteAndSync(header.position, batch.Frame(active_->segment.salt)));

  const std::lock_guard lock(mutex_);
  tail_ = {.end = header.end(),
           .last_frame = header.position,
           .epoch = header.epoch,
           .next_index = header.index + 1};
  return absl::OkStatus();
}

absl::Status CommitLog::Seal() {
  ESCROW_RETURN_IF_ERROR(Resume());
  return WriteAndSync(tail_.end, EndMark(tail_.end, active_->segment.salt));
}

void CommitLog::AddSegment(const Segment& segment) {
  const auto& file = segments_[segment.base] = std::make_shared<SegmentFile>(files_, segment);
  if (segment.base == active_->segment.base) file->open = active_;
}

std::shared_ptr<SegmentFile> CommitLog::FileAt(LogPosition position) const {
  const auto after = segments_.upper_bound(position);
  return after == segments_.begin() ? nullptr : std::prev(after)->second;
}

absl::StatusOr<std::shared_ptr<const OpenSegment>> CommitLog::OpenSegmentAt(LogPosition position) {
  const std::lock_guard lock(mutex_);
  return OpenFile(FileAt(position).get());
}

absl::StatusOr<std::shared_ptr<const OpenSegment>> CommitLog::OpenFile(SegmentFile* file) {
  if (file == nullptr) return absl::NotFoundError("removed by retention");
  if (auto open = file->open.lock()) return open;

  const bool is_dropped = !file->dropped_path.empty();
  auto opened = files_.Open(is_dropped ? file->dropped_path : file->segment.path, OpenMode::kRead);
  // NotFound would pass for retention's doing.
  if (absl::IsNotFound(opened.status())) return MissingFileError(file->segment);
  ESCROW_RETURN_IF_ERROR(opened.status());
  auto open = std::make_shared<const OpenSegment>(OpenSegment{file->segment, *std::move(opened)});
  // Kept open, it would keep its space.
  if (is_dropped) return open;
  file->open = open;
  if (recently_read_.size() == kMaxIdleOpenFiles) recently_read_.pop_front();
  recently_read_.push_back(open);
  return open;
}

absl::Status CommitLog::Scan(LogPosition from, BatchVisitor visit,
                             std::optional<LogPosition> until) {
  std::vector<Item> items;
  for (const LogPosition end = std::min(tail().end, until.value_or(tail().end)); from < end;) {
    auto open = OpenSegmentAt(from);
    if (!open.ok()) return Report({from, 0}, open.status());
    SegmentReader reader(*std::move(open));
    const std::optional<Segment> next = SegmentAfter(from);
    while (from < (next ? std::min(next->base, end) : end)) {
      const absl::StatusOr<BatchHeader> header = reader.ReadBatch(from, items);
      if (!header.ok()) return Report({from, 0}, header.status());
      if (next && header->end() > next->base)
        return Report({from, 0}, DamageAt(from, "a batch runs into the next segment"));
      ESCROW_RETURN_IF_ERROR(ReportBodies(reader.segment(), items));
      ESCROW_RETURN_IF_ERROR(visit(*header, items));
      from = header->end();
    }
  }
  return absl::OkStatus();
}

PinnedItems CommitLog::Pin(std::span<const Extent> extents) {
  PinnedItems items;
  items.log_ = this;
  items.pins_.reserve(extents.size());
  const std::lock_guard lock(mutex_);
  for (const Extent extent : extents) items.pins_.push_back({extent, FileAt(extent.position)});
  return items;
}

absl::StatusOr<std::string> CommitLog::ReadRaw(LogPosition from, LogPosition to) {
  ESCROW_ASSIGN_OR_RETURN(const auto open, OpenSegmentAt(from));
  ESCROW_ASSIGN_OR_RETURN(std::string bytes,
                          open->file->Read(open->segment.FileOffset(from), to - from));
  if (bytes.size() == to - from) return bytes;
  return open->segment.DamageAt(from + bytes.size(), "the file ends too early");
}

absl::Status CommitLog::DropBefore(LogPosition position, bool may_recycle) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (segments_.size() < 2 || std::next(segments_.begin())->first > position) break;
    const std::shared_ptr<SegmentFile> oldest =
        std::move(segments_.extract(segments_.begin()).mapped());
    const std::string& path = oldest->segment.path;
    const std::string spare = absl::StrCat(path, kSpareSuffix);
    std::erase_if(recently_read_,
                  [&](const auto& open) { return open->segment.base == oldest->segment.base; });
    const bool is_pinned = oldest.use_count() > 1;
    // A file that stays has to go before any later one, or the log would have a hole.
    const auto keep = [&](const absl::Status& cause) {
      segments_.emplace(oldest->segment.base, oldest);
      return cause;
    };
    if (is_pinned) {
      // Under the lock, since a reader may be about to open it.
      const absl::Status renamed = files_.Rename(path, spare);
      if (!renamed.ok() && !absl::IsNotFound(renamed)) return keep(renamed);
      oldest->dropped_path = spare;
    }
    // A file that somebody still reads must not be overwritten.
    bool recycle =
        may_recycle && !is_pinned && oldest->open.expired() && spares_.size() < kMaxSpares;
    lock.unlock();

    absl::Status dropped;
    if (recycle) dropped = files_.Rename(path, spare);
    // A new name may take room in the directory.
    recycle &= !absl::IsResourceExhausted(dropped);
    if (!is_pinned && !recycle) dropped = files_.Remove(path);
    // Somebody else may have deleted it.
    if (!dropped.ok() && !absl::IsNotFound(dropped)) {
      lock.lock();
      return keep(dropped);
    }
    // One at a time, so that a power cut leaves no hole and brings no overwritten file back.
    ESCROW_RETURN_IF_ERROR(files_.SyncDirectory(options_.directory));
    lock.lock();
    if (recycle && dropped.ok()) spares_.push_back(spare);
  }
  return may_recycle ? absl::OkStatus() : RemoveSpares();
}

absl::Status CommitLog::RemoveSpares() {
  std::unique_lock lock(mutex_);
  std::vector<std::string> spares = std::exchange(spares_, {});
  lock.unlock();
  absl::Status removed;
  while (!spares.empty() && (removed = RemoveIfThere(spares.back())).ok()) spares.pop_back();
  // What stays is for the next try.
  lock.lock();
  spares_.insert(spares_.end(), spares.begin(), spares.end());
  return removed;
}

absl::Status CommitLog::DamageAt(LogPosition position, absl::string_view what) const {
  return SegmentAt(position).DamageAt(position, what);
}

LogPosition CommitLog::start() const {
  const std::lock_guard lock(mutex_);
  return segments_.begin()->first;
}

LogTail CommitLog::tail() const {
  const std::lock_guard lock(mutex_);
  return tail_;
}

Segment CommitLog::SegmentAt(LogPosition position) const {
  const std::lock_guard lock(mutex_);
  const auto after = segments_.upper_bound(position);
  return (after == segments_.begin() ? after : std::prev(after))->second->segment;
}

std::optional<Segment> CommitLog::SegmentAfter(LogPosition position) const {
  const std::lock_guard lock(mutex_);
  const auto after = segments_.upper_bound(position);
  if (after == segments_.end()) return std::nullopt;
  return after->second->segment;
}

}  // namespace escrow::storage
