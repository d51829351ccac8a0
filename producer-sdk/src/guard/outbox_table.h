// The table in which messages wait that the broker could not take: one row for each.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "escrow/guard.h"
#include "escrow/v1/producer.pb.h"
#include "sdk-common/src/sql/key_table.h"

namespace escrow::sdk {

class OutboxTable {
 public:
  using Ids = std::vector<std::string>;

  // Begins the `refusal` of a transaction that must not be sent again: the broker would take it for
  // a new one once it has forgotten the rollback. No later refusal replaces it.
  static constexpr const char* kRolledBack = "rolled back: ";

  struct Count {
    OutboxBacklog backlog;
    std::int64_t last_seq = 0;
  };

  // A transaction, without its messages.
  struct Waiting {
    std::string id;
    std::string group;
    std::vector<std::string> order_keys;
    std::uint64_t bytes = 0;
    std::string refusal;
  };

  struct Page {
    // In the order in which they were written.
    std::vector<Waiting> transactions;
    std::int64_t last_seq = 0;
  };

  // Each transaction's messages, encoded and in order.
  using Payloads = std::map<std::string, std::vector<std::string>>;

  OutboxTable(const std::string& guard_table, bool check_durability);

  const std::string& name() const { return table_.name(); }
  // Databases cut or refuse a longer one.
  bool has_legal_name() const;

  absl::Status Create(Database& db) const;
  // Fails unless the table can be read, and is durable.
  absl::Status Check(Database& db) const;
  absl::StatusOr<Count> CountRows(Database& db) const;

  // In the transaction whose messages they are.
  absl::Status Insert(Database& db, const std::string& group,
                      const v1::PrepareRequest& transaction) const;

  // An expression that is 'yes' if a message waits with one of the transaction's ordering keys, and
  // otherwise 'no', or 'maybe' if it is read from a snapshot. Empty if there are no such keys.
  KeyTable::Rider LookUpKeys(Dialect dialect, const v1::PrepareRequest& transaction) const;

  // The transactions that have one of the next rows after `after_seq`, up to `last_seq`. Rows with
  // one of `blocked_keys` do not count.
  absl::StatusOr<Page> ReadPage(Database& db, std::int64_t after_seq, std::int64_t last_seq,
                                const std::vector<std::string>& blocked_keys) const;
  // Finds nothing unless the guard's table has `database_note`.
  absl::StatusOr<Payloads> ReadMessages(Database& db, const Ids& ids,
                                        const std::string& database_note) const;
  static absl::Status Decode(const std::vector<std::string>& payloads,
                             v1::PrepareRequest& transaction);

  absl::Status NoteRefusal(Database& db, const std::string& id, const std::string& refusal) const;
  // Counts the rows.
  absl::StatusOr<std::uint64_t> Delete(Database& db, const Ids& ids) const {
    return table_.Delete(db, ids);
  }

 private:
  absl::Status InsertRow(Database& db, const std::string& group,
                         const v1::PrepareRequest& transaction, int part) const;

  KeyTable guard_table_;
  KeyTable table_;
};

}  // namespace escrow::sdk
