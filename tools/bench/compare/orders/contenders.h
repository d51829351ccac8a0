// Orders from a service's transaction to a consumer: the guard beside an outbox table.
#pragma once

#include <memory>
#include <vector>

#include "tools/bench/compare/contender.h"

namespace escrow::bench {

// They share their servers, and start none before `Start`.
std::vector<std::unique_ptr<Contender>> NewOrderContenders(const CompareOptions& options);

}  // namespace escrow::bench
