// A node of a cluster, as step functions: it leads with a runtime of its own, or follows.
#pragma once

#include <memory>

#include "broker/cluster/election.h"
#include "broker/cluster/follower.h"
#include "broker/cluster/leader.h"
#include "broker/cluster/scrub/scrubber.h"

namespace escrow::cluster {

// docs/replication.md has the protocol.
class Node final : public runtime::Engine {
 public:
  // All of these outlive the node, and every job ends before it does.
  static absl::StatusOr<std::unique_ptr<Node>> Open(runtime::Environment environment,
                                                    Registry& registry, Links& links,
                                                    const Options& options, core::Moment now);

  // A link that another node has dialled shows with its first message.
  void OnMessage(LinkId link, peers::PeerMessage& message);
  void OnLinkClosed(LinkId link, const std::string& reason);

  void SetTime(core::Moment now) override;
  void Step() override;
  core::Deadline NextDeadline() const override;
  core::Deadline NextCheckDue() override;
  void StartDueChecks() override;

  void OpenSession(SessionId session, std::string address, core::Principal principal) override;
  void ChangePrincipal(SessionId session, core::Principal principal) override;
  bool HasRoom(SessionId session) override { return context_.router.HasRoom(session); }
  void Execute(SessionId session, v1::Command& command) override;
  void Sent(SessionId session, std::size_t charged_bytes) override {
    context_.router.Sent(session, charged_bytes);
  }
  void EndInput(SessionId session) override { context_.router.EndInput(session); }
  void CloseSession(SessionId session) override {
    context_.router.Close(session, /*drop=*/draining_);
  }
  void DropSession(SessionId session) override { context_.router.Close(session, /*drop=*/true); }

  // A leader hands over. The links have to stay up until it is settled, which takes its sessions to
  // be closed.
  void Drain() override;
  bool IsSettled() const override;
  absl::Status Close() override;

  absl::Status log_failure() const override { return context_.log_failure; }
  absl::Status failure() const override { return context_.failure; }

  v1::GetClusterResponse Status() const;
  // Null unless this node serves as the leader.
  const runtime::Runtime* runtime() const { return leader_ ? leader_->runtime() : nullptr; }

 private:
  Node(runtime::Environment environment, Registry& registry, Links& links, const Options& options,
       Identity identity, std::shared_ptr<storage::CommitLog> log);

  void OnGreeting(LinkId link, const peers::Greeting& greeting);
  void OnProbe(LinkId link, const peers::Greeting& greeting);
  void OnDigest(const peers::Digest& roster);
  void OnContradiction(LinkId link, const peers::Lineage& lineage);
  std::string FindRefusal(const peers::Greeting& greeting) const;
  void ChangeRole();
  void RetireLeader();
  void Scrub();
  Leader* ActiveLeader() const {
    return leader_ && !leader_->has_stepped_down() ? leader_.get() : nullptr;
  }
  std::string Outage() const;

  runtime::EffectSink& sink_;
  NodeContext context_;
  Election election_;
  Follower follower_{context_};
  Scrubber scrubber_{context_};
  // One that has stepped down stays until its jobs have ended.
  std::unique_ptr<Leader> leader_;
  bool has_reported_step_down_ = false;
  bool draining_ = false;
  bool has_more_ = false;
};

}  // namespace escrow::cluster
