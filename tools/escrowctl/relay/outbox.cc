#include "tools/escrowctl/relay/outbox.h"

#include <algorithm>
#include <sstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "common/request_limits.h"
#include "common/status_macros.h"
#include "escrow/database_url.h"
#include "sdk-common/src/sql/durability.h"
#include "tools/escrowctl/cli/failure.h"

namespace escrow::ctl {
namespace {

// More than either database can index.
constexpr std::size_t kLongestId = 4096;

// The server ends a transaction that is idle for 30 s, so that a relay which hangs or loses its
// machine does not keep its rows from the next one.
constexpr const char* kPostgresSettings =
    "SELECT set_config('lock_timeout', '10s', true), "
    "set_config('idle_in_transaction_session_timeout', '30s', true)";
// MySQL has no settings for just one transaction.
constexpr const char* kMySqlSettings =
    "SET innodb_lock_wait_timeout = 10, lock_wait_timeout = 10, wait_timeout = 30";
constexpr const char* kMySqlDefaults =
    "SET innodb_lock_wait_timeout = DEFAULT, lock_wait_timeout = DEFAULT, wait_timeout = DEFAULT";

std::string Decimal(absl::int128 number) { return (std::ostringstream() << number).str(); }

absl::Status NotAnId(const std::string& column, absl::string_view fault) {
  return absl::DataLossError(absl::StrCat("the column ", column, " ", fault,
                                          ", so it cannot tell rows apart. Give --id-column one "
                                          "that is unique and never NULL."));
}

// A constraint, a trigger or a value that does not fit, as opposed to a lock or a lost connection.
bool IsRowError(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) || absl::IsAlreadyExists(status) ||
         absl::IsPermissionDenied(status) || absl::IsUnknown(status);
}

}  // namespace

struct Outbox::Query {
  static Query List(std::vector<std::string> values) {
    return {"(" + absl::StrJoin(std::vector<std::string>(values.size(), "?"), ", ") + ")",
            std::move(values)};
  }
  static Query Ids(Heads rows) {
    std::vector<std::string> ids;
    for (const RowHead& row : rows) ids.push_back(row.id);
    return List(std::move(ids));
  }

  Query operator+(const Query& more) const {
    Query both{sql + more.sql, parameters};
    both.parameters.insert(both.parameters.end(), more.parameters.begin(), more.parameters.end());
    return both;
  }
  Query operator+(const std::string& more) const { return {sql + more, parameters}; }

  std::string sql;
  std::vector<std::string> parameters;
};

absl::StatusOr<Outbox> Outbox::Open(const std::string& url, OutboxLayout layout, Access access) {
  if (url.starts_with("sqlite:") || url.find("://") == std::string::npos) {
    return BadUsage("the database's URL must begin with postgresql:// or mysql://");
  }
  ESCROW_ASSIGN_OR_RETURN(std::unique_ptr<Database> database, OpenDatabase(url));
  Outbox outbox(std::move(database), access);
  ESCROW_RETURN_IF_ERROR(outbox.InTransaction([&] { return outbox.Prepare(std::move(layout)); }));
  return outbox;
}

absl::Status Outbox::Prepare(OutboxLayout layout) {
  ESCROW_ASSIGN_OR_RETURN(table_, Table::Describe(*database_, layout.table));
  ESCROW_ASSIGN_OR_RETURN(layout_, ResolveLayout(std::move(layout), table_));
  if (read_only()) return absl::OkStatus();
  ESCROW_RETURN_IF_ERROR(RequireDurableCommits());
  ESCROW_RETURN_IF_ERROR(Run(FinishStatement() + WhereUnsent() + " AND 1 = 0").status());
  absl::Status locked = Run(SelectUnsent("1") + " AND 1 = 0 FOR UPDATE SKIP LOCKED").status();
  if (!absl::IsUnknown(locked) && !absl::IsPermissionDenied(locked)) return locked;
  return Refused("rows cannot be locked (", locked.message(), "). That takes ",
                 table_.is_postgres() ? "the right to UPDATE a column of the table."
                                      : "MySQL 8.0 or MariaDB 10.6.");
}

// It also has PostgreSQL sync this transaction's COMMIT.
absl::Status Outbox::RequireDurableCommits() {
  const sdk::Durability durability("", !layout_.skips_durability_check);
  ESCROW_ASSIGN_OR_RETURN(const SqlResult result,
                          Run({"SELECT " + durability.SettingsFault(database_->dialect())}));
  const absl::Status status = sdk::Durability::StatusOf(result.rows.at(0).at(0));
  return status.ok() ? status : Refused(status.message(), ", or pass --skip-durability-check.");
}

// PostgreSQL shows an asynchronous COMMIT before it is on disk. A row lock is a write to its log,
// so our own COMMIT then forces all that came before it.
absl::StatusOr<bool> Outbox::MakeDurable(Heads rows) {
  if (read_only()) return true;
  ESCROW_RETURN_IF_ERROR(RequireDurableCommits());
  if (!table_.is_postgres()) return true;
  ESCROW_ASSIGN_OR_RETURN(const SqlResult locked,
                          Run(Query{"SELECT 1 FROM " + table_.quoted_name} +
                              WhereUnsentAmong(rows) + " LIMIT 1 FOR UPDATE SKIP LOCKED"));
  return !locked.rows.empty();
}

absl::Status Outbox::InTransaction(absl::FunctionRef<absl::Status()> work) {
  const bool postgres = database_->dialect() == Dialect::kPostgres;
  // Whatever the server's default: less would send rows that roll back, and more would lock gaps.
  ESCROW_RETURN_IF_ERROR(database_->Begin(Isolation::kReadCommitted));
  absl::Status status = database_->Execute(postgres ? kPostgresSettings : kMySqlSettings).status();
  if (status.ok()) status = work();
  if (status.ok()) status = database_->Commit();
  if (!status.ok()) database_->Rollback().IgnoreError();
  if (!postgres) status.Update(database_->Execute(kMySqlDefaults).status());
  return status;
}

absl::StatusOr<SqlResult> Outbox::Run(const Query& query) {
  return database_->Execute(query.sql, query.parameters);
}

// With the table's name, or ORDER BY would take it for the text that is selected.
std::string Outbox::Name(const std::string& column) const {
  return column.empty() ? "NULL" : table_.quoted_name + "." + table_.Quoted(column);
}

// PostgreSQL takes values back only in their text form.
std::string Outbox::Text(const std::string& column) const {
  return Name(column) + (table_.is_postgres() ? "::text" : "");
}

std::string Outbox::Exact(const std::string& column) const {
  const std::string cut =
      absl::StrCat("LEFT(", Text(column), ", ", request_limits::kOrderingKey + 1, ")");
  return table_.is_postgres() ? cut + " COLLATE \"C\"" : "HEX(" + cut + ")";
}

std::string Outbox::Size(const std::string& column) const {
  const bool as_it_is = column == layout_.payload && table_.Find(column)->type == "bytea";
  return absl::StrCat("COALESCE(OCTET_LENGTH(", as_it_is ? Name(column) : Text(column), "), 0)",
                      table_.is_postgres() ? "::bigint" : "");
}

// As `HeadOf` reads them.
std::string Outbox::HeadColumns() const {
  return absl::StrCat("LEFT(", Text(layout_.id), ", ", kLongestId + 1, "), ",
                      layout_.order.empty() ? "0" : Name(layout_.order), ", LEFT(",
                      Text(layout_.key), ", ", request_limits::kOrderingKey + 1, "), ",
                      Exact(layout_.key));
}

absl::StatusOr<RowHead> Outbox::HeadOf(const SqlResult::Row& values) const {
  RowHead head{.id = values[0].value_or(""),
               .key = values[2].value_or(""),
               .exact_key = values[3].value_or("")};
  if (head.id.empty()) return NotAnId(layout_.id, "is NULL or empty in a row");
  if (head.id.size() > kLongestId)
    return NotAnId(layout_.id, absl::StrCat("has over ", kLongestId, " bytes in a row"));
  if (!absl::SimpleAtoi(values[1].value_or(""), &head.order)) return BadOrder("is no integer");
  return head;
}

absl::Status Outbox::BadOrder(const std::string& fault) const {
  return absl::DataLossError(absl::StrCat("the order column ", layout_.order, " ", fault,
                                          " in a row. ", AdviceOnOrder(layout_, table_)));
}

bool Outbox::IsOrderUnique() const {
  return layout_.order == layout_.id || table_.Find(layout_.order)->unique;
}

Outbox::Query Outbox::WhereUnsent() const {
  if (!layout_.status.empty())
    return {" WHERE " + Name(layout_.status) + " = ?", {layout_.pending_value}};
  if (!layout_.sent_flag.empty()) return {" WHERE " + Name(layout_.sent_flag) + " IS NOT TRUE"};
  if (!layout_.sent_at.empty()) return {" WHERE " + Name(layout_.sent_at) + " IS NULL"};
  return {" WHERE 1 = 1"};
}

Outbox::Query Outbox::WhereUnsentAmong(Heads rows) const {
  return WhereUnsent() + " AND " + Name(layout_.id) + " IN " + Query::Ids(rows);
}

Outbox::Query Outbox::SelectUnsent(const std::string& values) const {
  return Query{"SELECT " + values + " FROM " + table_.quoted_name} + WhereUnsent();
}

Outbox::Query Outbox::SelectAmong(const std::string& values, Heads rows) const {
  // One more than is asked for, which shows an id that is in two rows.
  return Query{"SELECT " + values + " FROM " + table_.quoted_name} + WhereUnsentAmong(rows) +
         absl::StrCat(" LIMIT ", rows.size() + 1);
}

Outbox::Query Outbox::AndKeyAmong(Heads rows) const {
  std::set<std::string> keys;
  for (const RowHead& row : rows) keys.insert(row.exact_key);
  return Query{" AND " + Exact(layout_.key) + " <> '' AND " + Exact(layout_.key) + " IN "} +
         Query::List({keys.begin(), keys.end()});
}

Outbox::Query Outbox::FinishStatement() const {
  if (layout_.deletes) return {"DELETE FROM " + table_.quoted_name};
  std::vector<std::string> changes;
  for (const auto& [column, value] : {std::pair(layout_.status, "?"),
                                      {layout_.sent_flag, "TRUE"},
                                      {layout_.sent_at, "CURRENT_TIMESTAMP"}}) {
    if (!column.empty()) changes.push_back(table_.Quoted(column) + " = " + value);
  }
  Query update{"UPDATE " + table_.quoted_name + " SET " + absl::StrJoin(changes, ", ")};
  if (!layout_.status.empty()) update.parameters = {layout_.sent_value};
  return update;
}

// Such a row sorts first or last, and belongs at neither end.
absl::Status Outbox::RefuseNullOrder() {
  if (layout_.order.empty() || !table_.Find(layout_.order)->nullable) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(const SqlResult nulls, Run(SelectUnsent("1") + " AND " +
                                                     Name(layout_.order) + " IS NULL LIMIT 1"));
  return nulls.rows.empty() ? absl::OkStatus() : BadOrder("is NULL");
}

absl::StatusOr<std::vector<RowHead>> Outbox::Scan(std::uint64_t limit,
                                                  const ScanPosition& position) {
  const std::string id = Name(layout_.id);
  const std::string order = Name(layout_.order);
  Query query = SelectUnsent(HeadColumns());
  if (const auto& after = position.after; after && layout_.order.empty()) {
    query = query + Query{" AND " + id + " > ?", {after->id}};
  } else if (after) {
    const std::string last = Decimal(after->order);
    query = query + Query{absl::StrCat(" AND ", order, " >= ", last, " AND (", order, " > ", last,
                                       " OR ", id, " > ?)"),
                          {after->id}};
  }
  if (const auto& keys = position.skipped_keys; !keys.empty()) {
    query = query + " AND COALESCE(" + Exact(layout_.key) + ", '') NOT IN " +
            Query::List({keys.begin(), keys.end()});
  }
  const std::string sorted_by =
      layout_.order.empty() ? id : (IsOrderUnique() ? order : order + ", " + id);
  ESCROW_ASSIGN_OR_RETURN(const SqlResult result,
                          Run(query + absl::StrCat(" ORDER BY ", sorted_by, " LIMIT ", limit)));
  ESCROW_RETURN_IF_ERROR(RefuseNullOrder());
  std::vector<RowHead> rows;
  for (const SqlResult::Row& values : result.rows) {
    ESCROW_ASSIGN_OR_RETURN(rows.emplace_back(), HeadOf(values));
  }
  return rows;
}

absl::StatusOr<std::map<std::string, RowHead>> Outbox::Lock(Heads rows) {
  std::string sizes = Size(layout_.payload) + ", 0";
  for (const std::string& column : {layout_.topic, layout_.type, layout_.headers}) {
    if (!column.empty()) sizes += " + " + Size(column);
  }
  for (const std::string& column : layout_.properties) sizes += " + " + Size(column);
  ESCROW_ASSIGN_OR_RETURN(const SqlResult result,
                          Run(SelectAmong(HeadColumns() + ", " + sizes, rows) +
                              (read_only() ? "" : " FOR UPDATE SKIP LOCKED")));
  std::map<std::string, RowHead> locked;
  for (const SqlResult::Row& values : result.rows) {
    ESCROW_ASSIGN_OR_RETURN(RowHead head, HeadOf(values));
    head.payload_bytes = std::stoull(*values[4]);
    head.other_bytes = std::stoull(*values[5]);
    if (!locked.emplace(head.id, head).second)
      return NotAnId(layout_.id, "is " + head.id + " in two rows");
  }
  return locked;
}

absl::StatusOr<std::map<std::string, absl::int128>> Outbox::FindFirstOthers(Heads rows) {
  std::map<std::string, absl::int128> firsts;
  if (layout_.key.empty()) return firsts;
  const std::string order = Name(layout_.order);
  ESCROW_ASSIGN_OR_RETURN(
      const SqlResult result,
      Run(SelectUnsent(Exact(layout_.key) + ", MIN(" + order + ")") + " AND " + order + " < " +
          Decimal(rows.back().order) + " AND " + Name(layout_.id) + " NOT IN " + Query::Ids(rows) +
          AndKeyAmong(rows) + " GROUP BY 1"));
  for (const SqlResult::Row& values : result.rows) {
    if (!absl::SimpleAtoi(*values[1], &firsts[*values[0]])) return BadOrder("is no integer");
  }
  return firsts;
}

absl::StatusOr<std::set<std::pair<std::string, absl::int128>>> Outbox::FindTies(Heads rows) {
  std::set<std::pair<std::string, absl::int128>> ties;
  if (layout_.key.empty() || IsOrderUnique()) return ties;
  const std::string order = Name(layout_.order);
  std::set<std::string> orders;
  for (const RowHead& row : rows) orders.insert(Decimal(row.order));
  // Only rows of the batch count, which bounds the result.
  ESCROW_ASSIGN_OR_RETURN(
      const SqlResult result,
      Run(SelectUnsent(Exact(layout_.key) + ", " + order + ", " + Exact(layout_.topic)) + " AND " +
          order + " IN (" + absl::StrJoin(orders, ", ") + ")" + AndKeyAmong(rows) +
          " GROUP BY 1, 2, 3 HAVING COUNT(*) > 1 AND COUNT(CASE WHEN " + Name(layout_.id) + " IN " +
          Query::Ids(rows) + " THEN 1 END) > 0"));
  for (const SqlResult::Row& values : result.rows) {
    absl::int128 shared;
    if (!absl::SimpleAtoi(*values[1], &shared)) return BadOrder("is no integer");
    ties.emplace(*values[0], shared);
  }
  return ties;
}

absl::StatusOr<std::map<std::string, OutboxRow>> Outbox::Fetch(Heads rows) {
  std::vector<std::string> columns = {Text(layout_.id), Text(layout_.topic), Text(layout_.type),
                                      Name(layout_.payload), Text(layout_.headers)};
  for (const std::string& property : layout_.properties) columns.push_back(Text(property));
  ESCROW_ASSIGN_OR_RETURN(SqlResult result, Run(SelectAmong(absl::StrJoin(columns, ", "), rows)));
  std::map<std::string, OutboxRow> fetched;
  for (SqlResult::Row& values : result.rows) {
    OutboxRow row{.topic = std::move(values[1]),
                  .type = std::move(values[2]),
                  .payload = std::move(values[3]),
                  .headers = std::move(values[4]),
                  .properties = {values.begin() + 5, values.end()}};
    if (!fetched.emplace(*values[0], std::move(row)).second)
      return NotAnId(layout_.id, "is " + *values[0] + " in two rows");
  }
  return fetched;
}

absl::Status Outbox::Change(Heads rows) {
  // A deferred constraint would object only once the rows have been sent.
  if (table_.is_postgres()) ESCROW_RETURN_IF_ERROR(Run({"SET CONSTRAINTS ALL IMMEDIATE"}).status());
  // For a list MySQL may scan the table, and would then wait for rows that others have locked.
  const std::size_t step = table_.is_postgres() ? rows.size() : 1;
  for (std::size_t next = 0; next < rows.size(); next += step) {
    ESCROW_ASSIGN_OR_RETURN(const SqlResult result,
                            Run(FinishStatement() + WhereUnsentAmong(rows.subspan(next, step))));
    if (result.changed > step) return NotAnId(layout_.id, "is the same in two rows");
  }
  ESCROW_ASSIGN_OR_RETURN(const SqlResult unsent, Run(SelectAmong("1", rows)));
  if (unsent.rows.empty()) return absl::OkStatus();
  return Refused("it still counts as unsent afterwards; check the table's triggers and policies");
}

absl::StatusOr<std::optional<std::string>> Outbox::Finish(Heads rows) {
  ESCROW_RETURN_IF_ERROR(Run({"SAVEPOINT finish"}).status());
  absl::Status status = Change(rows);
  if (status.ok()) return std::optional<std::string>();
  if (!IsRowError(status)) return status;
  ESCROW_RETURN_IF_ERROR(Undo());
  return std::optional(absl::StrCat("it cannot be ", layout_.deletes ? "deleted" : "marked", " (",
                                    status.message(), ")"));
}

absl::Status Outbox::Keep() { return Run({"RELEASE SAVEPOINT finish"}).status(); }

absl::Status Outbox::Undo() {
  ESCROW_RETURN_IF_ERROR(Run({"ROLLBACK TO SAVEPOINT finish"}).status());
  return Keep();
}

absl::StatusOr<std::vector<std::string>> Outbox::FindOtherStatuses() {
  std::vector<std::string> others;
  if (layout_.status.empty()) return others;
  const std::string sample = absl::StrCat("(SELECT ", Name(layout_.status), " AS status FROM ",
                                          table_.quoted_name, " LIMIT 10000) sample");
  ESCROW_ASSIGN_OR_RETURN(
      const SqlResult result,
      Run({absl::StrCat("SELECT DISTINCT LEFT(status", table_.is_postgres() ? "::text" : "",
                        ", 40) FROM ", sample,
                        " WHERE status IS NULL OR status NOT IN (?, ?) ORDER BY 1 LIMIT 5"),
           {layout_.pending_value, layout_.deletes ? layout_.pending_value : layout_.sent_value}}));
  for (const SqlResult::Row& values : result.rows) others.push_back(values[0].value_or("NULL"));
  return others;
}

}  // namespace escrow::ctl
