#pragma once

#include <string>

namespace escrow::ctl {

// "user@host", to be recorded with what an operator does.
std::string OperatorName();

}  // namespace escrow::ctl
