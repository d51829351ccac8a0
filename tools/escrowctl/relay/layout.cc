#include "tools/escrowctl/relay/layout.h"

#include "absl/strings/str_join.h"
#include "common/status_macros.h"
#include "tools/escrowctl/cli/failure.h"

namespace escrow::ctl {
namespace {

absl::Status FindColumns(OutboxLayout& layout, const Table& table) {
  using Names = std::vector<std::string>;
  Names all;
  for (const TableColumn& column : table.columns) all.push_back(column.name);
  absl::Status status;
  const auto find = [&](std::string& column, const char* flag, const Names& usual, bool required) {
    const Names wanted = column.empty() ? usual : Names{column};
    for (const std::string& name : wanted) {
      if (const TableColumn* found = table.Find(name)) {
        column = found->name;
        return;
      }
    }
    if (column.empty() && !required) return;
    status.Update(Refused("the table ", layout.table, " has no column ",
                          absl::StrJoin(wanted, " or "), ". Give ", flag,
                          " one of: ", absl::StrJoin(all, ", "), "."));
  };
  find(layout.id, "--id-column", {"id"}, true);
  find(layout.payload, "--payload-column", {"payload"}, true);
  if (layout.needs_topic) {
    find(layout.topic, "--topic a name, or --topic-column",
         {"topic", "aggregatetype", "aggregate_type"}, true);
  }
  find(layout.type, "--type-column", {"type", "event_type"}, false);
  if (!layout.unordered) find(layout.key, "--key-column", {"aggregateid", "aggregate_id"}, false);
  find(layout.order, "--order-column", {}, false);
  find(layout.headers, "--headers-column", {}, false);
  find(layout.status, "--status-column", {}, false);
  find(layout.sent_flag, "--sent-flag-column", {}, false);
  find(layout.sent_at, "--sent-at-column", {}, false);
  for (std::string& property : layout.properties) find(property, "--property-column", {}, true);
  return status;
}

absl::Status CheckMarks(const OutboxLayout& layout, const Table& table) {
  if (!layout.sent_flag.empty()) {
    // MySQL's booleans are integers. It would take any word for false, and overwrite it.
    const TableColumn& flag = *table.Find(layout.sent_flag);
    if (flag.kind != TableColumn::Kind::kBoolean &&
        (table.is_postgres() || flag.kind != TableColumn::Kind::kInteger)) {
      return Refused("--sent-flag-column: ", flag.name, " is of the type ", flag.type,
                     ", not a boolean. For other values, use --status-column.");
    }
  } else if (layout.status.empty() && !layout.sent_at.empty() &&
             !table.Find(layout.sent_at)->nullable) {
    return Refused("--sent-at-column: ", layout.sent_at,
                   " is never NULL, so no row would count as unsent.");
  }
  return absl::OkStatus();
}

const TableColumn* FindAutoIncrement(const OutboxLayout& layout, const Table& table) {
  const auto fits = [](const TableColumn& column) {
    return column.auto_increment && column.kind == TableColumn::Kind::kInteger;
  };
  if (const TableColumn* id = table.Find(layout.id); fits(*id)) return id;
  for (const TableColumn& column : table.columns) {
    if (fits(column) && column.name != layout.key) return &column;
  }
  return nullptr;
}

absl::Status ChooseOrder(OutboxLayout& layout, const Table& table) {
  const TableColumn* column =
      layout.order.empty() ? FindAutoIncrement(layout, table) : table.Find(layout.order);
  if (column != nullptr && column->kind != TableColumn::Kind::kInteger) {
    return Refused("--order-column: ", column->name, " is of the type ", column->type,
                   ". Only an integer keeps rows in order: times repeat and step back, and UUIDs "
                   "are random. ",
                   layout.unordered ? "Leave the flag out." : AdviceOnOrder(layout, table));
  }
  if (column != nullptr) layout.order = column->name;
  if (layout.unordered) return absl::OkStatus();

  const TableColumn& candidate = column != nullptr ? *column : *table.Find(layout.id);
  if (!candidate.cached_sequence.empty()) {
    return Refused("each connection takes a range of numbers for ", candidate.name,
                   " in advance, so they do not tell the order of rows. Run: ALTER SEQUENCE ",
                   candidate.cached_sequence, " CACHE 1;");
  }
  if (column != nullptr) return absl::OkStatus();
  return Refused("no column of ", layout.table,
                 " tells the order in which rows were inserted. If the service itself counts up "
                 "an integer for each key, name it with --order-column. If order does not matter, "
                 "pass --unordered. ",
                 AdviceOnOrder(layout, table));
}

}  // namespace

absl::StatusOr<OutboxLayout> ResolveLayout(OutboxLayout layout, const Table& table) {
  ESCROW_RETURN_IF_ERROR(FindColumns(layout, table));
  ESCROW_RETURN_IF_ERROR(CheckMarks(layout, table));
  ESCROW_RETURN_IF_ERROR(ChooseOrder(layout, table));
  return layout;
}

std::string AdviceOnOrder(const OutboxLayout& layout, const Table& table) {
  const TableColumn* numbered = FindAutoIncrement(layout, table);
  if (numbered != nullptr && numbered->name != layout.order) {
    return absl::StrCat("Leave out --order-column, and rows go by ", numbered->name,
                        ", which the database numbers.");
  }
  std::string name = "seq";
  while (table.Find(name) != nullptr) name.insert(0, "outbox_");
  // Invisible, it leaves an INSERT without a list of columns working.
  return absl::StrCat(
      "To have the database number the rows, add a column",
      layout.order.empty() ? "" : " and leave out --order-column",
      ". Do so while no row waits, since it cannot know the order of those. Run: ALTER TABLE ",
      table.quoted_name, " ADD COLUMN ", name,
      table.is_postgres() ? " BIGINT GENERATED ALWAYS AS IDENTITY UNIQUE;"
                          : " BIGINT NOT NULL AUTO_INCREMENT UNIQUE INVISIBLE;");
}

}  // namespace escrow::ctl
