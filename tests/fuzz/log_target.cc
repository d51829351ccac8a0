// Any bytes as the files of a log: opening it names the damaged file, or gives a log that can be
// read, added to and opened again.
//
// The input is a byte whose lowest bit asks for the checksums to be mended, and then the segments.
#include <glog/logging.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/status_macros.h"
#include "storage/coding.h"
#include "tests/fuzz/inline_broker.h"
#include "tests/fuzz/targets.h"

namespace escrow::fuzz {
namespace {

using storage::kBatchHeaderSize;
using storage::kSegmentHeaderSize;
using storage::Load;
// Each with its position.
using Records = std::vector<std::pair<LogPosition, std::string>>;

constexpr absl::string_view kSegmentMagic = "ESCROWLG";

LogPosition BaseOf(const std::string& file) { return LogPosition{Load<std::uint64_t>(&file[16])}; }

// Encodes the segment's header and batches again around whatever items they hold.
void MendChecksums(std::string& file) {
  const std::size_t crc_at = kSegmentHeaderSize - 4;
  storage::Store(&file[crc_at], storage::Crc32c(0, {file.data(), crc_at}));
  storage::Batch batch;
  for (std::size_t at = kSegmentHeaderSize; at + kBatchHeaderSize <= file.size();) {
    batch.Reset(BaseOf(file) + (at - kSegmentHeaderSize), Load<std::uint64_t>(&file[at + 24]),
                Load<std::uint64_t>(&file[at + 32]));
    absl::string_view items =
        absl::string_view(file).substr(at + kBatchHeaderSize, Load<std::uint32_t>(&file[at + 16]));
    while (const auto item = storage::DecodeItem(items, {})) {
      batch.Add(item->kind, item->content);
      items.remove_prefix(item->extent.size);
    }
    const std::size_t size = kBatchHeaderSize + batch.header().length;
    at += batch.Frame(Load<std::uint32_t>(&file[12])).copy(&file[at], size);
    if (batch.empty()) return;
  }
}

void WriteSegments(absl::string_view input, storage::FileSystem& files) {
  const bool mend = (input.front() & 1) != 0;
  for (const absl::string_view rest : absl::StrSplit(input.substr(1), kSegmentMagic)) {
    std::string file = absl::StrCat(kSegmentMagic, rest);
    if (file.size() < kSegmentHeaderSize) continue;
    if (mend) MendChecksums(file);
    const auto opened =
        files.Open(storage::SegmentPath("log", BaseOf(file)), storage::OpenMode::kCreateEmpty);
    CHECK_EQ((*opened)->Write(0, file), absl::OkStatus());
  }
}

// Builds an index of the log, and gives its records. With `append`, then adds a body to it.
absl::StatusOr<Records> ReadRecords(InlineBroker& broker, bool append) {
  testing::ModelStore index;
  ESCROW_ASSIGN_OR_RETURN(auto opened, runtime::OpenLog(broker.disk, index, broker.options.log, 0));
  storage::CommitLog& log = *opened.log;
  ESCROW_RETURN_IF_ERROR(runtime::Replayer(opened.log, index, opened.mark).IndexAll());
  Records records;
  ESCROW_RETURN_IF_ERROR(log.Scan(log.start(), [&](const auto& /*batch*/, const auto& items) {
    for (const storage::Item& item : items) {
      if (item.kind == storage::ItemKind::kRecord) {
        records.emplace_back(item.extent.position, item.content);
      }
    }
    return absl::OkStatus();
  }));
  if (!append) return records;
  storage::Batch batch;
  batch.Reset(log.tail().end, log.tail().epoch, log.tail().next_index);
  batch.Add(storage::ItemKind::kBody, "more");
  CHECK_EQ(log.Append(batch, 0), absl::OkStatus());
  return records;
}

struct Original {
  std::string segments;
  Records records;
};

const Original& OriginalLog() {
  static const auto* const original = [] {
    InlineBroker broker;
    CHECK_EQ(broker.Start(), absl::OkStatus());
    broker.Populate();
    broker.Advance(std::chrono::seconds(10));
    std::string segments;
    const std::vector<std::string> names = *broker.disk.List("log");
    for (const std::string& name : names) segments += broker.disk.Content("log/" + name);
    return new Original{segments, *ReadRecords(broker, false)};
  }();
  return *original;
}

void RequireExplained(const absl::Status& failure) {
  CHECK(absl::IsDataLoss(failure) || absl::IsFailedPrecondition(failure)) << failure;
  CHECK(absl::StartsWith(failure.message(), "log/")) << failure;
}

}  // namespace

void FuzzLog(absl::string_view input) {
  if (input.empty()) return;
  InlineBroker broker;
  WriteSegments(input, broker.disk);
  const absl::StatusOr<Records> records = ReadRecords(broker, true);
  if (!records.ok()) return RequireExplained(records.status());
  const absl::StatusOr<Records> again = ReadRecords(broker, false);
  CHECK_EQ(again.status(), absl::OkStatus());
  CHECK(*again == *records);

  // The core stops the process at records that have valid checksums and contradict each other, so
  // it gets only logs whose records it wrote. Bodies and framing may still be anything.
  if (std::ranges::mismatch(*records, OriginalLog().records).in1 != records->end()) return;
  if (const absl::Status started = broker.Start(); !started.ok()) return RequireExplained(started);
  static const auto* const readers = new v1::ClientFrame(FrameFromText(
      "{ read { topic: 't' } }, { read_hidden_topic { topic: 'RMQ_SYS_TRANS_HALF_TOPIC' } }"));
  broker.Execute(*readers);
  CHECK_EQ(broker.replies.size(), 2);
}

std::vector<std::string> LogSeeds() {
  const std::string& whole = OriginalLog().segments;
  const std::string first = whole.substr(0, whole.find(std::string(kSegmentMagic), 1));
  return {"0" + whole, "1" + whole, "0" + first, "1" + first};
}

}  // namespace escrow::fuzz
