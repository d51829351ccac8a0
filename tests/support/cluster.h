// A real cluster: etcd and brokers, each a process.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "escrow/connection_options.h"
#include "escrow/v1/cluster.pb.h"
#include "tests/support/broker_process.h"
#include "tests/support/etcd_process.h"

namespace escrow::testing {

// Where one node runs.
struct Placement {
  // A command that is given the broker's command line, and ends by exec'ing it.
  std::vector<std::string> launcher;
  // For --listen, and where the test reaches it. Empty for a port on loopback.
  std::string address;
  // Beyond the cluster's, which those of the same name replace. Each is --name=value or --name.
  std::vector<std::string> flags;
};

struct ClusterOptions {
  // So many are started, and waited for until all are in sync. They are named a, b, c and so on.
  std::size_t nodes = 3;
  // For every node, in the form of `Placement::flags`.
  std::vector<std::string> flags;
  EtcdOptions etcd;
  // By the node's number, from 0.
  std::function<Placement(std::size_t)> place;
  // The access key and TLS with which the nodes are asked for their status.
  ConnectionOptions connection;
};

// A broker that has a name and an address before it is started.
class NodeProcess : public BrokerProcess {
 public:
  NodeProcess(std::string name, Placement placement, const std::vector<std::string>& common_flags,
              ConnectionOptions connection);

  // Returns once its port serves, or throws. `flags` are added or replaced for this run.
  void Start(const std::vector<std::string>& flags = {});
  void Pause();
  void Resume();
  // Deletes the data directory of a node that is down.
  void Wipe() const;

  // What it says of the cluster. Nothing if it is down or paused, or does not answer soon.
  std::optional<v1::GetClusterResponse> Status() const;
  // Asks it once to found the cluster, and tells whether that is founded now.
  bool TryInit(const ConnectionOptions& connection) const;
  // Waits for `text` in its log.
  [[nodiscard]] bool Logs(const std::string& text) const;

  const std::string& name() const { return name_; }
  const std::string& address() const { return placement_.address; }
  bool paused() const { return started() && paused_pid_ == pid(); }

 private:
  const std::string name_;
  Placement placement_;
  const ConnectionOptions connection_;
  std::vector<std::string> flags_;
  ReservedPort port_;
  pid_t paused_pid_ = -1;
};

class Cluster {
 public:
  explicit Cluster(ClusterOptions options = {});

  // Makes one more node, which is not started yet.
  NodeProcess& Add(const std::vector<std::string>& flags = {});

  // Founds the cluster at the first node that runs, or throws. The constructor does that if it
  // starts nodes, and otherwise the first AwaitLeader().
  void Init();

  // Waits until a node serves as the leader, exactly so many nodes are in sync and connected, and
  // all of those know it. Throws if that does not come about.
  NodeProcess& AwaitLeader(std::size_t in_sync);
  // One that runs, is not paused, and is not `leader`.
  NodeProcess& Besides(const NodeProcess& leader);

  NodeProcess& node(std::size_t number) { return nodes_.at(number); }
  std::deque<NodeProcess>& nodes() { return nodes_; }
  std::vector<std::string> addresses() const;
  EtcdProcess& etcd() { return etcd_; }

 private:
  bool Leads(const NodeProcess& candidate, std::size_t in_sync) const;

  const ClusterOptions options_;
  TempDir dir_;
  EtcdProcess etcd_;
  std::deque<NodeProcess> nodes_;
  bool is_founded_ = false;
};

}  // namespace escrow::testing
