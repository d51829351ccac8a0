// The table behind the guard and the inbox: unique keys, each with the time when it was inserted.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/database.h"
#include "sdk-common/src/sql/durability.h"

namespace escrow::sdk {

std::int64_t UnixMillis(std::chrono::system_clock::time_point time);

// Such as "id IN (?, ?)".
std::string IsOneOf(absl::string_view column, std::size_t count);

class KeyTable {
 public:
  using Keys = std::vector<std::string>;

  struct Row {
    std::string key;
    std::int64_t at_ms = 0;
  };

  // An expression that rides on a statement, to spare a round trip.
  struct Rider {
    // Empty for none.
    std::string sql;
    std::vector<std::string> parameters;
    // Its result.
    std::string value;
  };

  // Keys that begin with this are the table's own notes.
  static constexpr char kNotePrefix = '#';

  static absl::Status ValidateName(const std::string& name);
  static absl::Status ValidateHorizon(std::chrono::milliseconds horizon);

  explicit KeyTable(const std::string& name, bool check_durability = true)
      : name_(name), durability_(name, check_durability) {}

  const std::string& name() const { return name_; }
  const Durability& durability() const { return durability_; }

  // Unless it exists. Then `CheckDurability`.
  absl::Status Create(Database& db) const;
  // The same, for a table with more columns than `id`.
  absl::Status Create(Database& db, absl::string_view definition) const;

  // Fails if a power cut could undo a COMMIT to this table. See durability.h.
  absl::Status CheckDurability(Database& db) const;

  // False if the key is taken. If an open transaction has inserted it, waits for that to end.
  //
  // A key can be seen before its COMMIT is on disk. So the row of a taken key is written to, and a
  // durable COMMIT of this transaction makes the earlier one durable too.
  absl::StatusOr<bool> Insert(Database& db, const std::string& key,
                              std::int64_t at_least_ms = 0) const;

  // Those of the keys that the open transaction does not see. Also makes its COMMIT durable, or
  // fails.
  absl::StatusOr<Keys> Missing(Database& db, const Keys& keys, Rider* rider = nullptr) const;

  // For PostgreSQL: inserts `key`, and does what `Missing` does for `other`, in one statement.
  struct Insertion {
    // If not, the other fields and the rider say nothing.
    bool is_new = false;
    bool has_other = true;
    // The server's id of the open transaction.
    std::string xid;
  };
  absl::StatusOr<Insertion> InsertAndLookUp(Database& db, const std::string& key,
                                            const std::string& other, Rider& rider) const;

  // `where` is all that follows WHERE.
  absl::StatusOr<std::vector<Row>> Select(Database& db, absl::string_view where,
                                          const std::vector<std::string>& parameters) const;

  // Locks those of the keys that exist and that nobody else has locked.
  absl::StatusOr<std::vector<Row>> TryLock(Database& db, const Keys& keys) const;

  // Gives the keys the present time, and inserts those that are missing.
  absl::Status Renew(Database& db, const Keys& keys) const;

  // Counts those that existed.
  absl::StatusOr<std::uint64_t> Delete(Database& db, const Keys& keys) const;

  // Runs a statement in which $0 stands for the table.
  absl::StatusOr<SqlResult> Execute(Database& db, absl::string_view sql,
                                    const std::vector<std::string>& parameters = {}) const;

 private:
  std::string name_;
  Durability durability_;
};

}  // namespace escrow::sdk
