#include "tests/sim/cluster/ambushes.h"

#include <algorithm>

namespace escrow::sim {
namespace {

constexpr Millis kLongestAmbush = 10s;

}  // namespace

void Ambushes::LayOne() {
  NodeHost* leader = deployment_.Leader();
  if (leader == nullptr) return StrikeAtSomeCue();
  switch (random().Between(0, 9)) {
    case 0:
    case 1:
      return DeposeBehindItsBack(*leader);
    case 2:
      world_.Count("short reigns");
      CutReignsShort(static_cast<int>(random().Between(2, 4)));
      return CutReignShort(*leader);
    case 3:
    case 4:
    case 5:
      return CrownALaggard(*leader);
    case 6:
    case 7:
      return Blackout();
    default:
      return StrikeAtSomeCue();
  }
}

void Ambushes::Upon(Cue cue, const NodeHost* node, Strike strike) {
  traps_.push_back({cue, node, world_.now() + kLongestAmbush, std::move(strike)});
}

void Ambushes::On(Cue cue, NodeHost& node) {
  if (!world_.stormy) return;
  std::erase_if(traps_, [&](const Trap& trap) { return trap.until < world_.now(); });
  const auto trap = std::ranges::find_if(traps_, [&](const Trap& each) {
    return each.cue == cue && (each.node == nullptr || each.node == &node);
  });
  if (trap == traps_.end()) return;
  const Strike strike = std::move(trap->strike);
  traps_.erase(trap);
  world_.Trace("an ambush springs on node ", node.name());
  strike(node);
}

void Ambushes::After(Millis delay, World::Event event) {
  world_.After(delay, [this, event = std::move(event)]() mutable {
    if (world_.stormy) event();
  });
}

// The leader hears of no successor, even once it can reach the others again.
void Ambushes::DeposeBehindItsBack(NodeHost& leader) {
  world_.Count("leader deposed behind its back");
  const Millis absence = 1s + random().UpTo(4s);
  const Millis ignorance = absence + random().UpTo(3s);
  if (random().Percent(75)) leader.Pause(absence);
  faults_.Isolate(leader, random().Percent(40) ? ignorance : absence);
  deployment_.etcd.CutOff(leader.rank(), ignorance);
  deployment_.links.BlockDials(leader.rank(), ignorance);
  if (random().Percent(40)) deployment_.links.BreakLinksOf(leader.rank());
  deployment_.etcd.EndLease();
  if (!random().Percent(50)) return;
  // A node that has promised to follow it no more forgets that.
  NodeHost& forgetful = deployment_.SomeOtherThan(leader);
  disk_losses_.BackUp(forgetful);
  After(absence - random().UpTo(500ms), [this, &forgetful] {
    deployment_.etcd.CutOff(forgetful.rank(), 4s);
    disk_losses_.LoseDiskOf(forgetful);
  });
}

// Each leader begins its epoch on its own disk alone, so the logs differ in nothing but epochs.
void Ambushes::CutReignsShort(int count) {
  Upon(Cue::kElected, nullptr, [this, count](NodeHost& leader) {
    Upon(Cue::kGreeted, nullptr, [this, count, &leader](NodeHost& /*follower*/) {
      for (const NodeHost& node : deployment_.nodes)
        deployment_.links.Block(leader.rank(), node.rank(), 900ms);
      After(600ms + random().UpTo(200ms), [this, &leader] { CutReignShort(leader); });
      if (count > 1) CutReignsShort(count - 1);
    });
  });
}

void Ambushes::CutReignShort(const NodeHost& leader) {
  deployment_.links.BreakLinksOf(leader.rank());
  deployment_.etcd.CutOff(leader.rank(), 500ms);
  deployment_.etcd.EndLease();
}

// A follower falls behind. At some point of its way back it is cut off, and gets its chance to
// lead.
void Ambushes::CrownALaggard(NodeHost& leader) {
  NodeHost& laggard = deployment_.SomeOtherThan(leader);
  const auto strike = [this, &leader](NodeHost& node) {
    if (random().Percent(70)) deployment_.etcd.CutOff(leader.rank(), 5s);
    faults_.Separate(node, leader, 5s);
    if (random().Percent(70)) After(0ms, [this] { witness_.Testify(); });
    const Millis delay = random().UpTo(random().OneOf<Millis>({10ms, 1s, 5s}));
    After(delay, [this, &node] { Crown(node); });
  };
  if (random().Percent(20)) return strike(laggard);
  if (random().Percent(50)) {
    disk_losses_.LoseDiskOf(laggard);
    Upon(random().OneOf({Cue::kGreeted, Cue::kMatched, Cue::kMatched}), &laggard, strike);
  } else {
    faults_.Separate(laggard, leader, world_.scenario.replica_timeout + random().UpTo(2s));
    Upon(random().OneOf({Cue::kDropped, Cue::kTakenBack, Cue::kTakenBack}), &laggard, strike);
  }
  if (random().Percent(50)) laggard.SlowDownDisk(kLongestAmbush);
  witness_.Testify();
}

void Ambushes::Crown(NodeHost& favourite) {
  world_.Count("laggard given its chance");
  NodeHost* leader = deployment_.Leader();
  const Millis head_start = 2s + random().UpTo(4s);
  for (NodeHost& node : deployment_.nodes) {
    if (&node == &favourite) continue;
    if (&node == leader) {
      faults_.TakeDown(node, head_start);
    } else if (random().Percent(25)) {
      // It is no witness to what was committed, since it has restarted.
      node.Kill();
    } else {
      deployment_.etcd.CutOff(node.rank(), head_start);
    }
  }
  if (leader != nullptr) deployment_.links.BreakLinksOf(leader->rank());
  deployment_.etcd.EndLease();
}

// Just as a write is confirmed, all nodes lose power, and some their disks. One is late to return.
void Ambushes::Blackout() {
  for (NodeHost& node : deployment_.nodes) {
    if (random().Percent(50)) node.SlowDownDisk(2s);
    if (random().Percent(50)) disk_losses_.BackUp(node);
  }
  Upon(Cue::kConfirmed, nullptr, [this](NodeHost& leader) {
    After(0ms, [this, &leader] {
      world_.Count("blackout");
      NodeHost& latecomer = random().Percent(50) ? leader : deployment_.SomeOtherThan(leader);
      latecomer.KeepDown();
      world_.After(random().UpTo(6s), [&latecomer] { latecomer.LetStart(); });
      for (NodeHost& node : deployment_.nodes) node.CutPower(0);
      for (NodeHost& node : deployment_.nodes) {
        if (&node != &latecomer && random().Percent(65)) disk_losses_.LoseDiskOf(node);
      }
    });
  });
  witness_.Testify();
}

void Ambushes::StrikeAtSomeCue() {
  const Cue cue = random().OneOf({Cue::kElected, Cue::kServes, Cue::kConfirmed, Cue::kGreeted,
                                  Cue::kMatched, Cue::kDropped, Cue::kTakenBack});
  Upon(cue, nullptr, [this](NodeHost& subject) {
    NodeHost& node = random().Percent(60) ? subject : deployment_.SomeNode();
    After(random().UpTo(random().OneOf<Millis>({0ms, 50ms})), [this, &node] {
      world_.Count("fault at a cue");
      switch (random().Between(0, 4)) {
        case 0:
          return node.Crash();
        case 1:
          return disk_losses_.LoseDiskOf(node);
        case 2:
          return node.FillDisk();
        case 3:
          return node.disk().FailAfter(random().Between(0, 4));
        default:
          NodeHost* leader = deployment_.Leader();
          return leader != nullptr ? DeposeBehindItsBack(*leader) : node.Crash();
      }
    });
  });
}

}  // namespace escrow::sim
