// From the text of an SQL92 condition to its program. docs/messages.md has the grammar.
#pragma once

#include "absl/status/statusor.h"
#include "broker/core/filter/sql_program.h"

namespace escrow::core::sql {

// An error names the column. Brackets, signs and NOTs may nest `max_depth` deep.
absl::StatusOr<Program> Parse(absl::string_view text, int max_depth);

}  // namespace escrow::core::sql
