// Runs a JMS selector. Unlike RocketMQ's SQL it converts nothing: it has Java's types and
// arithmetic.
#pragma once

#include "broker/core/filter/sql_program.h"
#include "escrow/v1/types.pb.h"

namespace escrow::core::jms {

// Logic has three values, and "unknown" is not true.
bool IsTrue(const sql::Program& program, const v1::StoredMessage& stored);

}  // namespace escrow::core::jms
