// etcd as cluster::Registry describes it, with all that its contract allows to go wrong.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "broker/cluster/ports.h"
#include "tests/sim/world.h"

namespace escrow::sim {

class Etcd {
 public:
  using EtcdRequest = cluster::Registry::EtcdRequest;
  using RosterSnapshot = cluster::Registry::RosterSnapshot;

  explicit Etcd(World& world) : world_(world) {}

  // `process` is the owner of any lease that the request takes.
  absl::StatusOr<RosterSnapshot> Run(int node, std::uint64_t process, const EtcdRequest& request);
  void CutOff(int node, Millis duration) { cut_off_until_[node] = world_.now() + duration; }

  // As when the clock of etcd jumps.
  void EndLease() { lease_.reset(); }

  const cluster::peers::Roster& roster() const { return roster_; }
  // Whether it is, and stays so whichever of the proposals that are under way is taken.
  bool IsSurelyInSync(const std::string& name) const;

 private:
  struct Lease {
    std::uint64_t process = 0;
    Millis until{};
  };

  RosterSnapshot Apply(std::uint64_t process, const EtcdRequest& request);
  void ApplyLate(std::uint64_t process, const EtcdRequest& request);
  void Write(const cluster::peers::Roster& roster);

  World& world_;
  std::int64_t revision_ = 0;
  cluster::peers::Roster roster_;
  std::optional<Lease> lease_;
  std::map<int, Millis> cut_off_until_;
  // By the revision that they would replace.
  std::multimap<std::int64_t, cluster::peers::Roster> late_proposals_;
};

}  // namespace escrow::sim
