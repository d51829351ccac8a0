#include "sdk-common/src/drivers/statement.h"

#include "absl/strings/str_cat.h"

namespace escrow::sdk {

absl::StatusOr<std::string> FillPlaceholders(const std::string& sql, std::size_t count,
                                             const std::function<std::string(std::size_t)>& spell) {
  if (count == 0) return sql;
  std::string filled;
  std::size_t found = 0;
  char open_quote = 0;
  for (const char next : sql) {
    if (open_quote != 0) {
      if (next == open_quote) open_quote = 0;
    } else if (next == '\'' || next == '"' || next == '`') {
      open_quote = next;
    } else if (next == '?' && found++ < count) {
      filled += spell(found - 1);
      continue;
    }
    filled += next;
  }
  if (found == count) return filled;
  return absl::InvalidArgumentError(
      absl::StrCat("the statement has ", found, " `?` for ", count, " parameter(s)"));
}

std::string IsolationClause(Isolation isolation) {
  switch (isolation) {
    case Isolation::kReadUncommitted:
      return "ISOLATION LEVEL READ UNCOMMITTED";
    case Isolation::kReadCommitted:
      return "ISOLATION LEVEL READ COMMITTED";
    case Isolation::kRepeatableRead:
      return "ISOLATION LEVEL REPEATABLE READ";
    case Isolation::kSerializable:
      return "ISOLATION LEVEL SERIALIZABLE";
    case Isolation::kDefault:
      break;
  }
  return "";
}

}  // namespace escrow::sdk
