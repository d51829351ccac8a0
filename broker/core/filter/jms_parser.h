// From the text of a message selector to its program, by section 3.8 of Jakarta Messaging 3.1.
#pragma once

#include "absl/status/statusor.h"
#include "broker/core/filter/sql_program.h"

namespace escrow::core::jms {

// An error names the column. Brackets, signs and NOTs may nest `max_depth` deep.
absl::StatusOr<sql::Program> Parse(absl::string_view text, int max_depth);

}  // namespace escrow::core::jms
