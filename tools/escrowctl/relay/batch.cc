#include "tools/escrowctl/relay/batch.h"

#include "common/status_macros.h"
#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/text.h"

namespace escrow::ctl {
namespace {

// Unless a single row has more.
constexpr std::uint64_t kMostLoadedBytes = 4 * kMiB;
// A database's complaint may quote the whole row.
constexpr std::size_t kLongestCause = 600;

}  // namespace

std::vector<RowHead> ReadyHeads(std::span<const BatchRow> rows) {
  std::vector<RowHead> heads;
  for (const BatchRow& row : rows) {
    if (row.state == BatchRow::State::kReady) heads.push_back(row.head);
  }
  return heads;
}

absl::Status Batch::Find(std::uint64_t limit, const ScanPosition& position) {
  return outbox_.InTransaction([&]() -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(scanned_, outbox_.Scan(limit, position));
    if (scanned_.empty()) return absl::OkStatus();
    ESCROW_ASSIGN_OR_RETURN(is_durable_, outbox_.MakeDurable(scanned_));
    return absl::OkStatus();
  });
}

absl::Status Batch::Read() {
  if (scanned_.empty()) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(const auto locked, outbox_.Lock(scanned_));
  for (const RowHead& head : scanned_) {
    const auto found = locked.find(head.id);
    if (is_durable_ && found != locked.end() && found->second.order == head.order) {
      rows_.push_back({.head = found->second});
    } else {
      rows_.push_back({.head = head, .state = BatchRow::State::kLocked});
    }
  }
  ESCROW_RETURN_IF_ERROR(CheckOrder());
  for (BatchRow& row : rows_) {
    if (row.state != BatchRow::State::kReady) continue;
    const absl::Status fits = CheckRowSize(row.head);
    if (!fits.ok()) MarkBad(row, std::string(fits.message()));
  }
  return absl::OkStatus();
}

absl::Status Batch::CheckOrder() {
  const std::vector<RowHead> heads = ReadyHeads(rows_);
  if (heads.empty()) return absl::OkStatus();
  std::map<std::string, absl::int128> firsts;
  if (!outbox_.read_only()) {
    ESCROW_ASSIGN_OR_RETURN(firsts, outbox_.FindFirstOthers(heads));
  }
  ESCROW_ASSIGN_OR_RETURN(const auto ties, outbox_.FindTies(heads));
  const OutboxLayout& layout = outbox_.layout();
  for (BatchRow& row : rows_) {
    if (row.state != BatchRow::State::kReady) continue;
    const auto first = firsts.find(row.head.exact_key);
    if (first != firsts.end() && first->second < row.head.order) {
      row.state = BatchRow::State::kWaiting;
    } else if (ties.contains({row.head.exact_key, row.head.order})) {
      MarkBad(row, absl::StrCat("another row with its key has the same ", layout.order,
                                ", so their order is unknown. ",
                                AdviceOnOrder(layout, outbox_.table())));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::span<BatchRow>> Batch::LoadNext() {
  // Clearing a message would keep its memory.
  for (BatchRow& row : loaded_) v1::Message().Swap(&row.event);
  const std::size_t first = next_;
  for (std::uint64_t bytes = 0; next_ < rows_.size(); ++next_) {
    const BatchRow& row = rows_[next_];
    if (row.state != BatchRow::State::kReady) continue;
    bytes += row.head.payload_bytes + row.head.other_bytes;
    if (next_ > first && bytes > kMostLoadedBytes) break;
  }
  loaded_ = std::span(rows_).subspan(first, next_ - first);
  const std::vector<RowHead> heads = ReadyHeads(loaded_);
  if (heads.empty()) return loaded_;

  ESCROW_ASSIGN_OR_RETURN(auto fetched, outbox_.Fetch(heads));
  for (BatchRow& row : loaded_) {
    if (row.state != BatchRow::State::kReady) continue;
    const auto found = fetched.find(row.head.id);
    // Only a row that is not locked can have gone.
    if (found == fetched.end() && outbox_.read_only()) {
      row.state = BatchRow::State::kLocked;
      continue;
    }
    absl::StatusOr<v1::Message> event =
        found == fetched.end()
            ? Refused("it cannot be found by its id")
            : EventOfRow(row.head, std::move(found->second), outbox_.layout(), defaults_);
    if (event.ok()) {
      row.event = *std::move(event);
    } else {
      MarkBad(row, std::string(event.status().message()));
    }
  }
  return loaded_;
}

void Batch::MarkBad(BatchRow& row, const std::string& cause) {
  row.state = BatchRow::State::kBad;
  row.cause = Shortened(cause, kLongestCause);
  if (row.head.key.empty()) return;
  for (BatchRow& later : std::span(rows_).subspan(&row - rows_.data())) {
    if (later.state == BatchRow::State::kReady && later.head.exact_key == row.head.exact_key)
      later.state = BatchRow::State::kWaiting;
  }
}

}  // namespace escrow::ctl
