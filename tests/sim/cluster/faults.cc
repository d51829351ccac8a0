#include "tests/sim/cluster/faults.h"

namespace escrow::sim {

Millis Faults::SomeTime() { return world_.random.UpTo(world_.random.OneOf<Millis>({1s, 5s, 10s})); }

void Faults::Pause() {
  NodeHost& node = deployment_.SomeNode();
  world_.Count("paused node");
  world_.Trace("node ", node.name(), " stands still");
  MayEndLease();
  node.Pause(SomeTime());
}

void Faults::Partition() {
  const int node = deployment_.SomeNode().rank();
  const Millis duration = SomeTime();
  const auto [deaf, mute] =
      world_.random.OneOf({std::pair(true, true), {true, true}, {true, false}, {false, true}});
  world_.Count(deaf && mute ? "partition" : "one-way partition");
  for (const NodeHost& other : deployment_.nodes) {
    if (other.rank() == node || world_.random.Percent(25)) continue;
    world_.Trace("node ", node, mute ? " cannot speak to" : "", deaf ? " cannot hear" : "",
                 " node ", other.name(), " for ", duration.count());
    if (deaf) deployment_.links.Block(other.rank(), node, duration);
    if (mute) deployment_.links.Block(node, other.rank(), duration);
  }
  if (world_.random.Percent(50)) deployment_.etcd.CutOff(node, duration);
  MayEndLease();
}

void Faults::MayEndLease() {
  if (!world_.random.Percent(30)) return;
  world_.Count("lease that ended early");
  deployment_.etcd.EndLease();
}

void Faults::CutOffEtcd() {
  const Millis duration = SomeTime();
  if (world_.random.Percent(50)) {
    world_.Count("node cut off from etcd");
    return deployment_.etcd.CutOff(deployment_.SomeNode().rank(), duration);
  }
  world_.Count("outage of etcd");
  for (const NodeHost& node : deployment_.nodes) deployment_.etcd.CutOff(node.rank(), duration);
}

void Faults::SetAClock() {
  world_.Count("one node's clock set");
  const auto size = world_.random.OneOf<Millis>({2s, -2s, 2h, -2h});
  deployment_.SomeNode().SetWallClockBy(size);
}

void Faults::SlowSomethingDown() {
  NodeHost& node = deployment_.SomeNode();
  const Millis duration = SomeTime();
  if (world_.random.Percent(50)) {
    world_.Count("slow disk");
    return node.SlowDownDisk(duration);
  }
  world_.Count("slow link");
  deployment_.links.SlowDown(node.rank(), world_.random.Among(deployment_.nodes).rank(), duration);
}

void Faults::Separate(const NodeHost& one, const NodeHost& other, Millis duration) {
  world_.Trace("nodes ", one.name(), " and ", other.name(), " are apart for ", duration.count());
  deployment_.links.Block(one.rank(), other.rank(), duration);
  deployment_.links.Block(other.rank(), one.rank(), duration);
}

void Faults::Isolate(const NodeHost& node, Millis duration) {
  for (const NodeHost& other : deployment_.nodes) {
    if (&other != &node) Separate(node, other, duration);
  }
}

void Faults::TakeDown(NodeHost& node, Millis duration) {
  node.KeepDown();
  node.Crash();
  world_.After(duration, [&node] { node.LetStart(); });
}

}  // namespace escrow::sim
