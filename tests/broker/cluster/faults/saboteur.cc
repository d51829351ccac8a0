#include "tests/broker/cluster/faults/saboteur.h"

#include <algorithm>
#include <csignal>
#include <functional>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

// From well below the nodes' time-outs to well above them.
constexpr int kShortestFaultMs = 100;
constexpr int kLongestFaultMs = 4000;

double Seconds(std::chrono::steady_clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

}  // namespace

Saboteur::Saboteur(Testbed& testbed, Workload& load, std::uint64_t seed)
    : testbed_(testbed), load_(load), random_(seed) {
  using enum Victim;
  using enum Lasts;
  kinds_ = {
      {"kill", &Saboteur::Kill, kAny, kUntilServed},
      {"kill-all", &Saboteur::KillAll, kNone, kAWhile},
      {"stop", &Saboteur::Stop, kAny, kUntilServed},
      {"wipe", &Saboteur::Wipe, kAny, kUntilServed},
      {"pause", &Saboteur::Pause, kAny, kUntilServed},
      {"pause-etcd", &Saboteur::PauseEtcd, kNone, kAWhile},
      {"isolate", &Saboteur::Isolate, kAny, kUntilServed, true},
      {"cut-from-peers", &Saboteur::CutFromPeers, kAny, kUntilServed, true},
      {"cut-one-way", &Saboteur::CutOneWay, kAny, kUntilServed, true},
      {"cut-from-etcd", &Saboteur::CutFromEtcd, kAny, kAWhile, true},
      {"kill-leader", &Saboteur::KillLeader, kLeader, kUntilApplied},
      {"restart-leader", &Saboteur::RestartLeader, kLeader, kUntilApplied},
      {"two-come-back", &Saboteur::KillAllForTwo, kAny, kUntilApplied},
      {"wipe-etcd", &Saboteur::WipeEtcd, kNone, kUntilApplied},
      {"restore-etcd", &Saboteur::RestoreEtcd, kNone, kUntilApplied},
      {"fill-disk", &Saboteur::FillDisk, kNone, kUntilApplied, true},
      {"rot", &Saboteur::Rot, kAny, kUntilApplied},
  };
  if (testbed_.network() == nullptr) std::erase_if(kinds_, std::mem_fn(&Kind::needs_namespaces));
}

bool Saboteur::ApplyOnly(const std::string& name) {
  std::erase_if(kinds_, [&](const Kind& kind) { return kind.name != name; });
  return !kinds_.empty();
}

Saboteur::Kind Saboteur::Deal() {
  if (deck_.empty()) {
    deck_ = kinds_;
    std::ranges::shuffle(deck_, random_);
  }
  Kind kind = std::move(deck_.back());
  deck_.pop_back();
  return kind;
}

void Saboteur::Run(std::size_t faults) {
  const auto shares = [](const Kind& kind) { return kind.lasts != Lasts::kUntilApplied; };
  while (applied_ < faults && !::testing::Test::HasFailure()) {
    std::vector<Kind> kinds = {Deal()};
    // A round begins with three copies, and at least two stay in sync, so it can afford one wipe.
    const auto second = std::ranges::find_if(deck_, shares);
    if (OneIn(2) && shares(kinds[0]) && second != deck_.end() && applied_ + 1 < faults) {
      kinds.push_back(*second);
      deck_.erase(second);
    }
    Round(kinds);
  }
}

void Saboteur::Round(const std::vector<Kind>& kinds) {
  const NodeProcess& leader = AwaitWhole(testbed_.cluster());
  leader_ = testbed_.NumberOf(leader);
  epoch_ = StatusOf(leader).epoch();
  std::size_t victim = (leader_ + (random_() % Network::kNodes)) % Network::kNodes;
  if (OneIn(2) || kinds[0].victim == Victim::kLeader) victim = leader_;
  for (const Kind& kind : kinds) {
    Strike(kind, victim);
    victim = (victim + 1 + random_() % 2) % Network::kNodes;
  }

  Repair();
  const Clock::time_point repaired_at = Clock::now();
  const bool has_new_epoch = StatusOf(AwaitWhole(testbed_.cluster())).epoch() > epoch_;
  probes_.clear();
  load_.Probe().get();
  for (const Kind& kind : kinds) {
    Tally& tally = tallies_[kind.name];
    tally.new_epochs += has_new_epoch ? 1 : 0;
    tally.longest_recovery = std::max(tally.longest_recovery, Clock::now() - repaired_at);
  }
  EXPECT_TRUE(load_.RocketMqProgresses()) << "RocketMQ's clients are not served again.";
  // The refusals of a round may still be on their way during the next.
  if (kinds[0].apply != &Saboteur::FillDisk) load_.ExcuseFullDisk(false);
}

void Saboteur::Strike(const Kind& kind, std::size_t victim) {
  const bool has_victim = kind.victim != Victim::kNone;
  const bool on_leader = has_victim && victim == leader_;
  const std::chrono::milliseconds at_most(
      std::uniform_int_distribution(kShortestFaultMs, kLongestFaultMs)(random_));
  const bool outlasts_service = OneIn(4) || kind.lasts == Lasts::kAWhile;
  std::cout << absl::FormatTime("%H:%M:%E3S", absl::Now(), absl::LocalTimeZone()) << " fault "
            << ++applied_ << ": " << kind.name
            << (has_victim ? ", node " + testbed_.node(victim).name() : "")
            << (on_leader ? " (leader)" : "") << "\n";
  ++tallies_[kind.name].faults;
  tallies_[kind.name].on_leader += on_leader ? 1 : 0;

  if (kind.lasts == Lasts::kUntilApplied) return (this->*kind.apply)(victim);
  if (probes_.empty()) {
    UnderLoad(kind.apply, victim);
  } else {
    // After the round's first fault, the cluster may not serve.
    (this->*kind.apply)(victim);
  }
  const Clock::time_point ends_at = Clock::now() + at_most;
  probes_.push_back(load_.Probe());
  if (probes_.back().wait_until(ends_at) == std::future_status::ready) {
    // A node that was left behind is asked about what has been confirmed without it.
    const Pace::Hurry hurry(load_.pace());
    std::this_thread::sleep_for(std::chrono::milliseconds(kShortestFaultMs));
  }
  if (outlasts_service) std::this_thread::sleep_until(ends_at);
}

void Saboteur::Repair() {
  if (testbed_.network() != nullptr) testbed_.network()->Heal();
  testbed_.etcd().Signal(SIGCONT);
  for (std::size_t number = 0; number < Network::kNodes; ++number) {
    NodeProcess& node = testbed_.node(number);
    if (node.paused()) node.Resume();
    if (!node.started()) testbed_.Start(number);
    EXPECT_TRUE(node.running()) << "Node " << node.name() << " ended by itself.";
  }
}

std::string Saboteur::Summary() const {
  std::string table = "fault           times  on the leader  new epoch  longest recovery\n";
  for (const auto& [name, tally] : tallies_) {
    absl::StrAppendFormat(&table, "%-15s %5d %14d %10d %15.1f s\n", name, tally.faults,
                          tally.on_leader, tally.new_epochs, Seconds(tally.longest_recovery));
  }
  table += "to the next confirmed write, from        times   median  longest\n";
  for (auto [event, pauses] : pauses_) {
    std::ranges::sort(pauses);
    absl::StrAppendFormat(&table, "%-40s %5d %6.2f s %6.2f s\n", event, pauses.size(),
                          Seconds(pauses[pauses.size() / 2]), Seconds(pauses.back()));
  }
  return table;
}

}  // namespace escrow::testing
