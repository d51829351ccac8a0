// etcd as cluster::Registry describes it, with all that its contract allows to go wrong.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "broker/cluster/ports.h"
#include "tests/sim/world.h"

namespace escrow::sim {

using cluster::peers::Roster;

bool HasInSync(const Roster& roster, const std::string& name);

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

  void TakeSnapshot();
  // After either, revisions rise through the same numbers again.
  void Restore() { Replace(snapshot_); }
  void Wipe() { Replace({}); }

  const Roster& roster() const { return key_.roster; }
  const Roster& snapshot() const { return snapshot_.roster; }
  bool was_founded() const { return cluster_id_ != 0; }
  // False until the founding, and from each loss of its data until the recovery.
  bool is_believable() const { return is_believable_; }
  int losses() const { return losses_; }
  // Whichever of the proposals that are under way is taken.
  bool IsSurelyInSync(const std::string& name) const;
  bool MayBeInSync(const std::string& name) const;

  // A believable roster is about to be replaced by another.
  std::function<void(const Roster& before, const Roster& after)> on_change;
  // An operator has asked for a removal that may leave too few nodes in sync.
  bool may_be_forced = false;

 private:
  struct Lease {
    std::uint64_t process = 0;
    Millis until{};
  };
  struct Key {
    std::int64_t revision = 0;
    // Stands for its value: no two writes have the same.
    std::uint64_t write = 0;
    Roster roster;
  };

  // `if_write` is what the process has read last, which a compare-and-swap also compares.
  RosterSnapshot Apply(std::uint64_t process, const EtcdRequest& request, std::uint64_t if_write);
  void ApplyLate(std::uint64_t process, const EtcdRequest& request, std::uint64_t if_write);
  void Write(const Roster& roster);
  void CheckChange(const Roster& before, const Roster& after);
  void Replace(const Key& key);

  World& world_;
  Key key_;
  Key snapshot_;
  std::uint64_t writes_ = 0;
  std::optional<Lease> lease_;
  std::uint64_t cluster_id_ = 0;
  bool is_believable_ = false;
  int losses_ = 0;
  std::map<int, Millis> cut_off_until_;
  // By process.
  std::map<std::uint64_t, std::uint64_t> last_read_;
  // By the write that they would replace.
  std::multimap<std::uint64_t, Roster> late_proposals_;
};

}  // namespace escrow::sim
