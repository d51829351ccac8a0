#pragma once

#include <string>

namespace escrow::sdk {

// A version 4 UUID, from the system's source of randomness, so that a fork repeats none.
std::string RandomUuid();

}  // namespace escrow::sdk
