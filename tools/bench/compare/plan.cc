#include "tools/bench/compare/plan.h"

#include <algorithm>

#include "tools/bench/txn.h"

namespace escrow::bench {

const std::vector<Row>& AllRows() {
  using enum Target::Kind;
  const auto row = [](const Workload& workload, Target target) {
    return Row{workload.name, workload.title, workload, target};
  };
  const Workload sixty_four{.name = "64", .title = "64 in flight", .in_flight = 64};
  static const std::vector<Row> kRows = {
      row({.name = "1", .title = "1 in flight", .in_flight = 1}, {kTimesRabbitMq, 0.8}),
      row(sixty_four, {kTimesRabbitMq, 8}),
      row({.name = "256", .title = "256 in flight"}, {kTimesRabbitMq, 20}),
      row({.name = "consume", .title = "256 in flight, with a consumer", .consume = true},
          {kTimesRabbitMq, 12}),
      row({.name = "connections",
           .title = "64 connections, 1 in flight each",
           .in_flight = 64,
           .connections = 64},
          {kTimesRabbitMq, 1.2}),
      {"rocketmq",
       "RocketMQ's protocol, 64 in flight",
       sixty_four,
       {kTimesRabbitMq, 1.7},
       "rocketmq"},
      row({.name = "4096",
           .title = "4,096 in flight, recycling",
           .in_flight = 4096,
           .recycle = true},
          {kPerSecond, 200'000}),
      row({.name = "rate",
           .title = "A fixed 20,000/s, commit to consumer",
           .in_flight = kOpenLoopRoom,
           .rate = 20'000,
           .consume = true},
          {kDeliveryP99Ms, 5}),
      row({.name = "large",
           .title = "256 of 64 KiB in flight, recycling",
           .size = 64 * kKiB,
           .recycle = true},
          {kMibPerSecond, 400}),
  };
  return kRows;
}

bool IsChosen(const std::vector<std::string>& chosen, const std::string& name) {
  return chosen.empty() || std::ranges::find(chosen, name) != chosen.end();
}

}  // namespace escrow::bench
