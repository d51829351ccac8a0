// SQL and sends that both happen or neither, with no check callback to write.
//
//   auto guard = escrow::Guard::Attach(producer, {.connect = [&] { return PQconnectdb(dsn); },
//                                                 .create_table = true}).value();
//   escrow::Outcome placed = guard.Run(db, [&](escrow::Transaction& txn) -> absl::Status {
//     absl::StatusOr<std::string> number = InsertOrder(db, order);
//     if (!number.ok()) return number.status();
//     return txn.Send({.topic = "orders", .body = ToJson(order), .keys = {*number}});
//   });
//
// Include escrow/postgres.h, escrow/mysql.h or escrow/sqlite.h too.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/database.h"
#include "escrow/outcome.h"
#include "escrow/producer.h"
#include "escrow/transaction.h"

namespace escrow {

namespace sdk {
class GuardCore;
}  // namespace sdk

struct GuardOptions {
  // Opens the guard's own connections, which answer check-backs. It is called on any thread, and
  // must lead to the primary of the database that the work uses.
  Connector connect;
  // Makes the guard's table and its outbox if they are missing.
  bool create_table = false;
  // A-Z a-z 0-9 _ and `.`. The outbox has this name with "_outbox" added.
  std::string table = "escrow_guard";
  // Opened when first needed. 1 to 64.
  std::uint32_t max_connections = 4;
  // How long a check waits for an open transaction before it answers "unknown". 1 ms to 1 minute.
  std::chrono::milliseconds lock_timeout = std::chrono::seconds(1);
  // How long a committed transaction waits for the broker to confirm the release. 0 to 1 hour.
  std::chrono::milliseconds release_wait = std::chrono::seconds(2);
  // How long ids are kept, 1 s to 100 years. An id stays for as long as the broker waits on it. A
  // check of an older half that finds no id answers "unknown".
  std::chrono::milliseconds horizon = std::chrono::days(30);
  // Prunes 256 rows of the table for every 64 commits.
  bool auto_prune = true;
  // Refuses a database whose commits a power cut could undo. Turn it off if the storage is durable
  // by other means, or the data does not matter.
  bool check_durability = true;
  // How long a transaction waits for the broker before its messages go into the outbox instead.
  // 1 ms to 1 hour.
  std::chrono::milliseconds prepare_timeout = std::chrono::seconds(1);
  // A transaction that would take the outbox beyond either is not done, as `kOutboxFull`.
  std::uint64_t max_outbox_messages = 1'000'000;
  std::uint64_t max_outbox_bytes = std::uint64_t{1} << 30;
  // Hears, on any thread, that the outbox is missing or that something is stuck in it. Without it,
  // the text goes to standard error.
  std::function<void(const std::string&)> on_warning;
};

// What waits in the outbox, for all instances together.
struct OutboxBacklog {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  // Those that the broker has refused. The table's column `refusal` says why.
  std::uint64_t refused = 0;
  // When the oldest was written.
  std::optional<std::chrono::system_clock::time_point> oldest;
};

// The guard's part in a transaction that the caller ends. See `Guard::Join`.
class Joined {
 public:
  const std::string& id() const { return id_; }

 private:
  friend class sdk::GuardCore;

  std::string id_;
  std::string database_id_;
  std::chrono::system_clock::time_point began_at_;
  bool prepared_ = false;
  bool in_outbox_ = false;
};

// Thread-safe: share one across the process. While it exists, its producer answers the check-backs
// of every instance of the service, and it sends what any of them has left in the outbox. A
// producer may have a guard for each of several databases.
class Guard {
 public:
  // Does SQL on the connection given to `Run` or `Join`, and sends up to 1,024 messages of 8 MiB
  // together. It returns the first error that it meets, and neither commits nor rolls back.
  // An exception counts as an error. It may run more than once: see `RunOptions`.
  using Work = std::function<absl::Status(Transaction&)>;

  // Fails unless the database can be reached, has the table, and can commit durably.
  static absl::StatusOr<Guard> Attach(Producer& producer, const GuardOptions& options);

  // A guard that has been moved from may only be assigned to or destroyed.
  Guard(Guard&& other) noexcept;
  Guard& operator=(Guard&& other) noexcept;
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  // Waits for the checks that it is answering, and for a step of pruning.
  ~Guard();

  // Runs `work` on this thread, in a new transaction on `db`, and commits if it returns OK.
  Outcome Run(const DatabaseRef& db, const Work& work, const RunOptions& options = {});

  // Runs `work` once, in the transaction that is open on `db`, and leaves its messages with the
  // broker as halves, or in the outbox. After an error, roll back. Otherwise end the transaction
  // either way, and call `Settle`; without that call, the check-back does the same a few seconds
  // later.
  absl::StatusOr<Joined> Join(const DatabaseRef& db, const Work& work);

  // Finds out from the database how the transaction ended, and tells the broker.
  Outcome Settle(const Joined& joined);

  // Does at once what `auto_prune` does over time: deletes the ids that are older than the horizon
  // and that the broker no longer waits on. Counts them.
  absl::StatusOr<std::uint64_t> Prune();

  // Asks the database. A guard without an outbox has no backlog.
  absl::StatusOr<OutboxBacklog> Backlog();

 private:
  explicit Guard(std::unique_ptr<sdk::GuardCore> core);

  std::unique_ptr<sdk::GuardCore> core_;
};

}  // namespace escrow
