// An operator's changes, asked of one real node. The test plays etcd and the other nodes, and holds
// the clock, so the node knows of etcd only what it has gone to read.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "broker/cluster/node.h"
#include "test-kit/src/model_store.h"
#include "test-kit/src/simulated_disk.h"

namespace escrow::cluster {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr SessionId kOperator{1};
constexpr LinkId kLinkFromLeader{1};
constexpr const char* kDone = "done";

struct ScriptedEtcd final : Registry {
  absl::StatusOr<RosterSnapshot> Run(const EtcdRequest& request) override {
    const bool takes = request.lease == EtcdRequest::Lease::kTake;
    const bool applied = request.proposal && request.if_revision == revision;
    if (applied) Edit() = request.proposal.value_or(roster);
    if (applied && takes) holder = "a";
    if (request.lease == EtcdRequest::Lease::kGiveUp && holder == "a") holder.clear();
    return RosterSnapshot{revision, roster, !holder.empty(), applied};
  }
  peers::Roster& Edit() {
    ++revision;
    return roster;
  }
  void Elect(const std::string& name) {
    Edit().set_leader(name);
    roster.set_epoch(roster.epoch() + 1);
    holder = name;
  }

  std::int64_t revision = 0;
  peers::Roster roster;
  // Of the lease.
  std::string holder;
};

struct ScriptedHost final : runtime::Executor, runtime::EffectSink, Links {
  void Submit(runtime::Job job) override { jobs.push_back(std::move(job)); }
  void Deliver(Effect&& effect) override {
    const v1::Reply reply = std::get<v1::Reply>(std::move(effect).message);
    answer = reply.has_error() ? reply.error().message() : kDone;
  }
  LinkId Dial(const std::string& /*address*/) override { return LinkId{++last_link}; }
  void Send(LinkId /*link*/, peers::PeerMessage /*message*/) override {}
  void Close(LinkId /*link*/) override {}

  std::deque<runtime::Job> jobs;
  std::string answer;
  std::uint64_t last_link = 1;
};

// Node a has led. It has last seen a, b and c in sync, under a leader c whose lease has ended.
class RosterTest : public ::testing::Test {
 protected:
  void SetUp() override {
    Options options = {.directory = "node", .name = "a", .address = "a", .min_in_sync = 1};
    options.runtime.log.directory = "log";
    options.runtime.log.segment_size = kMiB;
    node = Node::Open({disk, index, host, host}, etcd, host, options, now).value();
    node->OpenSession(kOperator, "test", /*principal=*/nullptr);
    v1::Command init;
    init.mutable_init_cluster();
    node->Execute(kOperator, init);
    Pass(std::chrono::seconds(1));
    ASSERT_EQ(Answer(), kDone);
    ASSERT_EQ(node->Status().outage(), "");

    for (const char* name : {"b", "c"}) {
      etcd.Edit().add_members()->set_name(name);
      etcd.Edit().add_in_sync(name);
    }
    etcd.Elect("c");
    etcd.holder.clear();
    Pass(std::chrono::milliseconds(400));
    ASSERT_THAT(node->Status().outage(), HasSubstr("has no leader"));
  }

  void Settle() {
    for (node->Step(); !host.jobs.empty(); node->Step()) {
      runtime::Job job = std::move(host.jobs.front());
      host.jobs.pop_front();
      job.work();
      job.then();
    }
  }
  void Pass(core::Millis time) {
    for (const core::Deadline end = now.steady + time; now.steady < end;) {
      now.steady += core::Millis(25);
      node->SetTime(now);
      Settle();
    }
  }
  void HearGreeting() {
    peers::PeerMessage message;
    peers::Greeting& greeting = *message.mutable_greeting();
    greeting.set_cluster_id(etcd.roster.cluster_id());
    greeting.set_log_id(etcd.roster.log_id());
    greeting.set_epoch(etcd.roster.epoch());
    greeting.set_from(etcd.roster.leader());
    greeting.set_to("a");
    node->OnMessage(kLinkFromLeader, message);
  }
  void HearThatItServes() {
    peers::PeerMessage message;
    message.mutable_report()->set_leader(etcd.roster.leader());
    node->OnMessage(kLinkFromLeader, message);
  }
  // Returns once the node has read etcd, and before it has learned what it read.
  runtime::Job BeginToLook() {
    now.steady += core::Millis(100);
    node->SetTime(now);
    node->Step();
    runtime::Job look = std::move(host.jobs.at(0));
    host.jobs.pop_front();
    look.work();
    return look;
  }

  void AskToRemove(const std::string& name, bool force) {
    v1::Command command;
    command.mutable_remove_node()->set_name(name);
    command.mutable_remove_node()->set_force(force);
    node->Execute(kOperator, command);
  }
  std::string Answer() {
    Settle();
    return std::exchange(host.answer, "");
  }
  std::string Remove(const std::string& name, bool force = false) {
    AskToRemove(name, force);
    return Answer();
  }

  testing::SimulatedDisk disk;
  testing::ModelStore index;
  ScriptedEtcd etcd;
  ScriptedHost host;
  core::Moment now;
  std::unique_ptr<Node> node;
};

TEST_F(RosterTest, ALeaderThatTheNodeHasNotHeardOfIsSaidToLead) {
  etcd.Elect("b");
  EXPECT_THAT(Remove("b"), HasSubstr("node b leads"));
}

TEST_F(RosterTest, ForceDoesNotRemoveALeaderThatIsElectedWhileTheNodeJudges) {
  AskToRemove("b", /*force=*/true);
  runtime::Job look = BeginToLook();
  etcd.Elect("b");
  look.then();
  EXPECT_THAT(Answer(), HasSubstr("node b leads"));
  EXPECT_THAT(etcd.roster.in_sync(), ElementsAre("a", "b", "c"));
}

TEST_F(RosterTest, ANodeThatJoinedAfterARecoveryWithoutItIsForgottenWhenRemoved) {
  for (const char* name : {"b", "gone"}) etcd.Edit().add_left_out(name);
  ASSERT_EQ(Remove("b", /*force=*/true), kDone);
  EXPECT_THAT(etcd.roster.left_out(), ElementsAre("gone"));
}

TEST_F(RosterTest, ALookThatBeganBeforeTheRequestDoesNotCount) {
  runtime::Job look = BeginToLook();
  etcd.Elect("b");
  AskToRemove("b", /*force=*/false);
  look.then();
  EXPECT_THAT(Answer(), HasSubstr("node b leads"));
}

TEST_F(RosterTest, ANewLeadersGreetingIsNotTakenForASignOfTheOldOne) {
  AskToRemove("c", /*force=*/false);
  runtime::Job look = BeginToLook();
  etcd.Elect("b");
  HearGreeting();
  HearThatItServes();
  look.then();
  EXPECT_EQ(Answer(), kDone);
}

TEST_F(RosterTest, ForceRemovesALeaderWithoutALeaseOnlyOnceItIsSilent) {
  HearGreeting();
  HearThatItServes();
  EXPECT_THAT(Remove("c", /*force=*/true), HasSubstr("node c leads"));
  node->OnLinkClosed(kLinkFromLeader, "it has died");
  EXPECT_THAT(Remove("c"), HasSubstr("--force"));
  EXPECT_EQ(Remove("c", /*force=*/true), kDone);
  EXPECT_THAT(etcd.roster.in_sync(), ElementsAre("a", "b"));
}

TEST_F(RosterTest, ForceRemovesADeadLeaderAsSoonAsItsLeaseHasEnded) {
  etcd.Elect("b");
  EXPECT_THAT(Remove("b", /*force=*/true), HasSubstr("node b leads"));
  etcd.holder.clear();
  EXPECT_EQ(Remove("b", /*force=*/true), kDone);
}

TEST_F(RosterTest, ACandidateVouchesForNobodyBeforeItServes) {
  etcd.Elect("b");
  HearGreeting();
  EXPECT_THAT(Remove("c"), HasSubstr("cannot vouch"));
  HearThatItServes();
  EXPECT_EQ(Remove("c"), kDone);
}

TEST_F(RosterTest, ANodeThatHasJustComeIntoSyncCanBeMadeLeader) {
  etcd.Edit().add_members()->set_name("d");
  etcd.Edit().add_in_sync("d");
  v1::Command command;
  command.mutable_transfer_leadership()->set_to("d");
  node->Execute(kOperator, command);
  EXPECT_EQ(Answer(), kDone);
  EXPECT_EQ(etcd.roster.successor(), "d");
}

}  // namespace
}  // namespace escrow::cluster
