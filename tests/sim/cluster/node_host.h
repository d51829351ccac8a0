// The machine of one node of a cluster: the real cluster::Node, with clocks of its own.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "broker/cluster/node.h"
#include "tests/sim/cluster/etcd.h"
#include "tests/sim/cluster/peer_network.h"
#include "tests/sim/host.h"

namespace escrow::sim {

class NodeHost final : public Host,
                       private cluster::Registry,
                       private cluster::Links,
                       private PeerNetwork::Socket {
 public:
  NodeHost(World& world, Model& model, int rank, Etcd& etcd, PeerNetwork& peer_network);

  // As a snapshot of the volume would. Only once the node has joined.
  void TakeBackup();
  void DropBackup() { backup_ = {}; }
  int disks_replaced() const { return disks_replaced_; }
  bool has_backup() const { return !backup_.files.empty(); }
  // Each of these two crashes the process, and gives the next one an empty disk or the last backup.
  void WipeDisk() { ReplaceDisk({}); }
  void RestoreBackup() { ReplaceDisk(backup_); }
  void SetWallClockBy(Millis change);

  // Also its address.
  std::string name() const { return std::to_string(rank()); }
  // Null while the process is down, or is a single broker.
  cluster::Node* node() const { return engine() != nullptr ? node_ : nullptr; }
  const runtime::Runtime* runtime() const override {
    return node() != nullptr ? node()->runtime() : Host::runtime();
  }
  Millis wall_offset() const { return wall_offset_; }
  // What this process has last told a leader that it has synced, and that leader's epoch.
  const cluster::peers::Mark& acked() const { return acked_; }
  // The most that any of its processes has told the leader of this epoch.
  LogPosition MostAckedIn(std::uint64_t epoch) { return most_acked_[epoch]; }

  // By its disk: the serial of the last roster that it knows, or 0, and whether it has any batch.
  std::uint64_t KnownRoster();
  bool HasLog();

  // Its next process is started without the cluster's settings.
  bool is_single_broker = false;
  // After each step in which it serves as leader.
  std::function<void(bool is_first)> on_served;
  // For each message that it sends, with the epoch of the link's greeting.
  std::function<void(const PeerMessage&, std::uint64_t epoch)> on_sent;

 private:
  struct Image {
    std::map<std::string, std::string> files;
    std::map<std::string, std::string> index;
  };

  absl::StatusOr<std::unique_ptr<runtime::Engine>> Launch(runtime::Environment environment,
                                                          const runtime::Options& options) override;
  bool is_node() const override { return node() != nullptr; }
  core::Moment moment() const override;
  Millis TimeFor(Millis span) const override { return ((span * 100) / clock_rate_) + 1ms; }
  void OnStepped() override;
  Millis OnExit() override;
  void OnDown(bool lost_power) override;
  Millis TakeHoldUp() override { return std::exchange(hold_up_, 0ms); }

  absl::StatusOr<RosterSnapshot> Run(const EtcdRequest& request) override;
  LinkId Dial(const std::string& address) override;
  void Send(LinkId link, PeerMessage message) override;
  void Close(LinkId link) override;
  bool is_listening() const override { return node() != nullptr; }
  void Receive(LinkId link, std::optional<PeerMessage> message) override;

  void ReplaceDisk(const Image& image);
  void CompareStateWithReplay();

  Etcd& etcd_;
  PeerNetwork& peer_network_;
  // Of the steady clock, in percent.
  const int clock_rate_;
  Millis wall_offset_{};
  Image backup_;
  int disks_replaced_ = 0;
  std::map<std::uint64_t, LogPosition> most_acked_;

  cluster::Node* node_ = nullptr;
  std::uint64_t process_id_ = 0;
  std::set<LinkId> closed_;
  std::map<LinkId, std::uint64_t> greeted_in_;
  cluster::peers::Mark acked_;
  bool leads_ = false;
  bool is_state_compared_ = false;
  Millis hold_up_{};
};

}  // namespace escrow::sim
