// The next rows of an outbox, and which of them may go.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/escrowctl/relay/outbox.h"
#include "tools/escrowctl/relay/row_event.h"

namespace escrow::ctl {

struct BatchRow {
  enum class State : std::uint8_t {
    kReady,
    // Somebody else has locked or changed it since the scan.
    kLocked,
    kBad,
    // Behind an earlier row with its key.
    kWaiting,
  };

  RowHead head;
  State state = State::kReady;
  // Why it is bad.
  std::string cause;
  // Only while it is loaded.
  v1::Message event;
};

// A row is ready only if every earlier unsent row with its key is ready too, and in this batch. The
// database is asked about that, so it holds however many rows were passed, and for a row that
// commits behind the position. A batch lives within one transaction.
class Batch {
 public:
  Batch(Outbox& outbox, const EventDefaults& defaults) : outbox_(outbox), defaults_(defaults) {}

  // Chooses the next rows, in a transaction of its own. All that follows is for the next one.
  absl::Status Find(std::uint64_t limit, const ScanPosition& position);
  bool is_empty() const { return scanned_.empty(); }

  // A read-only outbox keeps the rows that would have gone, so there only the rows of this batch
  // make others wait.
  absl::Status Read();

  // Drops the events of the last rows, and makes those of the next few mebibytes. Empty at the end.
  absl::StatusOr<std::span<BatchRow>> LoadNext();

  // Makes one of its rows bad, and has the later ones with that key wait.
  void MarkBad(BatchRow& row, const std::string& cause);

  // In order.
  const std::vector<BatchRow>& rows() const { return rows_; }

 private:
  absl::Status CheckOrder();

  Outbox& outbox_;
  const EventDefaults& defaults_;
  std::vector<RowHead> scanned_;
  // Their COMMITs are on the database's disk.
  bool is_durable_ = false;
  std::vector<BatchRow> rows_;
  std::span<BatchRow> loaded_;
  std::size_t next_ = 0;
};

std::vector<RowHead> ReadyHeads(std::span<const BatchRow> rows);

}  // namespace escrow::ctl
