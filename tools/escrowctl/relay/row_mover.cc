#include "tools/escrowctl/relay/row_mover.h"

#include <algorithm>
#include <utility>

#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/text.h"
#include "tools/escrowctl/render/output.h"

namespace escrow::ctl {
namespace {

// Skipping a key in the scan only saves work, so its list can have a limit.
constexpr std::size_t kMostSkippedKeys = 1000;

// With one topic for all rows, a refusal of the topic is no row's fault.
bool IsMessageError(const absl::Status& status, const OutboxLayout& layout) {
  const v1::Error::Code code = RefusalCode(status);
  if (code == v1::Error::INVALID_ARGUMENT || code == v1::Error::TOO_LARGE) return true;
  return layout.needs_topic &&
         (code == v1::Error::TOPIC_NOT_FOUND || code == v1::Error::PERMISSION_DENIED ||
          code == v1::Error::LIMIT_REACHED);
}

std::string NameOfRow(const BatchRow& row) { return "Row " + Shortened(NameOf(row.head.id), 100); }

std::string DescribeBlockedRows(const BatchRow& row) {
  if (row.head.key.empty()) return "";
  return ", and so do later rows with the key " + Shortened(NameOf(row.head.key), 100);
}

}  // namespace

absl::StatusOr<std::size_t> RowMover::MoveBatch(Outbox& outbox) {
  broker_failure_ = absl::OkStatus();
  Batch batch(outbox, defaults_);
  absl::Status status = batch.Find(batch_size_, pass_.position);
  if (status.ok() && !batch.is_empty()) {
    status = outbox.InTransaction([&] { return MoveRows(outbox, batch); });
  }
  ESCROW_RETURN_IF_ERROR(broker_failure_);
  // A lost database must not pass for an unreachable broker.
  if (!status.ok()) return absl::IsDataLoss(status) ? status : AsRefusal(status);

  for (const BatchRow& row : batch.rows()) Record(row);
  if (pass_.left > 0 && !batch.rows().empty()) pass_.position.after = batch.rows().back().head;
  return batch.rows().size();
}

void RowMover::StartNewPass() { last_pass_ = std::exchange(pass_, {}); }

absl::Status RowMover::MoveRows(Outbox& outbox, Batch& batch) {
  ESCROW_RETURN_IF_ERROR(batch.Read());
  while (true) {
    ESCROW_ASSIGN_OR_RETURN(const std::span<BatchRow> rows, batch.LoadNext());
    if (rows.empty()) return absl::OkStatus();
    ESCROW_RETURN_IF_ERROR(MoveLoaded(outbox, batch, rows));
  }
}

// Neither the broker nor the database says which row it objects to, so that is found by halving.
absl::Status RowMover::MoveLoaded(Outbox& outbox, Batch& batch, std::span<BatchRow> rows) {
  for (std::size_t most = rows.size(); !rows.empty();) {
    const std::span<BatchRow> next = rows.first(std::min(most, rows.size()));
    ESCROW_ASSIGN_OR_RETURN(const std::optional<std::string> objection, MoveTogether(outbox, next));
    if (!objection) {
      rows = rows.subspan(next.size());
      most = 2 * next.size();
    } else if (next.size() > 1) {
      most = next.size() / 2;
    } else {
      batch.MarkBad(next.front(), *objection);
      rows = rows.subspan(1);
    }
  }
  return absl::OkStatus();
}

// Moves all that are ready, or gives an objection and moves none. They are finished first, since a
// row that could be sent but not finished would be sent for ever.
absl::StatusOr<std::optional<std::string>> RowMover::MoveTogether(Outbox& outbox,
                                                                  std::span<const BatchRow> rows) {
  std::optional<std::string> objection;
  const std::vector<RowHead> heads = ReadyHeads(rows);
  if (heads.empty()) return objection;
  ESCROW_ASSIGN_OR_RETURN(objection, outbox.Finish(heads));
  if (objection) return objection;
  const absl::Status sent = Send(rows);
  if (!sent.ok() && !IsMessageError(sent, outbox.layout())) return broker_failure_ = sent;
  ESCROW_RETURN_IF_ERROR(sent.ok() ? outbox.Keep() : outbox.Undo());
  if (!sent.ok()) objection = std::string(sent.message());
  return objection;
}

absl::Status RowMover::Send(std::span<const BatchRow> rows) {
  v1::SendRequest request;
  for (const BatchRow& row : rows) {
    if (row.state == BatchRow::State::kReady) *request.add_messages() = row.event;
  }
  ESCROW_ASSIGN_OR_RETURN(const auto reply, client_.Call(&Broker::Send, request));
  int rank = 0;
  for (const BatchRow& row : rows) {
    if (row.state != BatchRow::State::kReady) continue;
    const bool duplicate = reply.placements().at(rank++).duplicate();
    ++(duplicate ? duplicates_ : sent_);
    if (duplicate) PrintNotice(NameOfRow(row) + " had been sent before.");
  }
  return absl::OkStatus();
}

void RowMover::Record(const BatchRow& row) {
  if (row.state == BatchRow::State::kReady) {
    ++pass_.finished;
    return;
  }
  ++pass_.left;
  if (row.state == BatchRow::State::kBad) RecordBad(row);
  if (row.state == BatchRow::State::kLocked) RecordLocked(row);
  // Half of the room is kept for the keys that are known to have more rows.
  const std::size_t room = kMostSkippedKeys / (row.state == BatchRow::State::kWaiting ? 1 : 2);
  auto& keys = pass_.position.skipped_keys;
  if (!row.head.key.empty() && keys.size() < room) keys.insert(row.head.exact_key);
}

void RowMover::RecordBad(const BatchRow& row) {
  if (++pass_.bad > RelayPass::kMostNamed) {
    if (pass_.bad == RelayPass::kMostNamed + 1 && last_pass_.bad <= RelayPass::kMostNamed)
      PrintNotice(
          absl::StrCat("More rows cannot be sent. Only ", RelayPass::kMostNamed, " are named."));
    return;
  }
  pass_.bad_rows[row.head.id] = row.cause;
  const auto earlier = last_pass_.bad_rows.find(row.head.id);
  if (earlier != last_pass_.bad_rows.end() && earlier->second == row.cause) return;
  // A cause may be whole sentences, or end in a statement.
  const bool ends = row.cause.ends_with('.') || row.cause.ends_with(';');
  PrintNotice(absl::StrCat(NameOfRow(row), " cannot be sent: ", row.cause, ends ? "" : ".",
                           " It stays until it is mended or deleted", DescribeBlockedRows(row),
                           "."));
}

void RowMover::RecordLocked(const BatchRow& row) {
  if (++pass_.locked > RelayPass::kMostNamed) return;
  const auto earlier = last_pass_.locked_rows.find(row.head.id);
  const int passes = earlier == last_pass_.locked_rows.end() ? 1 : std::min(earlier->second + 1, 3);
  pass_.locked_rows[row.head.id] = passes;
  // A brief lock, such as another relay's, is not worth a line.
  if (passes != 2) return;
  PrintNotice(
      absl::StrCat(NameOfRow(row),
                   " is locked by another transaction, or row security forbids changing it. "
                   "It waits",
                   DescribeBlockedRows(row), "."));
}

}  // namespace escrow::ctl
