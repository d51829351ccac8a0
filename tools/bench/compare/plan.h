// What the comparison measures, and the targets that it judges by.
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
};

struct Target {
  enum class Kind : std::uint8_t { kTimesRabbitMq, kPerSecond, kMibPerSecond, kDeliveryP99Ms };

  Kind kind = Kind::kTimesRabbitMq;
  double value = 0;
};

// A line of the table: one contender's result on a workload, against a target.
struct Row {
  std::string name;
  std::string title;
  Workload workload;
  Target target;
  std::string contender = "escrow";
};

const std::vector<Row>& AllRows();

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
};

// Whether `name` is among the options' `rows` or `contenders`.
bool IsChosen(const std::vector<std::string>& chosen, const std::string& name);

}  // namespace escrow::bench
