// Three real nodes on a clock that the test holds, for stories about what happens when. Each
// message, write and request to etcd takes one tick.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "broker/cluster/node.h"
#include "test-kit/src/model_store.h"
#include "test-kit/src/simulated_disk.h"

namespace escrow::cluster {

class VirtualCluster {
 public:
  static constexpr core::Millis kTick{5};
  static constexpr core::Millis kLease = std::chrono::seconds(3);
  // By path.
  using Files = std::map<std::string, std::string>;

  class Machine final : private Registry,
                        private Links,
                        private runtime::Executor,
                        private runtime::EffectSink {
   public:
    Machine(VirtualCluster& cluster, std::string name)
        : cluster_(cluster), name_(std::move(name)) {}

    void Start() { StartOn(disk_); }
    // `files` passes its calls on to disk().
    void StartOn(storage::FileSystem& files);
    // Ends the process. Its links close, and dials are refused.
    void Kill();
    Files ReadDisk();
    // While the process is down.
    void ReplaceDisk(const Files& files);

    // Sends a message as a client of this node, again whenever that fails. Tells how long that
    // took, or `patience` if it did not succeed in that time.
    core::Millis TimeToSend(core::Millis patience = std::chrono::seconds(20),
                            const std::string& body = "order");

    // As `escrowctl cluster recover`. Tells why it was refused, if it was.
    std::string Recover();
    // As `escrowctl cluster remove --force`, and tells the same.
    std::string RemoveByForce(const std::string& node);
    std::string Outage() const { return node_->Status().outage(); }

    const std::string& name() const { return name_; }
    testing::SimulatedDisk& disk() { return disk_; }

    bool is_paused = false;
    bool reaches_etcd = true;

   private:
    friend class VirtualCluster;

    void Step();
    // Gives up if the session is severed, or at `end`.
    std::optional<v1::Reply> Ask(v1::Command command, core::Deadline end);

    absl::StatusOr<RosterSnapshot> Run(const EtcdRequest& request) override;
    LinkId Dial(const std::string& address) override;
    void Send(LinkId link, peers::PeerMessage message) override;
    void Close(LinkId link) override;
    void Submit(runtime::Job job) override { jobs_.push_back(std::move(job)); }
    void Deliver(Effect&& effect) override;
    void Sever(SessionId /*session*/, const std::string& /*reason*/) override { severed_ = true; }

    VirtualCluster& cluster_;
    const std::string name_;
    testing::SimulatedDisk disk_;
    testing::ModelStore index_;
    std::uint64_t process_ = 0;
    // The open ones, each with its other end.
    std::map<LinkId, Machine*> links_;
    // No message means that the link has closed.
    std::deque<std::pair<LinkId, std::optional<peers::PeerMessage>>> inbox_;
    std::optional<v1::Reply> reply_;
    bool severed_ = false;
    std::unique_ptr<Node> node_;
    std::deque<runtime::Job> jobs_;
  };

  // Returns with a leading, and all in sync.
  explicit VirtualCluster(runtime::RetentionOptions retention = {});

  void Pass(core::Millis time);
  [[nodiscard]] bool PassUntil(const std::function<bool()>& condition);

  // What one sends to the other is lost, and with it all that follows on the same link.
  void Block(Machine& from, Machine& to) { blocked_.emplace(&from, &to); }
  // In both directions.
  void Cut(Machine& one, Machine& other);
  void Heal(Machine& one, Machine& other);
  // Both ends see their links close.
  static void ResetLinks(Machine& one, Machine& other);

  const peers::Roster& roster() const { return etcd_.roster; }
  // As a leader of an earlier release would have written it.
  void SetRosterFormat(std::uint32_t format) {
    etcd_.roster.set_format(format);
    ++etcd_.revision;
  }
  void RestoreEtcd(const peers::Roster& earlier) {
    etcd_.roster = earlier;
    ++etcd_.revision;
    lease_holder_ = 0;
  }
  Machine& leader() { return MachineAt(roster().leader()); }

  Machine a{*this, "a"};
  Machine b{*this, "b"};
  Machine c{*this, "c"};

 private:
  struct Packet {
    LinkId link{};
    Machine* from = nullptr;
    Machine* to = nullptr;
    std::optional<peers::PeerMessage> message;
  };

  std::array<Machine*, 3> machines() { return {&a, &b, &c}; }
  Machine& MachineAt(const std::string& address) { return *machines().at(address.at(0) - 'a'); }
  void Carry(const Packet& packet);

  const runtime::RetentionOptions retention_;
  core::Moment now_;
  std::uint64_t last_id_ = 0;
  Registry::RosterSnapshot etcd_;
  // The process that has the lease, until `lease_end_`.
  std::uint64_t lease_holder_ = 0;
  core::Deadline lease_end_;
  std::deque<Packet> in_flight_;
  std::set<std::pair<Machine*, Machine*>> blocked_;
  // Each with the end whose messages no longer arrive.
  std::set<std::pair<LinkId, Machine*>> broken_;
};

}  // namespace escrow::cluster
