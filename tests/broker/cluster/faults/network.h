// A network of the test's own, with no route out: a bridge, and a namespace for each node.
// None of it has a name on the machine, so all of it ends with the test's processes.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tests/support/cluster.h"

namespace escrow::testing {

class Network {
 public:
  static constexpr std::size_t kNodes = 3;
  // Hosts are the nodes by their numbers, and these two, which are in the test's own namespace.
  static constexpr std::size_t kEtcd = kNodes;
  static constexpr std::size_t kClients = kNodes + 1;

  // Moves this process into a new namespace, so it may have no other thread yet. An error says
  // what the system does not allow.
  absl::Status Build();

  void Place(ClusterOptions& options) const;
  // Drops the packets of one direction, without a word to the sender.
  void Cut(std::size_t from, std::size_t to) const;
  void Heal() const;

 private:
  absl::Status AddNode(std::size_t node);
  std::string PathOf(std::size_t node) const;
  // Gives `commands` to ip or nft, in the namespace of `host`.
  absl::Status Configure(std::size_t host, std::vector<std::string> tool,
                         const std::string& commands) const;

  std::vector<Descriptor> namespaces_;
};

}  // namespace escrow::testing
