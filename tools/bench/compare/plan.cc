#include "tools/bench/compare/plan.h"

#include <algorithm>

#include "tools/bench/txn/options.h"

namespace escrow::bench {

const std::vector<Row>& AllRows() {
  const auto row = [](const Workload& workload) { return Row{workload.name, workload}; };
  const Workload one{.name = "1", .title = "1 in flight", .in_flight = 1};
  const Workload sixty_four{.name = "64", .title = "64 in flight", .in_flight = 64};
  const Workload connections{.name = "connections",
                             .title = "64 connections, 1 in flight each",
                             .in_flight = 64,
                             .connections = 64};
  const auto classic = [](const char* name, Workload workload) {
    workload.name = name;
    return Row{name, workload, "remoting", Table::kClassic};
  };
  const auto java = [](const char* title, std::uint32_t threads) {
    return Workload{.title = title, .in_flight = threads, .consume = true, .java = true};
  };
  const auto orders = [](const char* name, const char* title, std::uint32_t count,
                         std::uint32_t rate = 0) {
    const Workload workload{.name = name,
                            .title = title,
                            .in_flight = count,
                            .connections = count,
                            .rate = rate,
                            .consume = true};
    return Row{name, workload, "guard", Table::kOrders};
  };
  static const std::vector<Row> kRows = {
      row(one),
      {"1-unawaited", one, "unawaited"},
      row(sixty_four),
      row({.name = "256", .title = "256 in flight"}),
      row({.name = "consume", .title = "256 in flight, with a consumer", .consume = true}),
      row(connections),
      {"connections-unawaited", connections, "unawaited"},
      {"rocketmq", sixty_four, "rocketmq"},
      row({.name = "4096",
           .title = "4,096 in flight, recycling",
           .in_flight = 4096,
           .recycle = true}),
      row({.name = "rate",
           .title = "A fixed 20,000/s",
           .in_flight = kOpenLoopRoom,
           .rate = 20'000,
           .consume = true}),
      row({.name = "large",
           .title = "256 of 64 KiB in flight, recycling",
           .size = 64 * kKiB,
           .recycle = true}),
      classic("remoting", connections),
      classic("java-1", java("Java, 1 thread, with a consumer", 1)),
      classic("java-64", java("Java, 64 threads, with a consumer", 64)),
      orders("orders-1", "1 connection", 1),
      orders("orders-16", "16 connections", 16),
      orders("orders-64", "64 connections", 64),
      orders("orders-rate", "A fixed 1,000/s on 16 connections", 16, 1000),
  };
  return kRows;
}

bool IsChosen(const std::vector<std::string>& chosen, const std::string& name) {
  return chosen.empty() || std::ranges::find(chosen, name) != chosen.end();
}

std::vector<Row> ChosenRows(const CompareOptions& options, Table table) {
  std::vector<Row> rows = AllRows();
  std::erase_if(rows, [&](const Row& row) {
    return row.table != table || !IsChosen(options.rows, row.name) ||
           (row.workload.java && options.rocketmq_jars.empty());
  });
  return rows;
}

bool HasJavaRows(const CompareOptions& options) {
  return std::ranges::any_of(ChosenRows(options, Table::kClassic),
                             [](const Row& row) { return row.workload.java; });
}

std::chrono::milliseconds WarmUpTime(const CompareOptions& options) {
  return std::min<std::chrono::milliseconds>(12 * options.duration, std::chrono::minutes(1));
}

}  // namespace escrow::bench
