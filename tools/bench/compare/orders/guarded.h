// Events by way of the guard and Escrow, as docs/guard.md shows it.
#pragma once

#include <memory>
#include <string>

#include "escrow/guard.h"
#include "tools/bench/compare/orders/shop.h"

namespace escrow::bench {

// It sets `connect` and `create_table` itself.
std::unique_ptr<EventPath> NewGuardedPath(const std::string& broker, GuardOptions options);

}  // namespace escrow::bench
