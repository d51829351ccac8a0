// Faults that wait for their moment in the protocol. Most rules matter only for milliseconds, and
// only if two or three things fail together, which faults at random times hardly ever bring about.
#pragma once

#include <functional>
#include <vector>

#include "tests/sim/cluster/disk_losses.h"
#include "tests/sim/cluster/faults.h"
#include "tests/sim/cluster/witness.h"

namespace escrow::sim {

// What has just happened to a node.
enum class Cue : std::uint8_t {
  kElected,
  kServes,
  // As the leader, it has confirmed a write of the witness.
  kConfirmed,
  // As a follower, it has told its position, or sent the first ack after that.
  kGreeted,
  kMatched,
  kDropped,
  kTakenBack,
};

class Ambushes {
 public:
  Ambushes(Deployment& deployment, Faults& faults, DiskLosses& disk_losses, Witness& witness)
      : world_(deployment.world),
        deployment_(deployment),
        faults_(faults),
        disk_losses_(disk_losses),
        witness_(witness) {}

  void LayOne();
  // May be called within a node's step.
  void On(Cue cue, NodeHost& node);

 private:
  // It runs within a node's step, so it must put off whatever calls a node or ends one.
  using Strike = std::function<void(NodeHost&)>;
  struct Trap {
    Cue cue{};
    // Null for any.
    const NodeHost* node = nullptr;
    Millis until{};
    Strike strike;
  };

  void Upon(Cue cue, const NodeHost* node, Strike strike);
  // Unless the storm is over by then.
  void After(Millis delay, World::Event event);

  void DeposeBehindItsBack(NodeHost& leader);
  void CutReignsShort(int count);
  void CutReignShort(const NodeHost& leader);
  void CrownALaggard(NodeHost& leader);
  void Crown(NodeHost& favourite);
  void Blackout();
  void StrikeAtSomeCue();

  Random& random() { return world_.random; }

  World& world_;
  Deployment& deployment_;
  Faults& faults_;
  DiskLosses& disk_losses_;
  Witness& witness_;
  std::vector<Trap> traps_;
};

}  // namespace escrow::sim
