// The guard's side of the database: whether a transaction committed is whether its id is there.
//
// Beside the ids, the table holds two notes. "#database UUID" names the database, and goes if the
// table is emptied. "#pruned" has the time before which a missing id proves nothing.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/check.h"
#include "escrow/guard.h"
#include "producer-sdk/src/guard/connection_pool.h"
#include "sdk-common/src/sql/key_table.h"

namespace escrow::sdk {

// Thread-safe after `Open`.
class GuardTable {
 public:
  using Ids = KeyTable::Keys;

  // The options have been validated.
  explicit GuardTable(const GuardOptions& options);

  // Reads the database's id, or gives it one.
  absl::Status Open(bool create);
  void Close() { pool_.Close(); }

  const std::string& database_id() const { return database_id_; }

  // The first and last statements of a business transaction.
  absl::Status Enter(Database& db, const std::string& id) const;
  absl::Status Verify(Database& db, const std::string& id) const;

  // How the transaction ended that had entered `id` by the time `entered_by`. Waits for it to end.
  Verdict Judge(const std::string& id, std::chrono::system_clock::time_point entered_by);

  // `undecided` gives those of the ids that must stay.
  absl::StatusOr<std::uint64_t> Prune(
      const std::function<absl::StatusOr<Ids>(const Ids&)>& undecided);

 private:
  absl::Status ReadDatabaseId(Database& db);
  absl::StatusOr<Verdict> Probe(Database& db, const std::string& id,
                                std::chrono::system_clock::time_point entered_by) const;
  std::int64_t HorizonMillis() const;

  const KeyTable table_;
  const std::chrono::milliseconds horizon_;
  ConnectionPool pool_;
  std::string database_id_;
};

}  // namespace escrow::sdk
