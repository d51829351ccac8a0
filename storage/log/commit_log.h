// The segmented commit log: the broker's only truth.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "storage/file_system.h"
#include "storage/log/batch.h"
#include "storage/log/damage_reports.h"
#include "storage/log/log_options.h"
#include "storage/log/log_tail.h"
#include "storage/log/padding.h"
#include "storage/log/segment_reader.h"

namespace escrow::storage {

class CommitLog;

// One of the log's files. All but `segment` is guarded by the log's mutex.
struct SegmentFile {
  SegmentFile(FileSystem& file_system, Segment of) : files(file_system), segment(std::move(of)) {}
  SegmentFile(const SegmentFile&) = delete;
  SegmentFile& operator=(const SegmentFile&) = delete;
  ~SegmentFile();

  FileSystem& files;
  const Segment segment;
  std::weak_ptr<const OpenSegment> open;
  // The file's name if it was dropped while pinned. It is then deleted with its last pin.
  std::string dropped_path;
};

// Items that stay readable, on any thread, even if retention drops them meanwhile. They hold no
// descriptor, and a read has one file open at a time, however many segments it touches.
class PinnedItems {
 public:
  using Visitor = absl::FunctionRef<void(std::size_t rank, absl::StatusOr<absl::string_view>)>;

  // Visits each item's verified content in order. Neighbours share a read from the file.
  void Read(Visitor visit) const;
  // Whether the item was still in the log when it was pinned.
  bool Holds(std::size_t rank) const { return pins_[rank].file != nullptr; }

 private:
  friend class CommitLog;
  struct Pin {
    Extent extent;
    // Null if it had been dropped.
    std::shared_ptr<SegmentFile> file;
  };
  LogPosition ReadAheadEnd(std::size_t rank) const;

  CommitLog* log_ = nullptr;
  std::vector<Pin> pins_;
};

// A segment with a descriptor of its own. Its file is not recycled while this is held.
struct HeldSegment {
  std::shared_ptr<SegmentFile> pin;
  std::shared_ptr<File> file;
  // Of its durable batches.
  LogPosition end{};

  const Segment& segment() const { return pin->segment; }
};

// Whole batches of one segment, on their way from one copy of the log to another.
struct CopiedBatches {
  LogPosition position{};
  // That of their headers.
  std::uint32_t salt = 0;
  std::string bytes;
  // Set if they begin their segment.
  std::optional<std::int64_t> segment_created_at_ms;

  LogPosition end() const { return position + bytes.size(); }
};

// The appends and Seal() are for one thread at a time, and so is DropBefore(). Nothing may be read
// or written beside TruncateAfter() and StartOver(). The rest is for any thread.
class CommitLog {
 public:
  using BatchVisitor = absl::FunctionRef<absl::Status(const BatchHeader&, std::span<const Item>)>;

  // Opens or creates the log, and sets a torn tail aside. The log is known to have been durable up
  // to `known_durable`, so it is corrupt if it ends earlier.
  static absl::StatusOr<std::unique_ptr<CommitLog>> Open(FileSystem& files, LogOptions options,
                                                         LogPosition known_durable,
                                                         std::int64_t now_ms);

  // Writes the batch at the end of the log and syncs it. After a failure nobody knows what reached
  // the disk, so every later write fails too.
  absl::Status Append(Batch& batch, std::int64_t now_ms, bool in_new_segment = false);
  // Append() in two steps, for a caller who has to know beforehand where the batch goes. The first
  // gives the time of creation if the next batch is to begin a segment, and counts as an append.
  std::optional<std::int64_t> PlanSegment(std::int64_t now_ms, bool in_new_segment) const;
  absl::Status AppendAsPlanned(Batch& batch, std::optional<std::int64_t> segment_created_at_ms);
  // Notes that all is durable, so that damage to the last frame is never taken for a torn tail.
  absl::Status Seal();
  // In a log with peers, undoes a write that has found the disk full, so that others can follow.
  // Seal() and the calls for copies below begin with it.
  absl::Status Resume();

  // Writes the copies, which continue the log, as one frame and syncs it. Only the first may begin
  // a segment. If they are not whole batches for this place, nothing is written and the error is
  // Aborted.
  absl::Status AppendCopies(std::span<const CopiedBatches> copies);
  // From the batch at `from`: at least one, and then as many durable ones as fit. A damaged body is
  // copied as it is only once the peers have been asked for it in vain.
  absl::StatusOr<CopiedBatches> Copy(LogPosition from, std::size_t max_bytes);
  // The last batch of up to this epoch that ends no later than `end`.
  absl::StatusOr<std::optional<BatchHeader>> FindLastBatch(std::uint64_t epoch, LogPosition end);
  // A crash during either of these leaves some beginning of the log as it was.
  absl::Status TruncateAfter(const BatchHeader& last);
  absl::Status StartOver(std::uint64_t id, LogPosition start, std::int64_t now_ms);

  // Visits the batches from the one at `from` to the last, or until one has reached `until`.
  absl::Status Scan(LogPosition from, BatchVisitor visit,
                    std::optional<LogPosition> until = std::nullopt);
  // The extents must be durable. One that has been dropped reads as NotFound.
  PinnedItems Pin(std::span<const Extent> extents);
  // A DataLoss error that names the file and offset of `position`.
  absl::Status DamageAt(LogPosition position, absl::string_view what) const;

  // The bytes of [from, to) as they are, unverified. They must be durable, and of one segment.
  absl::StatusOr<std::string> ReadRaw(LogPosition from, LogPosition to);

  // In a log with peers, every verified read reports its damage here, and fails as it is told to.
  DamageReports& damage_reports() { return damage_reports_; }
  bool IsStillDamaged(Extent place);
  // The segment that has `position`. To be written, a sealed one whose file is missing gets an
  // empty one.
  absl::StatusOr<HeldSegment> Hold(LogPosition position, OpenMode mode);

  // Closes segments at this size from here on, if it is less than that of the options.
  void LimitSegmentSize(std::uint64_t bytes) { segment_limit_ = bytes; }
  // Deletes or recycles the segments that end at or before `position`. If it may not recycle, the
  // spares go too.
  absl::Status DropBefore(LogPosition position, bool may_recycle = true);

  std::uint64_t id() const { return id_; }
  LogPosition start() const;
  LogTail tail() const;
  // The segment that holds `position`, and the one after it if there is one.
  Segment SegmentAt(LogPosition position) const;
  std::optional<Segment> SegmentAfter(LogPosition position) const;

 private:
  friend class PinnedItems;

  CommitLog(FileSystem& files, LogOptions options);

  absl::Status Recover(const std::vector<Segment>& segments, LogPosition known_durable);
  absl::Status SetTornTailAside();
  absl::Status AdoptSpares();
  absl::Status RemoveSpares();
  void Activate(Segment segment, std::shared_ptr<File> file);
  absl::Status StartSegment(std::int64_t now_ms);
  absl::Status BeginEmpty(LogPosition start, std::int64_t now_ms);
  absl::Status UndoFailedWrite();
  absl::Status CutAfter(const BatchHeader& last);
  absl::Status RemoveSegmentsFrom(LogPosition base);
  absl::Status RemoveIfThere(const std::string& path);
  // Gives the error that the reader of `place` is to get.
  absl::Status Report(Extent place, const absl::Status& error);
  // Fails while one of the damaged bodies among them is being mended.
  absl::Status ReportBodies(const Segment& segment, std::span<const Item> items);
  absl::Status WriteAndSync(LogPosition position, absl::string_view bytes);
  std::string EndMark(LogPosition frame_start, std::uint32_t salt) const;
  absl::StatusOr<std::shared_ptr<const OpenSegment>> OpenSegmentAt(LogPosition position);
  // These three need the mutex.
  void AddSegment(const Segment& segment);
  std::shared_ptr<SegmentFile> FileAt(LogPosition position) const;
  absl::StatusOr<std::shared_ptr<const OpenSegment>> OpenFile(SegmentFile* file);

  FileSystem& files_;
  const LogOptions options_;
  std::atomic<std::uint64_t> id_ = 0;
  std::atomic<std::uint64_t> segment_limit_ = options_.segment_size;
  DamageReports damage_reports_;

  // The writer's own.
  std::mt19937_64 random_;
  std::shared_ptr<const OpenSegment> active_;
  Padding padding_{options_.segment_size};
  absl::Status failure_;

  // Guards what follows. It is never held across a write or a sync.
  mutable std::mutex mutex_;
  LogTail tail_;
  std::map<LogPosition, std::shared_ptr<SegmentFile>> segments_;
  // Keeps the files that were read last open.
  std::deque<std::shared_ptr<const OpenSegment>> recently_read_;
  // Dropped segments, kept for reuse: overwriting a file syncs faster than growing one.
  std::vector<std::string> spares_;
};

}  // namespace escrow::storage
