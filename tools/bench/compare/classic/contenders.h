// The brokers that RocketMQ's classic clients can use.
#pragma once

#include <memory>

#include "absl/status/status.h"
#include "tools/bench/compare/classic/java_load.h"
#include "tools/bench/compare/contender.h"

namespace escrow::bench {

enum class Flush : bool { kAsync, kSync };

// `load` must outlive these.
std::unique_ptr<Contender> NewEscrowRemoting(const CompareOptions& options, JavaLoad& load);
std::unique_ptr<Contender> NewRocketMq(const CompareOptions& options, JavaLoad& load, Flush flush);

// RocketMQ's broker opens its replication port on every interface, whatever it is told. So it is
// started only where loopback is the one interface that is up.
absl::Status CheckOnlyLoopback();

}  // namespace escrow::bench
