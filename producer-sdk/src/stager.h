// The client's side of one transaction of many operations. See `StagedTransaction`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/producer.h"
#include "producer-sdk/src/producer_core.h"

namespace escrow::sdk {

// Holds at most one request's worth of operations, and has at most one request under way, so the
// broker gets them in order and none can be overtaken by the commit.
class Stager {
 public:
  Stager(std::shared_ptr<ProducerCore> core, const TransactionOptions& options);
  Stager(const Stager&) = delete;
  Stager& operator=(const Stager&) = delete;
  ~Stager();

  // Taken when first needed: the broker refuses an id that has fallen too far behind its
  // successors.
  const std::string& id();

  absl::Status Send(Message message);
  absl::Status Ack(const Receipt& receipt);
  absl::Status Flush();
  absl::StatusOr<Decided> Commit();
  absl::StatusOr<Prepared> Prepare(const PrepareOptions& options);
  absl::StatusOr<Decided> Rollback(const RollbackOptions& options);
  // Whether the last `Rollback` could not reach the broker, while a commit is in doubt.
  bool awaits_answer() const { return awaits_answer_; }

  // Fails unless operations can still be added, as far as this side can tell or has cause to ask.
  absl::Status CheckOpen();

  // Rolls back without waiting, and has later calls repeat `cause`, which it returns.
  absl::Status Fail(absl::Status cause);

 private:
  std::uint32_t gathered() const { return part_.messages_size() + part_.receipts_size(); }
  absl::Status MakeRoom(std::size_t bytes);
  absl::Status StageGathered();
  absl::StatusOr<Decided> Stage(v1::StageRequest::Then then, std::chrono::milliseconds wait);
  std::chrono::milliseconds TimeLeft() const;
  absl::StatusOr<Decided> AskForRollback(bool keep_leases);
  Request RollbackRequest(bool keep_leases) const;
  // The broker gives back only the messages whose acks it has.
  void GiveBackUnstaged();

  const std::shared_ptr<ProducerCore> core_;
  const std::chrono::milliseconds timeout_;
  std::string id_;
  Clock::time_point deadline_ = kNever;
  // What has been gathered, and how much was staged before it.
  v1::StageRequest part_;
  std::size_t part_bytes_ = 0;
  // The session's count when the last request was made.
  std::uint64_t streams_lost_ = 0;
  // Why nothing can be added. OK while it is open.
  absl::Status ended_;
  // A commit has or may have taken effect, and `part_` is kept to repeat it.
  bool commit_sent_ = false;
  bool awaits_answer_ = false;
};

}  // namespace escrow::sdk
