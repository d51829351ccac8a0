// A client that is always at the worst place. It writes where the leader is, and then reads from
// any node that still takes itself for the leader. The model judges the replies.
#pragma once

#include <functional>
#include <optional>

#include "tests/sim/cluster/deployment.h"

namespace escrow::sim {

class Witness {
 public:
  explicit Witness(Deployment& deployment);

  // The node has begun to serve.
  void OnLead(NodeHost& leader);
  // In a storm, writes now.
  void Testify();

  // Each runs the world. The first gives whether any node has answered a read within that time,
  // and the second the reply to one send.
  bool AwaitService(Millis within);
  std::optional<v1::Reply> AwaitSend(NodeHost& node);

  // The leader has confirmed a write.
  std::function<void(NodeHost& leader)> on_confirmed;

 private:
  void TestifyNowAndThen();
  void Send(NodeHost& node, Host::ReplyHandler then);
  static void Read(
      NodeHost& node, Millis patience, Host::ReplyHandler then = [](const v1::Reply* /*reply*/) {});

  World& world_;
  Deployment& deployment_;
  NodeHost* leader_ = nullptr;
  int sends_ = 0;
};

}  // namespace escrow::sim
