#include "tests/broker/cluster/faults/saboteur.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

// From well below the nodes' time-outs to well above them.
constexpr int kShortestFaultMs = 100;
constexpr int kLongestFaultMs = 4000;

v1::GetClusterResponse StatusOf(const NodeProcess& node) {
  return node.Status().value_or(v1::GetClusterResponse());
}

}  // namespace

NodeProcess& AwaitWhole(Cluster& cluster) {
  NodeProcess* leader = nullptr;
  std::uint64_t committed = 0;
  const auto has_it = [&](const v1::NodeInfo& node) { return node.position() >= committed; };
  const bool is_whole = WaitUntil([&] {
    leader = &cluster.AwaitLeader(cluster.nodes().size());
    const v1::GetClusterResponse status = StatusOf(*leader);
    if (committed == 0) committed = status.committed();
    return status.committed() > 0 && std::ranges::all_of(status.nodes(), has_it);
  });
  EXPECT_TRUE(is_whole) << StatusOf(*leader).ShortDebugString();
  return *leader;
}

Saboteur::Saboteur(Cluster& cluster, const Network* network, const Workload& load,
                   std::uint64_t seed)
    : cluster_(cluster), network_(network), load_(load), random_(seed) {}

const char* Saboteur::NameOf(Kind kind) {
  constexpr std::array kNames = {"kill",        "kill all",     "stop",    "wipe",
                                 "pause",       "pause etcd",   "isolate", "cut from peers",
                                 "cut one way", "cut from etcd"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Saboteur::Kind Saboteur::Deal() {
  if (deck_.empty()) {
    const Kind last = network_ != nullptr ? Kind::kCutFromEtcd : Kind::kPauseEtcd;
    for (int i = 0; i <= static_cast<int>(last); ++i) deck_.push_back(static_cast<Kind>(i));
    std::ranges::shuffle(deck_, random_);
  }
  const Kind kind = deck_.back();
  deck_.pop_back();
  return kind;
}

void Saboteur::Run(std::size_t faults) {
  while (applied_ < faults && !::testing::Test::HasFailure()) {
    std::vector<Kind> kinds = {Deal()};
    // A round begins with three copies, and at least two stay in sync, so it can afford one wipe.
    if (random_() % 3 == 0 && applied_ + 1 < faults && !deck_.empty()) kinds.push_back(Deal());
    Round(kinds);
  }
}

void Saboteur::Round(const std::vector<Kind>& kinds) {
  const NodeProcess& first_leader = AwaitWhole(cluster_);
  const std::uint64_t epoch = StatusOf(first_leader).epoch();
  std::size_t leader = 0;
  while (&cluster_.node(leader) != &first_leader) ++leader;

  std::size_t victim = random_() % 2 == 0 ? leader : (leader + random_()) % Network::kNodes;
  for (const Kind kind : kinds) {
    const int lasts_ms = std::uniform_int_distribution(kShortestFaultMs, kLongestFaultMs)(random_);
    const bool has_victim = kind != Kind::kKillAll && kind != Kind::kPauseEtcd;
    const bool on_leader = has_victim && victim == leader;
    std::cout << absl::FormatTime("%H:%M:%E3S", absl::Now(), absl::LocalTimeZone()) << " fault "
              << ++applied_ << ": " << NameOf(kind)
              << (has_victim ? ", node " + cluster_.node(victim).name() : "")
              << (on_leader ? " (leader)" : "") << ", " << lasts_ms << " ms\n"
              << std::flush;
    Apply(kind, victim);
    ++tallies_[kind].faults;
    tallies_[kind].on_leader += on_leader ? 1 : 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(lasts_ms));
    victim = (victim + 1 + random_() % 2) % Network::kNodes;
  }

  Repair();
  const Clock::time_point repaired_at = Clock::now();
  const bool has_new_epoch = StatusOf(AwaitWhole(cluster_)).epoch() > epoch;
  EXPECT_TRUE(load_.Progresses()) << "The cluster does not serve again.";
  for (const Kind kind : kinds) {
    Tally& tally = tallies_[kind];
    tally.new_epochs += has_new_epoch ? 1 : 0;
    tally.longest_recovery = std::max(tally.longest_recovery, Clock::now() - repaired_at);
  }
}

void Saboteur::Apply(Kind kind, std::size_t victim) {
  NodeProcess& node = cluster_.node(victim);
  switch (kind) {
    case Kind::kKill:
    case Kind::kWipe:
      if (node.running()) node.Kill();
      if (kind == Kind::kWipe) node.Wipe();
      return;
    case Kind::kKillAll:
      for (NodeProcess& each : cluster_.nodes()) {
        if (each.running()) each.Kill();
      }
      return;
    case Kind::kStop:
      EXPECT_EQ(node.running() ? node.Stop() : 0, 0) << "Node " << node.name();
      return;
    case Kind::kPause:
      if (node.running()) node.Pause();
      return;
    case Kind::kPauseEtcd:
      return cluster_.etcd().Signal(SIGSTOP);
    default:
      return Partition(kind, victim);
  }
}

void Saboteur::Partition(Kind kind, std::size_t victim) {
  std::vector<std::size_t> others = {(victim + 1) % Network::kNodes,
                                     (victim + 2) % Network::kNodes};
  std::ranges::shuffle(others, random_);
  const bool wide = random_() % 2 == 0;
  const bool inward = random_() % 2 == 0;
  if (kind == Kind::kCutFromEtcd) others = {Network::kEtcd};
  if (kind == Kind::kIsolate) others.push_back(Network::kEtcd);
  // An isolated leader that clients still reach must tell them nothing.
  if (kind == Kind::kIsolate && wide) others.push_back(Network::kClients);
  if (kind != Kind::kIsolate && !wide) others.resize(1);
  for (const std::size_t other : others) {
    if (kind != Kind::kCutOneWay || inward) network_->Cut(other, victim);
    if (kind != Kind::kCutOneWay || !inward) network_->Cut(victim, other);
  }
}

void Saboteur::Repair() {
  if (network_ != nullptr) network_->Heal();
  cluster_.etcd().Signal(SIGCONT);
  for (NodeProcess& node : cluster_.nodes()) {
    if (node.paused()) node.Resume();
    if (node.pid() < 0) node.Start();
    EXPECT_TRUE(node.running()) << "Node " << node.name() << " ended by itself.";
  }
}

std::string Saboteur::Summary() const {
  std::string table = "fault           times  on the leader  new epoch  longest recovery\n";
  for (const auto& [kind, tally] : tallies_) {
    absl::StrAppendFormat(&table, "%-15s %5d %14d %10d %15.1f s\n", NameOf(kind), tally.faults,
                          tally.on_leader, tally.new_epochs,
                          std::chrono::duration<double>(tally.longest_recovery).count());
  }
  return table;
}

}  // namespace escrow::testing
