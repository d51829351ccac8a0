// Moves rows from an outbox to the broker, a batch at a time.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tools/escrowctl/client.h"
#include "tools/escrowctl/relay/outbox.h"
#include "tools/escrowctl/relay/row_event.h"

namespace escrow::ctl {

// A row is finished only once the broker has confirmed it. If anything fails in between, it is sent
// again as the same event, which the broker drops.
//
// A row that cannot be sent is named on standard error and stays in the table, and so do the later
// rows with its key.
class RowMover {
 public:
  RowMover(Client& client, EventDefaults defaults, std::uint64_t batch_size)
      : client_(client), defaults_(std::move(defaults)), batch_size_(batch_size) {}

  // Gives how many rows it found. Failures are as in `Outbox`.
  absl::StatusOr<std::size_t> MoveBatch(Outbox& outbox);
  // Makes the next batch try the bad rows again. Only a new cause is named again.
  void RetryBadRows();

  std::uint64_t sent() const { return sent_; }
  std::uint64_t duplicates() const { return duplicates_; }
  // The cause for each id.
  const std::map<std::string, std::string>& bad_rows() const { return bad_rows_; }

 private:
  bool IsHeldBack(const OutboxRow& row) const { return row.key && held_keys_.contains(*row.key); }
  absl::Status SetAside(const OutboxRow& row, const absl::Status& cause);
  absl::Status Send(std::span<const v1::Message> messages);
  absl::StatusOr<std::vector<std::string>> SendRows(const std::vector<OutboxRow>& rows,
                                                    const OutboxLayout& layout);
  void WarnOfRandomOrder(const OutboxRow& row, const OutboxLayout& layout);

  Client& client_;
  const EventDefaults defaults_;
  const std::uint64_t batch_size_;
  std::map<std::string, std::string> bad_rows_;
  std::map<std::string, std::string> earlier_bad_rows_;
  std::set<std::string> held_keys_;
  // The first row of the last batch, if none of its rows could be finished.
  std::string unfinished_;
  bool warned_of_order_ = false;
  std::uint64_t sent_ = 0;
  std::uint64_t duplicates_ = 0;
};

}  // namespace escrow::ctl
