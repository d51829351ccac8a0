#include "tools/escrowctl/relay/outbox.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/status_macros.h"
#include "escrow/database_url.h"
#include "tools/escrowctl/events/message_limits.h"
#include "tools/escrowctl/failure.h"

namespace escrow::ctl {
namespace {

using Names = std::vector<std::string>;

std::string Placeholders(std::size_t count) {
  return "(" + absl::StrJoin(Names(count, "?"), ", ") + ")";
}

// Gives the table's own spelling of the first of `wanted` that it has, or "".
std::string FindColumn(const Names& columns, const Names& wanted) {
  for (const std::string& name : wanted) {
    auto found = std::ranges::find(columns, name);
    if (found != columns.end()) return name;
    found = std::ranges::find_if(
        columns, [&](const std::string& column) { return absl::EqualsIgnoreCase(column, name); });
    if (found != columns.end()) return *found;
  }
  return "";
}

// A forgotten flag would send all of the table's history again, and then delete it.
absl::Status RefuseUnnamedMark(const Names& columns) {
  for (const std::string& column : columns) {
    const std::string name = absl::AsciiStrToLower(column);
    for (const char* word :
         {"sent", "published", "processed", "dispatched", "delivered", "relayed", "forwarded",
          "emitted", "handled", "completed", "done", "state", "status"}) {
      if (!name.starts_with(word) && !name.ends_with(word)) continue;
      return Refused("the column ", column,
                     " seems to mark sent rows. Name a mark with --sent-at-column or "
                     "--sent-flag-column, or pass --delete to send every row and delete it.");
    }
  }
  return absl::OkStatus();
}

absl::Status NotAnId(const std::string& column, absl::string_view fault) {
  return absl::DataLossError(absl::StrCat("the column ", column, " ", fault,
                                          ", so it cannot tell rows apart. Give --id-column one "
                                          "that is unique and never NULL."));
}

}  // namespace

absl::StatusOr<Outbox> Outbox::Open(const std::string& url, OutboxLayout layout) {
  if (url.starts_with("sqlite:") || url.find("://") == std::string::npos) {
    return BadUsage("the database's URL must begin with postgresql:// or mysql://");
  }
  ESCROW_ASSIGN_OR_RETURN(std::unique_ptr<Database> database, OpenDatabase(url));
  Outbox outbox(std::move(database), std::move(layout));
  Database& connection = *outbox.database_;
  ESCROW_RETURN_IF_ERROR(connection.SetLockTimeout(std::chrono::seconds(10)));
  // Whatever the server's default: less would send rows that roll back, and more would lock.
  ESCROW_RETURN_IF_ERROR(
      connection
          .Execute(
              absl::StrCat(outbox.is_postgres() ? "SET SESSION CHARACTERISTICS AS" : "SET SESSION",
                           " TRANSACTION ISOLATION LEVEL READ COMMITTED"))
          .status());
  if (!outbox.is_postgres())
    ESCROW_RETURN_IF_ERROR(connection.Execute("SET autocommit = 1").status());
  ESCROW_RETURN_IF_ERROR(outbox.FindColumns());
  // Rows that could be sent but not finished would be sent for ever.
  ESCROW_RETURN_IF_ERROR(connection.Execute(outbox.FinishUnsent() + " AND 1 = 0").status());
  return outbox;
}

absl::Status Outbox::FindColumns() {
  ESCROW_ASSIGN_OR_RETURN(const SqlResult empty,
                          database_->Execute("SELECT * FROM " + QuotedTable() + " WHERE 1 = 0"));
  absl::Status status;
  const auto find = [&](std::string& column, const char* flag, const Names& usual, bool required) {
    const Names wanted = column.empty() ? usual : Names{column};
    required |= !column.empty();
    column = FindColumn(empty.columns, wanted);
    if (!column.empty() || !required) return;
    status.Update(Refused("the table ", layout_.table, " has no column ",
                          absl::StrJoin(wanted, " or "), ". Give ", flag,
                          " one of: ", absl::StrJoin(empty.columns, ", "), "."));
  };
  find(layout_.id, "--id-column", {"id"}, true);
  find(layout_.payload, "--payload-column", {"payload"}, true);
  if (layout_.needs_topic) {
    find(layout_.topic, "--topic a name, or --topic-column",
         {"topic", "aggregatetype", "aggregate_type"}, true);
  }
  find(layout_.type, "--type-column", {"type", "event_type"}, false);
  if (!layout_.unordered) find(layout_.key, "--key-column", {"aggregateid", "aggregate_id"}, false);
  find(layout_.order, "--order-column", {}, false);
  find(layout_.sent_at, "--sent-at-column", {}, false);
  find(layout_.sent_flag, "--sent-flag-column", {}, false);
  for (std::string& property : layout_.properties) find(property, "--property-column", {}, true);
  if (!status.ok() || layout_.deletes || !layout_.sent_at.empty() || !layout_.sent_flag.empty())
    return status;
  return RefuseUnnamedMark(empty.columns);
}

std::string Outbox::Quoted(const std::string& name) const {
  const std::string quote = is_postgres() ? "\"" : "`";
  return quote + absl::StrReplaceAll(name, {{quote, quote + quote}}) + quote;
}

std::string Outbox::QuotedTable() const {
  const std::size_t dot = layout_.table.find('.');
  if (dot == std::string::npos) return Quoted(layout_.table);
  return Quoted(layout_.table.substr(0, dot)) + "." + Quoted(layout_.table.substr(dot + 1));
}

// In the order of `OutboxRow`.
std::string Outbox::SelectList() const {
  // PostgreSQL takes ids and keys back only in their text form.
  const auto text = [&](const std::string& column) {
    return column.empty() ? "NULL" : Quoted(column) + (is_postgres() ? "::text" : "");
  };
  // As text, a bytea is twice its size.
  const std::string oversized =
      absl::StrCat("OCTET_LENGTH(", text(layout_.payload), ") > ", 2 * (kLargestBody + 1));
  Names values = {text(layout_.id),
                  text(layout_.topic),
                  text(layout_.type),
                  text(layout_.key),
                  "CASE WHEN " + oversized + " THEN NULL ELSE " + Quoted(layout_.payload) + " END",
                  "CASE WHEN " + oversized + " THEN 1 END"};
  for (const std::string& property : layout_.properties) values.push_back(text(property));
  return absl::StrJoin(values, ", ");
}

std::string Outbox::IsUnsent() const {
  if (!layout_.sent_at.empty()) return Quoted(layout_.sent_at) + " IS NULL";
  if (!layout_.sent_flag.empty()) return Quoted(layout_.sent_flag) + " IS NOT TRUE";
  return "1 = 1";
}

std::string Outbox::FinishUnsent() const {
  const std::string where = " WHERE " + IsUnsent();
  if (layout_.sent_at.empty() && layout_.sent_flag.empty())
    return "DELETE FROM " + QuotedTable() + where;
  const std::string mark = layout_.sent_flag.empty()
                               ? Quoted(layout_.sent_at) + " = CURRENT_TIMESTAMP"
                               : Quoted(layout_.sent_flag) + " = TRUE";
  return "UPDATE " + QuotedTable() + " SET " + mark + where;
}

absl::StatusOr<std::vector<OutboxRow>> Outbox::Read(std::uint64_t limit, const Names& skipped_ids,
                                                    const Names& skipped_keys) {
  std::string sql = "SELECT " + SelectList() + " FROM " + QuotedTable() + " o WHERE " + IsUnsent();
  Names parameters;
  const auto skip = [&](const std::string& column, const Names& values) {
    if (values.empty()) return;
    absl::StrAppend(&sql, " AND (", Quoted(column), " IS NULL OR ", Quoted(column), " NOT IN ",
                    Placeholders(values.size()), ")");
    parameters.insert(parameters.end(), values.begin(), values.end());
  };
  skip(layout_.id, skipped_ids);
  skip(layout_.key, skipped_keys);
  // Without the table's alias, PostgreSQL would sort by the text that is selected.
  absl::StrAppend(&sql, " ORDER BY ",
                  layout_.order.empty() ? "" : "o." + Quoted(layout_.order) + ", ", "o.",
                  Quoted(layout_.id), " LIMIT ", limit);
  ESCROW_ASSIGN_OR_RETURN(SqlResult result, database_->Execute(sql, parameters));

  std::vector<OutboxRow> rows;
  std::set<std::string> ids;
  for (SqlResult::Row& values : result.rows) {
    if (!values[0] || values[0]->empty()) return NotAnId(layout_.id, "is NULL or empty in a row");
    if (!ids.insert(*values[0]).second)
      return NotAnId(layout_.id, "is " + *values[0] + " in two rows");
    rows.push_back({.id = *values[0],
                    .topic = values[1],
                    .type = values[2],
                    .key = values[3],
                    .payload = std::move(values[4]),
                    .oversized = values[5].has_value(),
                    .properties = {values.begin() + 6, values.end()}});
  }
  return rows;
}

absl::StatusOr<std::uint64_t> Outbox::Finish(const Names& ids) {
  const std::string sql = FinishUnsent() + " AND " + Quoted(layout_.id);
  ESCROW_RETURN_IF_ERROR(database_->Begin(Isolation::kDefault));
  // For a list MySQL may scan the table, and would then wait for rows that are not committed yet.
  const std::size_t step = is_postgres() ? ids.size() : 1;
  std::uint64_t finished = 0;
  for (auto next = ids.begin(); next != ids.end(); next += static_cast<std::ptrdiff_t>(step)) {
    ESCROW_ASSIGN_OR_RETURN(
        const SqlResult result,
        database_->Execute(sql + " IN " + Placeholders(step),
                           Names(next, next + static_cast<std::ptrdiff_t>(step))));
    if (result.changed > step) {
      database_->Rollback().IgnoreError();
      return NotAnId(layout_.id, "is the same in two rows");
    }
    finished += result.changed;
  }
  ESCROW_RETURN_IF_ERROR(database_->Commit());
  return finished;
}

}  // namespace escrow::ctl
