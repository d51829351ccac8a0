#include "tests/sim/cluster/cluster_operator.h"

namespace escrow::sim {

void ClusterOperator::Ask(NodeHost& node, const v1::Command& command) {
  const std::optional<SessionId> session = node.OpenSession();
  if (!session) return;
  node.Execute(*session, command);
  world_.After(world_.random.UpTo(1s), [&node, session] { node.CloseSession(*session); });
}

void ClusterOperator::Init() {
  world_.After(100ms, [this] {
    if (deployment_.etcd.roster().cluster_id() != 0) return;
    v1::Command command;
    command.mutable_init_cluster();
    Ask(deployment_.SomeNode(), command);
    Init();
  });
}

void ClusterOperator::Transfer() {
  world_.Count("transfer");
  v1::Command command;
  command.mutable_transfer_leadership()->set_to(world_.random.Among(deployment_.nodes).name());
  Ask(deployment_.SomeNode(), command);
}

void ClusterOperator::Remove() {
  v1::Command command;
  command.mutable_remove_node()->set_name(world_.random.Among(deployment_.nodes).name());
  Ask(deployment_.SomeNode(), command);
}

}  // namespace escrow::sim
