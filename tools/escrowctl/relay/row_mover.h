// Moves rows from an outbox to the broker, a batch at a time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/escrowctl/client/client.h"
#include "tools/escrowctl/relay/batch.h"

namespace escrow::ctl {

// One walk through the table from its start, and the rows that it has left there.
struct RelayPass {
  // Of bad rows, and of locked ones. Those beyond are passed all the same.
  static constexpr std::size_t kMostNamed = 1000;

  // At the start for as long as no row has been left, so that a late commit is found at once.
  ScanPosition position;
  std::uint64_t finished = 0;
  std::uint64_t left = 0;
  std::uint64_t bad = 0;
  std::uint64_t locked = 0;
  // By id: the cause, and in how many passes running the row was locked.
  std::map<std::string, std::string> bad_rows;
  std::map<std::string, int> locked_rows;
};

// A row's deletion or mark is committed only once the broker has confirmed the row. If anything
// fails in between, it is sent again as the same event, which the broker drops.
//
// A row that is bad or locked is named on standard error and stays in the table, and so do the
// later rows with its key.
class RowMover {
 public:
  RowMover(Client& client, EventDefaults defaults, std::uint64_t batch_size)
      : client_(client), defaults_(std::move(defaults)), batch_size_(batch_size) {}

  // Gives how many rows it found. Failures are as in `Outbox`.
  absl::StatusOr<std::size_t> MoveBatch(Outbox& outbox);
  // Makes the next batch begin with the rows that were left. Only a new cause is named again.
  void StartNewPass();

  const RelayPass& pass() const { return pass_; }
  std::uint64_t sent() const { return sent_; }
  std::uint64_t duplicates() const { return duplicates_; }

 private:
  absl::Status MoveRows(Outbox& outbox, Batch& batch);
  absl::Status MoveLoaded(Outbox& outbox, Batch& batch, std::span<BatchRow> rows);
  absl::StatusOr<std::optional<std::string>> MoveTogether(Outbox& outbox,
                                                          std::span<const BatchRow> rows);
  absl::Status Send(std::span<const BatchRow> rows);
  void Record(const BatchRow& row);
  void RecordBad(const BatchRow& row);
  void RecordLocked(const BatchRow& row);

  Client& client_;
  const EventDefaults defaults_;
  const std::uint64_t batch_size_;
  RelayPass pass_;
  RelayPass last_pass_;
  // What the broker said, if that is why the last batch failed.
  absl::Status broker_failure_;
  std::uint64_t sent_ = 0;
  std::uint64_t duplicates_ = 0;
};

}  // namespace escrow::ctl
