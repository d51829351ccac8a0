#include "storage/offline/log_walk.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "storage/coding.h"
#include "storage/log/log_tail.h"
#include "storage/log/padding.h"
#include "storage/log/segment_reader.h"

namespace escrow::storage {
namespace {

constexpr std::uint64_t kMaxSalvagedBytes = 64 << 20;

SegmentReader ReaderOf(const Segment& segment, const std::shared_ptr<File>& file) {
  return SegmentReader(std::make_shared<const OpenSegment>(OpenSegment{segment, file}));
}

absl::StatusOr<std::uint64_t> CountHeaders(SegmentReader reader) {
  std::uint64_t count = 0;
  for (LogPosition from = reader.segment().base;; ++count) {
    ESCROW_ASSIGN_OR_RETURN(const auto header, reader.FindHeader(from));
    if (!header) return count;
    from = header->position + kBatchHeaderSize;
  }
}

// A batch header's checksum gives the salt away, and other headers confirm it. Only the first and
// the last are tried, since no message can have been stored in their places. A damaged header gives
// a salt too, which every header with the same damage confirms, so the majority decides.
absl::StatusOr<std::optional<std::uint32_t>> RecoverSalt(Segment segment,
                                                         const std::shared_ptr<File>& file,
                                                         LogPosition end_mark) {
  std::optional<std::uint32_t> best;
  std::uint64_t most = 1;
  for (const LogPosition position : {end_mark, segment.base}) {
    ESCROW_ASSIGN_OR_RETURN(const std::string bytes,
                            file->Read(segment.FileOffset(position), kBatchHeaderSize));
    if (bytes.size() < kBatchHeaderSize) continue;
    segment.salt =
        Crc32cSeed(Load<std::uint32_t>(bytes.data()), absl::string_view(bytes).substr(4));
    if (best == segment.salt) break;
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t count, CountHeaders(ReaderOf(segment, file)));
    if (count <= most) continue;
    most = count;
    best = segment.salt;
  }
  return best;
}

// Where the end mark of the last segment would be: at the end of the file, or before its padding.
absl::StatusOr<LogPosition> GuessEndMark(const Segment& segment, File& file, std::uint64_t size) {
  constexpr std::uint64_t kEmptySize = kSegmentHeaderSize + kBatchHeaderSize;
  const LogPosition last = segment.base + (std::max(size, kEmptySize) - kEmptySize);
  const LogPosition from =
      segment.base + ((last - segment.base) - std::min(last - segment.base, Padding::kMostBytes));
  ESCROW_ASSIGN_OR_RETURN(const std::string bytes,
                          file.Read(segment.FileOffset(from), last - from + kBatchHeaderSize));
  // The mark itself may end in zeros.
  const std::size_t used = bytes.find_last_not_of('\0') + 1;
  for (std::size_t at = used - std::min(used, kBatchHeaderSize);
       at < used && at + kBatchHeaderSize <= bytes.size(); ++at) {
    if (Load<std::uint64_t>(&bytes[at + 8]) == ToInteger(from + at)) return from + at;
  }
  return last;
}

// The intact items that can be reached from the start of `bytes`.
std::vector<Item> Salvage(absl::string_view bytes, LogPosition position) {
  std::vector<Item> intact;
  while (const std::optional<Item> item = DecodeItem(bytes, position)) {
    if (item->intact) intact.push_back(*item);
    bytes.remove_prefix(item->extent.size);
    position = item->extent.end();
  }
  return intact;
}

class SegmentWalk {
 public:
  // `limit` is where the next segment begins, if there is one.
  SegmentWalk(const Segment& segment, std::shared_ptr<File> file, std::uint64_t file_size,
              std::optional<LogPosition> limit, WalkResult& walk, ItemVisitor visit)
      : file_(std::move(file)),
        reader_(ReaderOf(segment, file_)),
        file_end_(segment.base + (file_size - std::min(file_size, kSegmentHeaderSize))),
        limit_(limit),
        walk_(walk),
        at_(walk.end),
        visit_(visit) {}

  absl::Status Run(LogPosition known_durable) {
    at_.position = reader_.segment().base;
    durable_ = limit_.value_or(known_durable);
    while (!ended_ && (!limit_ || at_.position < *limit_)) ESCROW_RETURN_IF_ERROR(Step());
    return absl::OkStatus();
  }

 private:
  absl::Status Step() {
    ESCROW_ASSIGN_OR_RETURN(const auto header, reader_.HeaderAt(at_.position));
    if (header) at_ = {header->position, header->epoch, header->index};
    const bool is_batch = header && header->length > 0;
    std::vector<Item> items;
    bool framed = false;
    if (is_batch && header->end() <= file_end_) {
      ESCROW_ASSIGN_OR_RETURN(const auto bytes, reader_.BytesOf(*header));
      framed = DecodeItems(*header, bytes, items);
    }
    if (framed && std::ranges::all_of(items, &Item::intact)) return Pass(items, header->end());

    ESCROW_ASSIGN_OR_RETURN(const bool durable, WasDurable());
    if (!durable) return End(is_batch || (!header && at_.position < file_end_));
    if (framed) return PassDamagedItems(*header);
    if (is_batch) return PassWreck(header->end(), /*has_header=*/true);
    ESCROW_ASSIGN_OR_RETURN(const auto next, reader_.FindHeader(at_.position + 1));
    return PassWreck(next ? std::min(next->position, durable_) : durable_, header.has_value());
  }

  absl::StatusOr<bool> WasDurable() {
    if (!limit_ && !std::exchange(looked_ahead_, true)) {
      ESCROW_ASSIGN_OR_RETURN(const auto proven, DurableByLaterFrames(reader_, at_.position));
      durable_ = std::max(durable_, proven);
    }
    return at_.position < durable_;
  }

  absl::Status End(bool torn) {
    if (torn) AddDamage(Damage::Kind::kTornTail, at_.position, file_end_, file_end_, {});
    ended_ = true;
    return absl::OkStatus();
  }

  absl::Status Pass(const std::vector<Item>& items, LogPosition end) {
    for (const Item& item : items) ESCROW_RETURN_IF_ERROR(visit_(at_, item));
    at_.position = end;
    ++at_.index;
    return absl::OkStatus();
  }

  absl::Status PassDamagedItems(const BatchHeader& header) {
    ESCROW_ASSIGN_OR_RETURN(const auto bytes, reader_.BytesOf(header));
    std::vector<Item> items;
    DecodeItems(header, bytes, items);
    std::vector<Item> intact = items;
    std::erase_if(intact, [](const Item& item) { return !item.intact; });
    for (const Item& item : items) {
      if (item.intact) continue;
      AddDamage(item.kind == ItemKind::kBody ? Damage::Kind::kBody : Damage::Kind::kRecord,
                item.extent.position, item.extent.end(), header.end(), intact);
    }
    return Pass(intact, header.end());
  }

  // Passes batches whose items no header vouches for.
  absl::Status PassWreck(LogPosition end, bool has_header) {
    const LogPosition first = std::min(at_.position + kBatchHeaderSize, end);
    ESCROW_ASSIGN_OR_RETURN(
        const std::string bytes,
        file_->Read(reader_.segment().FileOffset(first), std::min(end - first, kMaxSalvagedBytes)));
    std::vector<Item> items = Salvage(bytes, first);
    std::uint64_t salvaged = 0;
    for (const Item& item : items) salvaged += item.extent.size;
    if (!has_header && salvaged > 0 && salvaged == end - first) {
      AddDamage(Damage::Kind::kBatchHeader, at_.position, first, end, items);
      return Pass(items, end);
    }
    // What passes for a record here may be part of a message. Each gap needs room for a filler.
    std::erase_if(items, [&](const Item& item) {
      return item.kind == ItemKind::kRecord || item.extent.end() + kItemHeaderSize > end;
    });
    AddDamage(Damage::Kind::kBatches, at_.position, end, end, items);
    return Pass(items, end);
  }

  void AddDamage(Damage::Kind kind, LogPosition from, LogPosition to, LogPosition batch_end,
                 const std::vector<Item>& survivors) {
    Damage& damage =
        walk_.damage.emplace_back(Damage{kind, reader_.segment(), from, to, at_, batch_end});
    if (kind == Damage::Kind::kBody) return;
    for (const Item& item : survivors) damage.survivors.push_back({item.kind, item.extent});
  }

  const std::shared_ptr<File> file_;
  SegmentReader reader_;
  const LogPosition file_end_;
  const std::optional<LogPosition> limit_;
  WalkResult& walk_;
  Boundary& at_;
  const ItemVisitor visit_;
  LogPosition durable_{};
  bool looked_ahead_ = false;
  bool ended_ = false;
};

// Lists the segments by their names, and says which of them have a damaged header.
absl::StatusOr<std::vector<bool>> FindSegments(FileSystem& files, const std::string& directory,
                                               std::vector<Segment>& segments) {
  ESCROW_ASSIGN_OR_RETURN(const auto names, files.List(directory));
  std::vector<bool> damaged;
  std::optional<std::uint64_t> log_id;
  for (const std::string& name : names) {
    const std::optional<LogPosition> base = SegmentBase(name);
    if (!base) continue;
    const std::string path = absl::StrCat(directory, "/", name);
    ESCROW_ASSIGN_OR_RETURN(const auto file, files.Open(path, OpenMode::kRead));
    const absl::StatusOr<Segment> segment = ReadSegmentHeader(*file, path);
    if (!absl::IsDataLoss(segment.status())) ESCROW_RETURN_IF_ERROR(segment.status());
    if (segment.ok() && !log_id) log_id = segment->log_id;
    if (segment.ok() && (segment->base != *base || segment->log_id != *log_id)) {
      return absl::DataLossError(absl::StrCat(
          path, " was renamed, or belongs to another log; name it as before, or move it away"));
    }
    segments.push_back(segment.value_or(Segment{.path = path, .base = *base}));
    damaged.push_back(!segment.ok());
  }
  if (segments.empty()) return absl::NotFoundError(absl::StrCat(directory, " holds no segment"));
  for (Segment& segment : segments) segment.log_id = log_id.value_or(0);
  return damaged;
}

}  // namespace

const Segment& WalkResult::SegmentAt(LogPosition position) const {
  const auto after = std::ranges::upper_bound(segments, position, {}, &Segment::base);
  return after == segments.begin() ? *after : *std::prev(after);
}

absl::Status WalkLog(FileSystem& files, const WalkOptions& options, WalkResult& walk,
                     ItemVisitor visit) {
  walk = {};
  ESCROW_ASSIGN_OR_RETURN(const auto damaged,
                          FindSegments(files, options.directory, walk.segments));
  for (std::size_t i = 0; i < walk.segments.size(); ++i) {
    Segment& segment = walk.segments[i];
    std::optional<LogPosition> limit;
    if (i + 1 < walk.segments.size()) limit = walk.segments[i + 1].base;
    if (segment.base >= options.to || (limit && *limit <= options.from)) continue;

    ESCROW_ASSIGN_OR_RETURN(const auto file, files.Open(segment.path, OpenMode::kRead));
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t size, file->Size());
    LogPosition durable = options.known_durable;
    if (damaged[i]) {
      ESCROW_ASSIGN_OR_RETURN(const LogPosition last, GuessEndMark(segment, *file, size));
      ESCROW_ASSIGN_OR_RETURN(const auto salt, RecoverSalt(segment, file, limit.value_or(last)));
      segment.salt = salt.value_or(0);
      // Without the salt nothing shows how far the writes had come.
      if (!salt) durable = std::max(durable, last);
      walk.damage.push_back({Damage::Kind::kSegmentHeader, segment, segment.base, segment.base});
    }
    ESCROW_RETURN_IF_ERROR(SegmentWalk(segment, file, size, limit, walk, visit).Run(durable));
  }
  return absl::OkStatus();
}

}  // namespace escrow::storage
