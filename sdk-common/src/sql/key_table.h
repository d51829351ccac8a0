// The table behind the guard and the inbox: unique keys, each with the time when it was inserted.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/database.h"

namespace escrow::sdk {

std::int64_t UnixMillis(std::chrono::system_clock::time_point time);

class KeyTable {
 public:
  using Keys = std::vector<std::string>;

  // Keys that begin with this are the table's own notes, and are never pruned.
  static constexpr char kNotePrefix = '#';

  static absl::Status ValidateName(const std::string& name);
  static absl::Status ValidateHorizon(std::chrono::milliseconds horizon);

  explicit KeyTable(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }

  // Unless it exists.
  absl::Status Create(Database& db) const;

  // False if the key is taken. If an open transaction has inserted it, waits for that to end.
  absl::StatusOr<bool> Insert(Database& db, const std::string& key) const;

  // Those of the keys that the open transaction does not see.
  absl::StatusOr<Keys> Missing(Database& db, const Keys& keys) const;

  // Deletes, a few at a time, those keys from before `cutoff_ms` that `select` lets go. Counts
  // them.
  absl::StatusOr<std::uint64_t> Prune(
      Database& db, std::int64_t cutoff_ms,
      const std::function<absl::StatusOr<Keys>(Keys old)>& select) const;

  // Runs a statement in which $0 stands for the table.
  absl::StatusOr<SqlResult> Execute(Database& db, absl::string_view sql,
                                    const std::vector<std::string>& parameters = {}) const;

 private:
  absl::StatusOr<Keys> FirstColumn(Database& db, absl::string_view sql,
                                   const std::vector<std::string>& parameters) const;
  absl::Status Delete(Database& db, const Keys& keys) const;

  std::string name_;
};

}  // namespace escrow::sdk
