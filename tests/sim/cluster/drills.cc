#include "tests/sim/cluster/drills.h"

namespace escrow::sim {

void Drills::RunOne() {
  NodeHost* leader = deployment_.Leader();
  if (leader == nullptr) return world_.Fail("a settled cluster has no leader");
  const bool can_spare_a_node = world_.scenario.min_in_sync < deployment_.nodes.size();
  switch (world_.random.Between(can_spare_a_node ? 0 : 2, 3)) {
    case 0:
      return KillTheLeader(*leader);
    case 1:
      return RestartAllButOne();
    case 2:
      return LeaveTheLeaderAlone(*leader);
    default:
      return FillAFollowersDisk(*leader);
  }
}

void Drills::KillTheLeader(NodeHost& leader) {
  world_.Count("failover on closed links");
  // A node that has just led lets others go first.
  world_.RunFor(4s);
  leader.KeepDown();
  leader.Kill();
  world_.Require(witness_.AwaitService(1s),
                 "nothing is served within a second of the death of the leader's process");
  leader.LetStart();
}

void Drills::RestartAllButOne() {
  world_.Count("majority that resumes by itself");
  NodeHost& absent = deployment_.SomeNode();
  absent.KeepDown();
  for (NodeHost& node : deployment_.nodes) node.Crash();
  world_.Require(witness_.AwaitService(15s), "a majority with its own disks does not resume");
  absent.LetStart();
}

void Drills::LeaveTheLeaderAlone(const NodeHost& leader) {
  world_.Count("leader left alone");
  const std::uint64_t epoch = deployment_.etcd.roster().epoch();
  for (NodeHost& node : deployment_.nodes) {
    if (&node == &leader) continue;
    node.KeepDown();
    node.Crash();
  }
  world_.RunFor(12s);
  world_.Require(deployment_.etcd.roster().epoch() == epoch,
                 "a leader that is left alone raises the epoch");
  for (NodeHost& node : deployment_.nodes) {
    if (&node != &leader) node.LetStart();
  }
}

void Drills::FillAFollowersDisk(NodeHost& leader) {
  NodeHost& follower = deployment_.nodes[(leader.rank() + 1) % deployment_.nodes.size()];
  const std::uint64_t reserve = world_.scenario.broker.retention.disk_reserve;
  // Retention frees what it can, which is taken too.
  for (int i = 0; i < 3; ++i) {
    follower.LoseDiskBut(reserve - (reserve / 4));
    world_.RunFor(1s);
  }
  const auto is_short = [&] { return follower.disk().unused_bytes() < reserve - (reserve / 8); };
  const bool was_short = is_short();
  const std::optional<v1::Reply> reply = witness_.AwaitSend(leader);
  if (was_short && is_short()) {
    world_.Count("send refused for a follower's disk");
    world_.Require(reply && reply->error().code() == v1::Error::STORAGE_FULL,
                   "promise 8: a send was not refused, though a follower's disk is short");
  }
  world_.Require(witness_.AwaitService(1s), "a follower's short disk has stopped the reads");
  follower.GiveDiskBack();
}

}  // namespace escrow::sim
