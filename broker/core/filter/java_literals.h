// Numbers, as the source code of Java writes them.
#pragma once

#include <optional>
#include <string>

#include "broker/core/filter/sql_program.h"

namespace escrow::core::jms {

// Gives the step that pushes it, or nothing if it is malformed or out of range. `negated`: a minus
// comes before it. Unlike in Java, an integer that needs a long may lack its L.
std::optional<sql::Step> ParseLiteral(std::string text, bool negated);

}  // namespace escrow::core::jms
