// Damages the nodes' logs, as far as the manual says that a cluster mends them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/sim/cluster/deployment.h"

namespace escrow::sim {

// Of each batch, one node keeps a copy that never rots.
class BitRot {
 public:
  explicit BitRot(Deployment& deployment) : world_(deployment.world), deployment_(deployment) {}

  // Flips a bit of a batch that all nodes have, on one or two of them, or of a segment's header.
  void Strike();
  // While this is so, no disk may be lost, since it may hold the only whole copy.
  bool IsAnyLeft();

 private:
  struct Flip {
    NodeHost* node = nullptr;
    std::string path;
    std::uint64_t offset = 0;
    char rotten = 0;
  };

  void FlipBit(NodeHost& node, const std::string& path, std::uint64_t offset);

  World& world_;
  Deployment& deployment_;
  std::vector<Flip> flips_;
  // By the batch's position, the rank of the node that is spared.
  std::map<LogPosition, int> keepers_;
};

}  // namespace escrow::sim
