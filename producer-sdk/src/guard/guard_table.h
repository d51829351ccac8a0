// The guard's side of the database: whether a transaction committed is whether its id is there.
//
// Beside the ids, the table holds notes. "#database UUID" names the database, and goes if the table
// is emptied. "#pruned" has the time before which a missing id proves nothing. pruning.h and
// outbox_table.h add one each.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/check.h"
#include "escrow/guard.h"
#include "producer-sdk/src/guard/connection_pool.h"
#include "producer-sdk/src/guard/outbox_table.h"
#include "sdk-common/src/sql/key_table.h"
#include "sdk-common/src/sql/pruning.h"

namespace escrow::sdk {

// Thread-safe after `Open`.
class GuardTable {
 public:
  using Ids = KeyTable::Keys;
  // Gives those of the ids that the broker no longer waits on.
  using FindDecided = std::function<absl::StatusOr<Ids>(const Ids&)>;

  // The options have been validated.
  explicit GuardTable(const GuardOptions& options);

  // Reads the database's id, or gives it one.
  absl::Status Open(bool create);
  void Close() { pool_.Close(); }

  const std::string& database_id() const { return database_id_; }
  Dialect dialect() const { return dialect_; }

  // What shows after the work that the transaction from before it is still the open one:
  // PostgreSQL's id of that transaction, or if this is empty, the guard's id in the table.
  struct Mark {
    std::string xid;
  };

  // The steps before and after a business transaction's work. After `Verify`, `id` is in the table.
  // `Begin` is for a transaction that the guard ends. No savepoint can come before its mark.
  static absl::StatusOr<Mark> Begin(Database& db, Isolation isolation);
  absl::Status Enter(Database& db, const Mark& mark, const std::string& id) const;
  absl::Status Verify(Database& db, const Mark& mark, const std::string& id,
                      KeyTable::Rider& rider) const;

  // After that transaction has been rolled back: whether its work had committed it.
  bool WasCommitted(Database& db, const std::string& id) const;

  // How the transaction ended that had entered `id` by the time `entered_by`. Waits for it to end.
  // "Commit" means that it is on disk.
  Verdict Judge(const std::string& id, std::chrono::system_clock::time_point entered_by) {
    return Judge(id, entered_by, /*is_prepared=*/false);
  }
  // The same. A check shows that the broker has the messages, so it takes them out of the outbox.
  Verdict Answer(const Check& check) {
    return Judge(check.id, check.prepared_at, /*is_prepared=*/true);
  }

  const OutboxTable& outbox() const { return outbox_; }
  // True from the first time that `FindOutbox` succeeds.
  bool has_outbox() const { return has_outbox_; }
  absl::Status CreateOutbox();
  absl::Status FindOutbox();
  absl::StatusOr<OutboxTable::Count> CountOutbox();
  absl::StatusOr<OutboxTable::Payloads> ReadFromOutbox(const Ids& ids);
  // Durably deletes the rows of transactions that the broker has, and counts them.
  absl::StatusOr<std::uint64_t> TakeOutOfOutbox(const Ids& ids);

  // These run `job` on one of the guard's connections: as it is, seeing only what is committed, and
  // in a transaction.
  absl::Status Read(const ConnectionPool::Job& job);
  absl::Status ReadCommitted(const ConnectionPool::Job& job);
  absl::Status Write(std::uint32_t max_attempts, const ConnectionPool::Job& job);

  // Both count the ids that they delete: of the whole table, or of its next page.
  absl::StatusOr<std::uint64_t> Prune(const FindDecided& find_decided);
  absl::StatusOr<std::uint64_t> PruneNextPage(const FindDecided& find_decided);

 private:
  absl::Status ReadDatabaseId(Database& db);
  absl::Status NameDatabase(Database& db);
  Verdict Judge(const std::string& id, std::chrono::system_clock::time_point entered_by,
                bool is_prepared);
  absl::StatusOr<Verdict> Probe(Database& db, const std::string& id,
                                std::chrono::system_clock::time_point entered_by,
                                bool is_prepared) const;
  absl::Status IdTaken(const std::string& id) const;
  absl::Status WrongDatabase() const;
  absl::Status NotePruned(Database& db, std::int64_t before_ms) const;
  absl::StatusOr<std::uint64_t> Forget(const KeyPage& page, const FindDecided& find_decided,
                                       std::uint32_t max_attempts);
  OldKeys OldIds() const;
  std::int64_t HorizonMillis() const;

  const KeyTable table_;
  const OutboxTable outbox_;
  std::atomic<bool> has_outbox_ = false;
  const std::chrono::milliseconds horizon_;
  ConnectionPool pool_;
  std::string database_id_;
  Dialect dialect_{};
};

}  // namespace escrow::sdk
