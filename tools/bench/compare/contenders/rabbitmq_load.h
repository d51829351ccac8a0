// A closed loop of AMQP transactions: a channel for each in flight, all driven by one thread.
#pragma once

#include <chrono>
#include <cstdint>

#include "absl/status/statusor.h"
#include "tools/bench/compare/plan.h"
#include "tools/bench/measure/report.h"

namespace escrow::bench {

// Fills a new queue, counts what the server has in it, and deletes it.
absl::StatusOr<Report> LoadRabbitMq(int port, const Workload& workload, std::uint32_t connections,
                                    std::chrono::milliseconds duration);

}  // namespace escrow::bench
