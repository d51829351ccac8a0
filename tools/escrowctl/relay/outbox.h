// An application's outbox table. All of the relay's SQL is here.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "escrow/database.h"

namespace escrow::ctl {

// Names as the user gave them. A column that is left empty is looked for under its usual names.
struct OutboxLayout {
  // NAME or SCHEMA.NAME.
  std::string table = "outbox";
  std::string id;
  std::string topic;
  std::string type;
  std::string key;
  std::string payload;
  std::string order;
  std::vector<std::string> properties;
  // With one of these, sent rows are marked instead of deleted.
  std::string sent_at;
  std::string sent_flag;
  // Delete them even if the table seems to have a mark.
  bool deletes = false;
  bool needs_topic = true;
  bool unordered = false;
};

struct OutboxRow {
  using Value = std::optional<std::string>;

  std::string id;
  Value topic;
  Value type;
  Value key;
  // It is not fetched if it is far too large.
  Value payload;
  bool oversized = false;
  // As in the layout.
  std::vector<Value> properties;
};

// A failure with the code kDataLoss means that going on could lose rows. After any other, open
// anew.
class Outbox {
 public:
  // Fails unless the columns exist, and rows may be read and finished.
  static absl::StatusOr<Outbox> Open(const std::string& url, OutboxLayout layout);

  // With the names of the columns that were found.
  const OutboxLayout& layout() const { return layout_; }

  // The first of all committed rows that are unsent, apart from those with these ids or keys.
  // No position is kept, so a row is found however late it commits.
  absl::StatusOr<std::vector<OutboxRow>> Read(std::uint64_t limit,
                                              const std::vector<std::string>& skipped_ids,
                                              const std::vector<std::string>& skipped_keys);

  // Deletes or marks the rows. Gives how many were still unsent.
  absl::StatusOr<std::uint64_t> Finish(const std::vector<std::string>& ids);

 private:
  Outbox(std::unique_ptr<Database> database, OutboxLayout layout)
      : database_(std::move(database)), layout_(std::move(layout)) {}

  absl::Status FindColumns();
  bool is_postgres() const { return database_->dialect() == Dialect::kPostgres; }
  std::string Quoted(const std::string& name) const;
  std::string QuotedTable() const;
  std::string SelectList() const;
  std::string IsUnsent() const;
  // A statement that ends in a condition, for another to be added.
  std::string FinishUnsent() const;

  std::unique_ptr<Database> database_;
  OutboxLayout layout_;
};

}  // namespace escrow::ctl
