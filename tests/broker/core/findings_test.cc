// What the broker says is stuck.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class FindingsTest : public BrokerTest {
 protected:
  v1::GetStatusResponse StatusFor(SessionId session) {
    const v1::Reply reply = Call(session, "get_status { with_findings: true }");
    EXPECT_THAT(reply, IsAccepted());
    return reply.get_status();
  }

  static std::vector<std::string> Lines(const v1::GetStatusResponse& status) {
    std::vector<std::string> lines;
    for (const v1::Finding& finding : status.findings()) {
      EXPECT_NE(finding.remedy(), "");
      lines.push_back(absl::Substitute("$0 $1 $2", v1::Finding::Severity_Name(finding.severity()),
                                       v1::Finding::Kind_Name(finding.kind()), finding.summary()));
    }
    return lines;
  }
  std::vector<std::string> Found() { return Lines(StatusFor(admin)); }

  SessionId Monitor(const std::string& topics, const std::string& groups) {
    return Connect(absl::Substitute(
        "access_key: 'k' grants { right: MONITOR topics: '$0' groups: '$1' }", topics, groups));
  }

  std::string MakeConflict(Producer& producer) {
    std::string id = Prepare(producer, "lost");
    Rollback(id);
    EXPECT_THAT(Commit(id), IsRefused(v1::Error::CONFLICT, ""));
    return id;
  }
};

TEST_F(FindingsTest, TheStuckComeFirstAndOnlyWhenAskedFor) {
  EXPECT_THAT(Found(), IsEmpty());
  Producer shop = Register("a|b", 0);
  const std::string oldest = Prepare(shop, "1");
  Advance(1s);
  Prepare(shop, "2");
  EXPECT_THAT(Found(), IsEmpty());
  Advance(10s);
  Call("configure_group { group: 'c|d' settings { paused: true } }");
  Call("set_pause { delivery: true operator_name: 'ops' reason: 'restore' }");

  const v1::GetStatusResponse status = StatusFor(admin);
  ASSERT_THAT(Lines(status), ElementsAre("STUCK BROKER_PAUSED All deliveries are paused",
                                         "STUCK NO_CHECKER a|b: 2 transactions with nobody to ask",
                                         "WATCH DELIVERY_PAUSED c|d: its delivery is paused"));
  EXPECT_EQ(status.findings(0).detail(), "ops: restore");
  EXPECT_EQ(status.findings(1).group(), "a|b");
  EXPECT_EQ(status.findings(1).count(), 2);
  EXPECT_EQ(status.findings(1).oldest_at_ms(), Info(oldest).prepared_at_ms());
  EXPECT_THAT(status.findings(2).remedy(), HasSubstr("escrowctl group resume 'c|d'"));
  EXPECT_THAT(Call("get_status {}").get_status().findings(), IsEmpty());
}

TEST_F(FindingsTest, AnOrdinaryWaitCountsAfterAMinute) {
  Call("configure_producer_group { group: 'shop' settings { check_after_ms: 3600000 } }");
  Producer shop = Register("shop");
  Prepare(shop, "slow");
  Advance(59s);
  EXPECT_THAT(Found(), IsEmpty());
  Advance(1s);
  EXPECT_THAT(Found(),
              ElementsAre("WATCH PRODUCER shop: 1 transaction not decided by the producer"));
}

TEST_F(FindingsTest, AGroupThatReadsByQueueHasAConsumerWhileItCommitsAndSaysWhatStopsAQueue) {
  Advance(1h);
  const std::string pull = "pull_queue { group: 'g' topic: 't' filter { tags: '$0' } }";
  Call(pull, "blue");
  Call("send { messages { topic: 't' tag: 'blue' } }");
  Advance(2min);
  EXPECT_THAT(Found(), ElementsAre(HasSubstr("NO_CONSUMER")));
  Call("queue_offsets { group: 'g' topic: 't' }");
  EXPECT_THAT(Found(), ElementsAre(HasSubstr("OLD_MESSAGE")));
  Call(pull, "red");
  EXPECT_THAT(Found(), ElementsAre(HasSubstr("g: 1 queue of t stopped at a message")));
}

TEST_F(FindingsTest, AGroupHasNoConsumerSoonAfterItsLastPullOrARestart) {
  const auto idle = ElementsAre("WATCH NO_CONSUMER g: 1 message of t with no consumer");
  const SessionId consumer = Connect();
  Post(consumer, "pull { group: 'g' topic: 't' wait_ms: 300000 }");
  Disconnect(consumer);
  Send("a");
  Advance(9s);
  EXPECT_THAT(Found(), IsEmpty());
  Advance(1s);
  EXPECT_THAT(Found(), idle);
  Restart();
  EXPECT_THAT(Found(), IsEmpty());
  Advance(30s);
  EXPECT_THAT(Found(), idle);
  Pull();
  EXPECT_THAT(Found(), IsEmpty());
}

TEST_F(FindingsTest, OneMessageThatAConsumerKeepsForAMinuteIsFound) {
  Send("acked");
  Drain();
  Advance(1h);
  Send("hangs");
  const std::int64_t sent_at_ms = now.wall_ms;
  Call("pull { group: 'g' topic: 't' lease_ms: 3600000 }");
  Advance(59s);
  EXPECT_THAT(Found(), IsEmpty());
  Advance(1s);
  const v1::GetStatusResponse status = StatusFor(admin);
  ASSERT_THAT(Lines(status), ElementsAre("WATCH OLD_MESSAGE g: 1 message of t unacknowledged"));
  EXPECT_EQ(status.findings(0).oldest_at_ms(), sent_at_ms);
  EXPECT_THAT(status.findings(0).remedy(), HasSubstr("topic read t --offset 1"));
  Call("configure_group { group: 'g' settings { paused: true } }");
  EXPECT_THAT(Found(), ElementsAre(HasSubstr("DELIVERY_PAUSED")));
}

TEST_F(FindingsTest, AMessageIsOwedFromItsReleaseItsRedriveOrASeek) {
  const auto owed_since = [&] {
    return Call("get_topic { name: 't' }").get_topic().groups(0).oldest_unacked_at_ms();
  };
  Pull();
  Call("send { messages { topic: 't' deliver_at_ms: $0 } }", now.wall_ms + 3'600'000);
  EXPECT_EQ(owed_since(), 0);
  Advance(1h);
  EXPECT_EQ(owed_since(), now.wall_ms);
  Call("nack { receipts: '$0' dead_letter: true }", Pull().at(0).receipt());
  EXPECT_EQ(owed_since(), 0);
  Advance(1h);
  Call("redrive { group: 'g' offsets: 0 }");
  const std::int64_t redriven_at_ms = now.wall_ms;
  Advance(1min);
  Send("later");
  Restart();
  EXPECT_EQ(owed_since(), redriven_at_ms);
  Drain();
  Advance(1h);
  Call("seek_group { group: 'g' topic: 't' to {} }");
  EXPECT_EQ(owed_since(), now.wall_ms);
}

TEST_F(FindingsTest, ACertificateIsWatchedForItsLastMonthAndStuckInItsLastDays) {
  const auto found_with = [&](core::Millis left) {
    return Lines(
        Call(
            "get_status { with_findings: true certificates { use: 'tls-cert' expires_at_ms: $0 } }",
            now.wall_ms + left.count())
            .get_status());
  };
  EXPECT_THAT(found_with(30 * 24h), IsEmpty());
  EXPECT_THAT(found_with(29 * 24h), ElementsAre(HasSubstr("WATCH CERTIFICATE_EXPIRING")));
  EXPECT_THAT(
      found_with(2h),
      ElementsAre("STUCK CERTIFICATE_EXPIRING The certificate of --tls-cert expires in 2h"));
  EXPECT_THAT(found_with(-1s), ElementsAre(HasSubstr("has expired")));
}

TEST_F(FindingsTest, AConflictCountsForADayAcrossRestartsUnlessItIsResent) {
  Producer shop = Register("shop");
  const std::string resent = MakeConflict(shop);
  Commit(MakeConflict(shop));
  Restart();
  EXPECT_THAT(Found(), ElementsAre(HasSubstr("CONFLICTS 2 transactions ")));
  EXPECT_THAT(Call("resend { id: '$0' }", resent), IsAccepted());
  EXPECT_THAT(Found(), ElementsAre(HasSubstr("CONFLICTS 1 transaction ")));
  Advance(24h);
  EXPECT_THAT(Found(), IsEmpty());
}

TEST_F(FindingsTest, ADismissalLastsAndCoversOnlyTheConflictsBeforeIt) {
  Producer shop = Register("shop");
  const std::string id = MakeConflict(shop);
  const auto dismiss = [&](const std::string& which) {
    return Call("dismiss_conflict { id: '$0' operator_name: 'ops' reason: 'refunded' }", which);
  };
  EXPECT_FALSE(dismiss(id).dismiss_conflict().repeated());
  Restart();
  EXPECT_THAT(Found(), IsEmpty());
  EXPECT_TRUE(dismiss(id).dismiss_conflict().repeated());

  Commit(id);
  EXPECT_THAT(Found(), ElementsAre(HasSubstr("CONFLICTS 1 transaction ")));
  const auto listed = Call("list_conflicts {}").list_conflicts();
  EXPECT_FALSE(listed.conflicts().at(0).has_dismissal());
  EXPECT_EQ(listed.conflicts().at(1).dismissal().detail(), "refunded");
  EXPECT_FALSE(dismiss(id).dismiss_conflict().repeated());
  EXPECT_THAT(Found(), IsEmpty());
  EXPECT_THAT(dismiss(shop.NextId()), IsRefused(v1::Error::TRANSACTION_NOT_FOUND, "no conflict"));
}

TEST_F(FindingsTest, AnOperatorWhoComesTooLateIsOnRecordAndRaisesNoAlarm) {
  Producer shop = Register("shop");
  const std::string id = Prepare(shop, "paid");
  Commit(id);
  EXPECT_THAT(Call("force_decision { id: '$0' outcome: OUTCOME_ROLLBACK }", id),
              IsRefused(v1::Error::CONFLICT, "committed"));
  EXPECT_EQ(StatusFor(admin).counters().conflicts(), 0);
  Restart();
  EXPECT_THAT(Found(), IsEmpty());
  EXPECT_THAT(Call("list_conflicts {}").list_conflicts().conflicts(), IsEmpty());
  EXPECT_EQ(Call("get_transaction { id: '$0' }", id).get_transaction().history().at(2).kind(),
            v1::TransactionEvent::REFUSED);
}

TEST_F(FindingsTest, AKeySeesOnlyWhatItMayMonitor) {
  Producer shop = Register("shop");
  MakeConflict(shop);
  const std::string id = Prepare(shop, "a");
  Call("create_group { group: 'shop' topic: 't' }");
  Call("configure_group { group: 'billing' settings { paused: true } }");
  Send("waits");
  Advance(1min);
  Call("check_now { id: '$0' }", id);
  Answer(shop, id, v1::OUTCOME_UNSPECIFIED, "db-2 is down");

  const v1::GetStatusResponse all = StatusFor(Monitor("*", "*"));
  ASSERT_THAT(Lines(all), ElementsAre(HasSubstr("CONFLICTS"), HasSubstr("UNKNOWN shop"),
                                      HasSubstr("PAUSED billing"), HasSubstr("NO_CONSUMER shop")));
  EXPECT_THAT(all.findings(1).detail(), HasSubstr("db-2 is down"));

  const v1::GetStatusResponse other_topics = StatusFor(Monitor("u", "shop"));
  ASSERT_THAT(Lines(other_topics), ElementsAre(HasSubstr("UNKNOWN shop")));
  EXPECT_EQ(other_topics.findings(0).detail(), "");

  const v1::GetStatusResponse other_groups = StatusFor(Monitor("*", "depot"));
  EXPECT_THAT(other_groups.findings(), IsEmpty());
  EXPECT_EQ(other_groups.findings_omitted(), 0);
}

TEST_F(FindingsTest, TheListIsBoundedAndKeepsTheStuck) {
  for (int i = 0; i < 1005; ++i) {
    Post(admin, absl::Substitute("configure_group { group: 'g$0' settings { paused: true } }", i));
  }
  Producer shop = Register("shop", 0);
  Prepare(shop, "a");
  Advance(10s);
  const v1::GetStatusResponse status = StatusFor(admin);
  ASSERT_EQ(status.findings_size(), 1000);
  EXPECT_EQ(status.findings_omitted(), 6);
  EXPECT_EQ(status.findings(0).kind(), v1::Finding::NO_CHECKER);
}

TEST_F(FindingsTest, OneGroupsBacklogHidesNoOtherGroup) {
  Call("configure_producer_group { group: 'big' settings { check_after_ms: 3600000 } }");
  constexpr std::size_t kBacklog = core::limits::kExaminedPerPage + 1;
  for (std::size_t i = 0; i < kBacklog; ++i) {
    Post(admin, "prepare { group: 'big' messages { topic: 't' } }");
    if (i % 1000 == 0) Settle();
  }
  Producer shop = Register("shop", 0);
  Prepare(shop, "a");
  Advance(10s);
  EXPECT_THAT(Found(),
              ElementsAre("STUCK NO_CHECKER shop: 1 transaction with nobody to ask",
                          "WATCH BACKLOG big: 50001 undecided transactions, not all examined"));
}

TEST_F(FindingsTest, WhatANodeKnowsOfItsClusterIsAdded) {
  const v1::Reply reply = Call(R"(get_status { with_findings: true cluster {
      node: 'a' etcd_error: 'refused' nodes { name: 'a' connected: true in_sync: true }
      nodes { name: 'b' connected: true damaged_segments: 2 }
      nodes { name: 'c' mended_segments: 1 } } })");
  EXPECT_THAT(Lines(reply.get_status()),
              ElementsAre("WATCH NODE_OUT_OF_SYNC node b is not in sync",
                          "WATCH NODE_DISCONNECTED the leader has no link to node c",
                          "WATCH NODE_DAMAGED node b has damage in 2 segments of its log",
                          HasSubstr("ETCD_UNREACHABLE node a ")));
}

}  // namespace
}  // namespace escrow::testing
