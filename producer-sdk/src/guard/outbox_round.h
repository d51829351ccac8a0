// One pass over the outbox. A transaction's rows go after the broker has its halves, and before
// anybody commits those. So any number of instances may do this at once, and die at any step.
#pragma once

#include <cstdint>
#include <future>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "producer-sdk/src/guard/outbox.h"

namespace escrow::sdk {

class OutboxRound {
 public:
  // The broker gave `op_offset` before this round reads anything.
  OutboxRound(ProducerCore& producer, GuardTable& table, Outbox& outbox, std::uint64_t op_offset,
              std::stop_token stop)
      : producer_(producer),
        table_(table),
        outbox_(outbox),
        op_offset_(op_offset),
        stop_(std::move(stop)) {}

  // Every transaction that came before a row up to `last_seq` had ended when that was read, so no
  // page shows a transaction without them.
  absl::Status Run(std::int64_t last_seq);
  bool has_sent() const { return has_sent_; }

 private:
  using Waiting = OutboxTable::Waiting;
  using Batch = std::vector<const Waiting*>;

  struct Attempt {
    const Waiting* transaction;
    std::future<absl::Status> reply;
  };

  absl::Status SendPage(const std::vector<Waiting>& page);
  absl::Status SendBatch(const Batch& batch);
  absl::StatusOr<std::vector<Attempt>> Prepare(const Batch& batch);
  absl::Status Commit(const Batch& taken);
  void NoteRefusal(const Waiting& transaction, const absl::Status& refusal);
  // If it may not go in this round, neither may later ones with any of its keys.
  bool PassOver(const Waiting& transaction);
  void Block(const Waiting& transaction);

  ProducerCore& producer_;
  GuardTable& table_;
  Outbox& outbox_;
  const std::uint64_t op_offset_;
  const std::stop_token stop_;
  absl::flat_hash_set<std::string> blocked_keys_;
  // The first of those, whose rows the database passes over.
  std::vector<std::string> unread_keys_;
  bool has_sent_ = false;
  bool has_warned_ = false;
};

// Whether the reply has come by the deadline, and before a stop.
template <typename Reply>
bool AwaitReply(const std::future<Reply>& reply, Clock::time_point deadline,
                const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kSlice(20);
  while (reply.wait_for(kSlice) != std::future_status::ready) {
    if (stop.stop_requested() || Clock::now() >= deadline) return false;
  }
  return true;
}

}  // namespace escrow::sdk
