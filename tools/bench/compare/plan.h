// What the comparison measures.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "common/units.h"

namespace escrow::bench {

struct Workload {
  std::string name;
  std::string title;
  std::uint32_t in_flight = 256;
  // More than one binds every contender to that many.
  std::uint32_t connections = 1;
  std::uint64_t size = kKiB;
  // Transactions started each second, or 0 for as many as can be.
  std::uint32_t rate = 0;
  bool consume = false;
  // Escrow's log is full beforehand, so that it writes over old segments.
  bool recycle = false;
  // It comes from RocketMQ's Java client, with a thread for each transaction in flight.
  bool java = false;
};

// Each table has rounds of its own, so that the JVMs of the classic one, which work even while they
// idle, are not there during the general one.
enum class Table : std::uint8_t { kGeneral, kClassic, kOrders };

// What --rows chooses from: one of Escrow's protocols on a workload, beside the other contenders.
struct Row {
  std::string name;
  Workload workload;
  std::string contender = "escrow";
  Table table = Table::kGeneral;
};

const std::vector<Row>& AllRows();

// A bare limit has nothing to warm up or to fill, so a short turn measures it as well.
inline constexpr std::chrono::milliseconds kLongestLimitTurn = std::chrono::seconds(1);

// The long run has a table of its own.
inline constexpr const char* kSoakRow = "soak";
inline constexpr std::chrono::minutes kFullSoak{10};
inline constexpr std::uint64_t kSoakRetention = 4 * kGiB;

struct CompareOptions {
  // Empty means all.
  std::vector<std::string> rows;
  std::vector<std::string> contenders;
  std::uint32_t rounds = 3;
  std::chrono::milliseconds duration = std::chrono::seconds(2);
  // 0 leaves it out.
  std::chrono::milliseconds soak = kFullSoak;
  // The broker's, for the workloads that recycle.
  std::uint64_t retention_size = 512 * kMiB;
  std::string directory = "/var/tmp";
  std::vector<std::string> broker_flags;
  // A folder with RocketMQ's jars. Without it, the rows of the Java load are left out.
  std::string rocketmq_jars;
};

// Whether `name` is among the options' `rows` or `contenders`.
bool IsChosen(const std::vector<std::string>& chosen, const std::string& name);
std::vector<Row> ChosenRows(const CompareOptions& options, Table table);
bool HasJavaRows(const CompareOptions& options);
// How long the Java load runs on a broker before its first turn.
std::chrono::milliseconds WarmUpTime(const CompareOptions& options);

}  // namespace escrow::bench
