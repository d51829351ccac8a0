// Applies seeded faults to a cluster of three, one or two at a time, and lets it recover in
// between.
#pragma once

#include <chrono>
#include <future>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/broker/cluster/faults/testbed.h"
#include "tests/broker/cluster/faults/workload.h"

namespace escrow::testing {

class Saboteur {
 public:
  Saboteur(Testbed& testbed, Workload& load, std::uint64_t seed);

  // Leaves out every other kind. False if none of this name can be applied.
  [[nodiscard]] bool ApplyOnly(const std::string& name);
  // How many faults it takes to apply one of each kind.
  std::size_t kinds() const { return kinds_.size(); }
  // Prints each fault. Stops early if the test has failed.
  void Run(std::size_t faults);
  // A table with a row for each kind of fault, and the times from kills to the next write.
  std::string Summary() const;

 private:
  using Clock = Workload::Clock;

  enum class Victim : std::uint8_t { kNone, kAny, kLeader };
  enum class Lasts : std::uint8_t {
    // For a random time. Most end sooner, once the cluster serves in spite of them.
    kUntilServed,
    // For a random time, since the cluster serves all along or not at all.
    kAWhile,
    // Applying it includes the wait for what has to follow. No other fault shares its round.
    kUntilApplied,
  };
  struct Kind {
    std::string name;
    void (Saboteur::*apply)(std::size_t victim);
    Victim victim;
    Lasts lasts;
    bool needs_namespaces = false;
  };
  struct Tally {
    std::size_t faults = 0;
    std::size_t on_leader = 0;
    // Of the rounds that it was part of.
    std::size_t new_epochs = 0;
    Clock::duration longest_recovery{};
  };

  Kind Deal();
  void Round(const std::vector<Kind>& kinds);
  void Strike(const Kind& kind, std::size_t victim);
  void Repair();

  // The kinds, which are in faults.cc.
  void Kill(std::size_t victim);
  void KillAll(std::size_t);
  void Stop(std::size_t victim);
  void Wipe(std::size_t victim);
  void Pause(std::size_t victim);
  void PauseEtcd(std::size_t);
  void Isolate(std::size_t victim);
  void CutFromPeers(std::size_t victim);
  void CutOneWay(std::size_t victim);
  void CutFromEtcd(std::size_t victim);
  void KillLeader(std::size_t leader);
  void RestartLeader(std::size_t leader);
  void KillAllForTwo(std::size_t absent);
  void WipeEtcd(std::size_t);
  void RestoreEtcd(std::size_t);
  void FillDisk(std::size_t);
  void Rot(std::size_t victim);

  std::vector<std::size_t> SomePeersOf(std::size_t node);
  void CutBothWays(std::size_t node, const std::vector<std::size_t>& others);
  // Applies it while the load hurries, and gives when. For a cluster that serves.
  Clock::time_point UnderLoad(void (Saboteur::*apply)(std::size_t), std::size_t victim);
  void RecoverFromEtcdsLoss();
  bool OneIn(std::uint64_t count) { return random_() % count == 0; }

  Testbed& testbed_;
  Workload& load_;
  std::mt19937_64 random_;
  std::vector<Kind> kinds_;
  // Every kind comes once before any comes again.
  std::vector<Kind> deck_;
  std::size_t applied_ = 0;
  // Of the round.
  std::size_t leader_ = 0;
  std::uint64_t epoch_ = 0;
  std::vector<std::future<Clock::time_point>> probes_;
  const TempDir files_;
  // The roster's in the last snapshot of etcd, or 0.
  std::uint64_t snapshot_epoch_ = 0;
  std::map<std::string, Tally> tallies_;
  // To the next confirmed write, by what they are counted from.
  std::map<std::string, std::vector<Clock::duration>> pauses_;
};

}  // namespace escrow::testing
