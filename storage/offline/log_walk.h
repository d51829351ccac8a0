// Reading a whole log offline, past any damage. Nothing is written.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "storage/log/batch.h"
#include "storage/log/segment.h"

namespace escrow::storage {

// A place between two batches, and what a batch that begins there has to say of itself.
struct Boundary {
  LogPosition position{};
  std::uint64_t epoch = 0;
  std::uint64_t index = 1;
};

struct Damage {
  enum class Kind : std::uint8_t {
    // The wreck of a write that was never acknowledged. The broker sets it aside.
    kTornTail,
    // Costs one message.
    kBody,
    // These two can be written anew from what surrounds them.
    kSegmentHeader,
    kBatchHeader,
    kRecord,
    // Whole batches are unreadable or missing.
    kBatches,
  };
  struct Survivor {
    ItemKind kind;
    Extent extent;
  };

  Kind kind = Kind::kBatches;
  Segment segment;
  // What is damaged. Empty for a segment header.
  LogPosition from{};
  LogPosition to{};
  // The batches that it lies in, and those of their items that can still be trusted.
  Boundary batch;
  LogPosition batch_end{};
  std::vector<Survivor> survivors;

  std::uint64_t file_offset() const {
    return kind == Kind::kSegmentHeader ? 0 : segment.FileOffset(from);
  }
  std::uint64_t size() const {
    return kind == Kind::kSegmentHeader ? kSegmentHeaderSize : to - from;
  }
  bool loses_records() const { return kind == Kind::kRecord || kind == Kind::kBatches; }
  bool needs_repair() const { return kind != Kind::kTornTail && kind != Kind::kBody; }
};

// What a walk has found so far.
struct WalkResult {
  // Oldest first. A damaged header is replaced by what it must have said.
  std::vector<Segment> segments;
  // In the order of the log.
  std::vector<Damage> damage;
  // Before a torn tail.
  Boundary end;

  LogPosition start() const { return segments.front().base; }
  const Segment& SegmentAt(LogPosition position) const;
};

struct WalkOptions {
  std::string directory;
  // As for CommitLog::Open().
  LogPosition known_durable{};
  // Segments that lie wholly outside [from, to) are not read.
  LogPosition from{};
  LogPosition to{UINT64_MAX};
};

// Is given each item that can be trusted, after the damage of its batch has been noted.
using ItemVisitor = absl::FunctionRef<absl::Status(const Boundary& batch, const Item& item)>;

// Fills `walk`, which `visit` may read meanwhile. Fails only if a file cannot be read or is not
// of this log.
absl::Status WalkLog(FileSystem& files, const WalkOptions& options, WalkResult& walk,
                     ItemVisitor visit);

}  // namespace escrow::storage
