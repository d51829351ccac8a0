// Applies seeded faults to a cluster of three, one or two at a time, and lets it recover in
// between.
#pragma once

#include <chrono>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/broker/cluster/faults/network.h"
#include "tests/broker/cluster/faults/workload.h"

namespace escrow::testing {

// Waits until every node is in sync, and has all that was committed before. Gives the leader.
NodeProcess& AwaitWhole(Cluster& cluster);

class Saboteur {
 public:
  // Without a network there are no partitions.
  Saboteur(Cluster& cluster, const Network* network, const Workload& load, std::uint64_t seed);

  // Prints each fault. Stops early if the test has failed.
  void Run(std::size_t faults);
  // A table with a row for each kind of fault.
  std::string Summary() const;

 private:
  using Clock = std::chrono::steady_clock;

  enum class Kind : std::uint8_t {
    kKill,
    kKillAll,
    kStop,
    kWipe,
    kPause,
    kPauseEtcd,
    // The rest need a network.
    kIsolate,
    kCutFromPeers,
    kCutOneWay,
    kCutFromEtcd,
  };
  struct Tally {
    std::size_t faults = 0;
    std::size_t on_leader = 0;
    // Of the rounds that it was part of.
    std::size_t new_epochs = 0;
    Clock::duration longest_recovery{};
  };

  static const char* NameOf(Kind kind);
  Kind Deal();
  void Round(const std::vector<Kind>& kinds);
  void Apply(Kind kind, std::size_t victim);
  void Partition(Kind kind, std::size_t victim);
  void Repair();

  Cluster& cluster_;
  const Network* network_;
  const Workload& load_;
  std::mt19937_64 random_;
  // Every kind comes once before any comes again.
  std::vector<Kind> deck_;
  std::map<Kind, Tally> tallies_;
  std::size_t applied_ = 0;
};

}  // namespace escrow::testing
