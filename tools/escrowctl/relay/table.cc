#include "tools/escrowctl/relay/table.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "common/status_macros.h"
#include "tools/escrowctl/cli/failure.h"

namespace escrow::ctl {
namespace {

// A sequence counts only if the column takes its numbers unchanged. One that counts in steps is
// how an ORM reserves ranges of ids for each of its instances.
constexpr const char* kPostgresColumns = R"(
SELECT a.attname, format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), NULL), NOT a.attnotnull,
  EXISTS (SELECT FROM pg_index i WHERE i.indrelid = a.attrelid AND i.indisunique AND i.indisvalid
          AND i.indpred IS NULL AND i.indnkeyatts = 1 AND i.indkey[0] = a.attnum),
  s.seqincrement = 1 AND s.seqcache = 1 AND NOT s.seqcycle,
  CASE WHEN s.seqcache > 1 THEN s.seqrelid::regclass::text END
FROM pg_attribute a
JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_sequence s ON s.seqrelid = CASE WHEN a.attidentity <> ''
  THEN pg_get_serial_sequence(a.attrelid::regclass::text, a.attname)::regclass::oid
  ELSE (SELECT p.refobjid FROM pg_attrdef d
        JOIN pg_depend p ON p.classid = 'pg_attrdef'::regclass AND p.objid = d.oid
        WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum AND pg_get_expr(d.adbin, d.adrelid) =
              format('nextval(%L::regclass)', p.refobjid::regclass) LIMIT 1) END
WHERE a.attrelid = ?::text::regclass AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum)";

TableColumn::Kind KindOfType(const std::string& type) {
  const std::string word = type.substr(0, type.find_first_of("( "));
  if (word == "boolean" || word == "bit") return TableColumn::Kind::kBoolean;
  for (const char* integer :
       {"tinyint", "smallint", "mediumint", "int", "integer", "bigint", "numeric", "decimal"}) {
    if (word == integer) return TableColumn::Kind::kInteger;
  }
  return TableColumn::Kind::kOther;
}

absl::Status DescribePostgres(Database& database, Table& table) {
  ESCROW_ASSIGN_OR_RETURN(const SqlResult columns,
                          database.Execute(kPostgresColumns, {table.quoted_name}));
  for (const SqlResult::Row& row : columns.rows) {
    table.columns.push_back({.name = *row[0],
                             .type = *row[1],
                             .kind = KindOfType(*row[1]),
                             .nullable = row[2] == "t",
                             .unique = row[3] == "t",
                             .auto_increment = row[4] == "t",
                             .cached_sequence = row[5].value_or("")});
  }
  ESCROW_ASSIGN_OR_RETURN(
      const SqlResult foreign,
      database.Execute("SELECT 1 FROM pg_foreign_table WHERE ftrelid = ?::text::regclass",
                       {table.quoted_name}));
  if (foreign.rows.empty()) return absl::OkStatus();
  return Refused(table.quoted_name,
                 " is a foreign table, whose rows cannot be locked. Connect to its own database.");
}

absl::Status DescribeMySql(Database& database, const std::string& schema, const std::string& name,
                           Table& table) {
  // Field, Type, Null, Key, Default, Extra.
  ESCROW_ASSIGN_OR_RETURN(const SqlResult columns,
                          database.Execute("SHOW COLUMNS FROM " + table.quoted_name));
  for (const SqlResult::Row& row : columns.rows) {
    table.columns.push_back(
        {.name = *row[0],
         .type = *row[1],
         .kind = KindOfType(*row[1]),
         .nullable = row[2] == "YES",
         .unique = row[3] == "UNI",
         .auto_increment = absl::StrContains(row[5].value_or(""), "auto_increment")});
  }
  ESCROW_ASSIGN_OR_RETURN(
      const SqlResult innodb,
      database.Execute("SELECT 1 FROM information_schema.TABLES WHERE ENGINE = 'InnoDB' AND "
                       "TABLE_NAME = ? AND TABLE_SCHEMA = " +
                           std::string(schema.empty() ? "DATABASE()" : "?"),
                       schema.empty() ? std::vector{name} : std::vector{name, schema}));
  if (!innodb.rows.empty()) return absl::OkStatus();
  return Refused(table.quoted_name,
                 " is not an InnoDB table, and the relay needs transactions and row locks. Run: "
                 "ALTER TABLE ",
                 table.quoted_name, " ENGINE = InnoDB;");
}

}  // namespace

absl::StatusOr<Table> Table::Describe(Database& database, const std::string& name) {
  const std::size_t dot = name.find('.');
  const std::string schema = dot == std::string::npos ? "" : name.substr(0, dot);
  const std::string own_name = dot == std::string::npos ? name : name.substr(dot + 1);
  Table table{.dialect = database.dialect()};
  table.quoted_name = (schema.empty() ? "" : table.Quoted(schema) + ".") + table.Quoted(own_name);
  ESCROW_RETURN_IF_ERROR(table.is_postgres() ? DescribePostgres(database, table)
                                             : DescribeMySql(database, schema, own_name, table));
  return table;
}

std::string Table::Quoted(const std::string& identifier) const {
  const std::string quote = is_postgres() ? "\"" : "`";
  return quote + absl::StrReplaceAll(identifier, {{quote, quote + quote}}) + quote;
}

const TableColumn* Table::Find(const std::string& column) const {
  auto found = std::ranges::find(columns, column, &TableColumn::name);
  if (found == columns.end()) {
    found = std::ranges::find_if(columns, [&](const TableColumn& each) {
      return absl::EqualsIgnoreCase(each.name, column);
    });
  }
  return found == columns.end() ? nullptr : &*found;
}

}  // namespace escrow::ctl
