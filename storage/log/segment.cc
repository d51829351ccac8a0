#include "storage/log/segment.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/status_macros.h"
#include "storage/coding.h"

namespace escrow::storage {
namespace {

constexpr absl::string_view kMagic = "ESCROWLG";
constexpr absl::string_view kSegmentSuffix = ".log";
constexpr std::size_t kSegmentNameLength = 20 + kSegmentSuffix.size();
constexpr std::size_t kHeaderCrcOffset = kSegmentHeaderSize - 4;
// No log and no clock gets this far, and further on sums could overflow.
constexpr std::uint64_t kMaxBase = std::uint64_t{1} << 62;
constexpr std::int64_t kMaxTimeMs = std::int64_t{1} << 53;

}  // namespace

absl::StatusOr<Segment> ReadSegmentHeader(File& file, const std::string& path) {
  ESCROW_ASSIGN_OR_RETURN(const std::string header, file.Read(0, kSegmentHeaderSize));
  const char* in = header.data();
  if (header.size() != kSegmentHeaderSize || !absl::StartsWith(header, kMagic) ||
      Load<std::uint32_t>(in + kHeaderCrcOffset) != Crc32c(0, {in, kHeaderCrcOffset})) {
    return absl::DataLossError(absl::StrCat(path, " at offset 0: the segment header is damaged"));
  }
  if (const auto version = Load<std::uint32_t>(in + 8); version > kFormatVersion) {
    return NewerFormatError(path, version);
  }
  const auto base = Load<std::uint64_t>(in + 16);
  const auto created_at_ms = Load<std::int64_t>(in + 32);
  if (base > kMaxBase || created_at_ms > kMaxTimeMs || created_at_ms < -kMaxTimeMs) {
    return absl::DataLossError(
        absl::StrCat(path, " at offset 0: the segment's base or time is out of range"));
  }
  return Segment{.path = path,
                 .base = LogPosition{base},
                 .log_id = Load<std::uint64_t>(in + 24),
                 .salt = Load<std::uint32_t>(in + 12),
                 .created_at_ms = created_at_ms};
}

absl::Status NewerFormatError(const std::string& path, std::uint32_t version) {
  return absl::FailedPreconditionError(
      absl::StrCat(path, " is of format ", version, ", and this release reads formats up to ",
                   kFormatVersion, "; run the newer release that wrote it"));
}

absl::Status Segment::DamageAt(LogPosition position, absl::string_view what) const {
  return absl::DataLossError(absl::StrCat(path, " at offset ", FileOffset(position), ": ", what));
}

std::string Segment::EncodeHeader() const {
  std::string header(kMagic);
  header.resize(kSegmentHeaderSize);
  char* out = header.data();
  Store(out + 8, kFormatVersion);
  Store(out + 12, salt);
  Store(out + 16, ToInteger(base));
  Store(out + 24, log_id);
  Store(out + 32, created_at_ms);
  Store(out + kHeaderCrcOffset, Crc32c(0, {out, kHeaderCrcOffset}));
  return header;
}

std::string SegmentPath(const std::string& directory, LogPosition base) {
  return absl::StrCat(directory, "/", absl::Dec(ToInteger(base), absl::kZeroPad20), kSegmentSuffix);
}

absl::Status MissingFileError(const Segment& segment) {
  return absl::DataLossError(absl::StrCat(segment.path, " is missing"));
}

std::optional<LogPosition> SegmentBase(absl::string_view name) {
  std::uint64_t base = 0;
  if (name.size() != kSegmentNameLength || !absl::ConsumeSuffix(&name, kSegmentSuffix) ||
      !absl::SimpleAtoi(name, &base)) {
    return std::nullopt;
  }
  return LogPosition{base};
}

absl::StatusOr<std::vector<Segment>> ListSegments(FileSystem& files, const std::string& directory) {
  ESCROW_ASSIGN_OR_RETURN(const std::vector<std::string> names, files.List(directory));
  std::vector<Segment> segments;
  std::uint64_t previous_size = 0;
  for (const std::string& name : names) {
    if (name.size() != kSegmentNameLength || !absl::EndsWith(name, kSegmentSuffix)) continue;
    const std::string path = absl::StrCat(directory, "/", name);
    ESCROW_ASSIGN_OR_RETURN(const auto file, files.Open(path, OpenMode::kRead));
    ESCROW_ASSIGN_OR_RETURN(Segment segment, ReadSegmentHeader(*file, path));
    if (path != SegmentPath(directory, segment.base) ||
        (!segments.empty() && segment.log_id != segments.back().log_id)) {
      return absl::DataLossError(absl::StrCat(path, " was renamed, or belongs to another log"));
    }
    if (!segments.empty() && previous_size < segments.back().FileOffset(segment.base)) {
      return absl::DataLossError(
          absl::StrCat(segments.back().path, " at offset ", previous_size,
                       ": the file is cut short, or the segment after it is missing"));
    }
    ESCROW_ASSIGN_OR_RETURN(previous_size, file->Size());
    segments.push_back(std::move(segment));
  }
  return segments;
}

}  // namespace escrow::storage
