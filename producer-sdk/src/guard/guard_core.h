// The order of a guarded transaction:
//
//   BEGIN; insert the id; the user's SQL; verify the id; Prepare; COMMIT; Commit at the broker
//
// `Run` on PostgreSQL saves a statement and a round trip:
//
//   BEGIN with the xid; the user's SQL; insert the id and verify the xid; Prepare; COMMIT; ...
//
// A check-back needs only that the id is inserted before the Prepare, since the broker does not
// know the id until then. If the broker is away, a write to the outbox takes the place of both
// calls.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "escrow/guard.h"
#include "producer-sdk/src/guard/background_pruner.h"
#include "producer-sdk/src/guard/guard_table.h"
#include "producer-sdk/src/guard/outbox.h"
#include "producer-sdk/src/guard/outbox_drainer.h"
#include "producer-sdk/src/producer_core.h"

namespace escrow::sdk {

// Thread-safe after `Attach`.
class GuardCore {
 public:
  // The options have been validated.
  GuardCore(std::shared_ptr<ProducerCore> producer, const GuardOptions& options);
  GuardCore(const GuardCore&) = delete;
  GuardCore& operator=(const GuardCore&) = delete;
  ~GuardCore();

  absl::Status Attach(bool create_table);

  Outcome RunOnce(Database& db, Isolation isolation, const Guard::Work& work);
  absl::StatusOr<Joined> Join(Database& db, const Guard::Work& work);
  Outcome Settle(const Joined& joined);
  absl::StatusOr<std::uint64_t> Prune();
  absl::StatusOr<OutboxBacklog> Backlog();

 private:
  Joined NewTransaction();
  // Everything between BEGIN and COMMIT.
  absl::Status Stage(Database& db, const GuardTable::Mark& mark, const Guard::Work& work,
                     Joined& transaction);
  Outcome AskDatabase(const Joined& transaction, absl::string_view occasion);
  Outcome TellBroker(const Joined& transaction, Outcome outcome);
  absl::StatusOr<Decided> Release(const std::string& id);
  void Abandon(const std::string& id);
  void PruneInTurn();
  std::uint64_t PruneNextPage();

  const std::shared_ptr<ProducerCore> producer_;
  // Shared with the checks that are running.
  const std::shared_ptr<GuardTable> table_;
  const std::chrono::milliseconds release_wait_;
  const bool auto_prune_;
  std::atomic<std::uint64_t> transactions_ = 0;
  Outbox outbox_;
  std::optional<BackgroundPruner> pruner_;
  std::optional<OutboxDrainer> drainer_;
  bool attached_ = false;
};

}  // namespace escrow::sdk
