// Subscriptions, offsets, members and send-backs, where real clients cannot be made to show them.
#include <filesystem>
#include <fstream>

#include "tests/broker/rocketmq/remoting/remoting_client.h"

namespace escrow::testing {
namespace {

using ::testing::ElementsAre;

TEST_F(Remoting, APullWaitsForTheHeartbeatWithItsSubscription) {
  client.Do(SendOf("A"));
  EXPECT_THAT(client.Call(PullOf(0, {{"sysFlag", "2"}})), HasCode(24, "heartbeat"));
  // This is what makes a client of 4.9 send one.
  EXPECT_EQ(client.Await(40).fields["consumerGroup"], "billing");
  EXPECT_THAT(client.Members(), ElementsAre("(no member yet)"));

  std::string both = client.Encode(PullOf(0, {{"sysFlag", "2"}, {"subVersion", "7"}}));
  both += client.Encode(HeartbeatOf("one"));
  client.Write(both);
  EXPECT_EQ(RecordsOf(client.ReplyTo(4)).size(), 1);
  EXPECT_THAT(client.Call(PullOf(0, {{"sysFlag", "2"}, {"subVersion", "8"}})), HasCode(25, ""));
}

TEST_F(Remoting, MembersAreToldWhenOneComesLeavesOrHangsUp) {
  const auto is_told_of = [&](const Words& members) {
    return client.Await(40).code == 40 && client.Members() == members;
  };
  client.Do(HeartbeatOf("one"));
  EXPECT_TRUE(is_told_of({"one"}));
  std::optional<RemotingClient> other(broker.address());
  other->Do(HeartbeatOf("two"));
  EXPECT_TRUE(is_told_of({"one", "two"}));
  other->Do({35, {{"clientID", "two"}, {"consumerGroup", "billing"}}});
  EXPECT_TRUE(is_told_of({"one"}));
  other->Do(HeartbeatOf("two"));
  EXPECT_TRUE(is_told_of({"one", "two"}));
  other.reset();
  EXPECT_TRUE(is_told_of({"one"}));
}

TEST_F(Remoting, NothingIsKeptForABroadcastConsumerEvenBeforeItsHeartbeat) {
  client.Do(SendOf("A"));
  EXPECT_EQ(RecordsOf(client.Do(PullOf(0))).size(), 1);
  client.Do(HeartbeatOf("one", "BROADCASTING"));
  EXPECT_EQ(RecordsOf(client.Do(PullOf(0, {{"sysFlag", "3"}, {"commitOffset", "1"}}))).size(), 1);
  EXPECT_EQ(Native("list_groups {}").list_groups().groups_size(), 0);
}

TEST_F(Remoting, CommitsOnPullsShareAWriteAndAreKeptWhenTheConnectionEnds) {
  constexpr int kMessages = 100;
  for (int i = 0; i < kMessages; ++i) client.Do(SendOf(std::to_string(i)));
  std::optional<RemotingClient> consumer(broker.address());
  consumer->Do(HeartbeatOf("one"));
  consumer->Do(OffsetQuery());
  const auto log_end = [&] { return Native("get_status {}").get_status().storage().log_bytes(); };
  const std::uint64_t before = log_end();
  std::string pulls;
  for (int i = 0; i < kMessages; ++i) {
    pulls += consumer->Encode(
        PullOf(i, {{"sysFlag", "1"}, {"maxMsgNums", "1"}, {"commitOffset", std::to_string(i)}}));
  }
  consumer->Write(pulls);
  for (int i = 0; i < kMessages; ++i)
    EXPECT_EQ(RecordsOf(consumer->ReplyTo(i + 3)).at(0).offset, i);
  consumer.reset();
  EXPECT_TRUE(WaitUntil([&] { return client.Do(OffsetQuery()).fields["offset"] == "99"; }));
  // A record for each would take over 20 bytes.
  EXPECT_LT(log_end() - before, kMessages * 10);
}

TEST_F(Remoting, AnOldClientIsNeverRefusedItsOffsetSinceItWouldSkipTheBacklog) {
  client.Do(SendOf("A"));
  Native("pull { group: 'billing' topic: 'orders' }");
  EXPECT_THAT(RemotingClient(broker.address(), {.version = 479}).Call(OffsetQuery()),
              HasCode(1, "billing"));
  EXPECT_THAT(client.Call(OffsetQuery()), HasCode(-1, ""));
  EXPECT_TRUE(
      WaitUntil([&] { return broker.log().find("Refused request 14") != std::string::npos; }));
}

TEST_F(Remoting, GosClientIsNeverRefusedASendBackSinceItWouldCommitPastTheMessage) {
  client.Do(HeartbeatOf("one"));
  client.Do(SendOf("A"));
  const std::string handle = std::to_string(RecordsOf(client.Do(PullOf(0))).at(0).handle);
  const Packet refused{36, {{"group", "strangers"}, {"offset", handle}}};
  EXPECT_THAT(client.Call(refused), HasCode(26, "strangers"));
  RemotingClient go(broker.address(), {.version = 317});
  go.Do({36, {{"group", "billing"}, {"offset", handle}}});
  EXPECT_THAT(go.Call(refused), HasCode(-1, ""));
  EXPECT_TRUE(
      WaitUntil([&] { return broker.log().find("Refused request 36") != std::string::npos; }));
}

TEST_F(Remoting, AMessageIsSentBackByItsHandleOrAsACopyUntilItIsADeadLetter) {
  client.Do(HeartbeatOf("one"));
  Native("configure_group { group: 'billing' settings { back_off { delays_ms: 1 } } }");
  client.Do(SendOf("A", "abc", {{"x", "1"}}));
  const PulledRecord first = RecordsOf(client.Do(PullOf(0))).at(0);
  EXPECT_THAT(client.Call({36, {{"group", "billing"}, {"offset", "5"}}}),
              HasCode(1, "retry topic"));
  client.Do({36, {{"group", "billing"}, {"offset", std::to_string(first.handle)}}});
  const auto retry = [&](int offset) {
    return RecordsOf(client.Do(PullOf(offset, {{"topic", "%RETRY%billing"}, {"sysFlag", "6"}})))
        .at(0);
  };
  const PulledRecord second = retry(0);
  EXPECT_EQ(second.topic, "%RETRY%billing");
  EXPECT_EQ(second.retries, 1);
  EXPECT_EQ(
      second.properties,
      (TextMap{
          {"UNIQ_KEY", "A"}, {"x", "1"}, {"RETRY_TOPIC", "orders"}, {"ORIGIN_MESSAGE_ID", "A"}}));

  client.Do(
      SendOf("A", "abc", second.properties, {{"b", "%RETRY%billing"}, {"j", "2"}, {"l", "3"}}));
  EXPECT_EQ(retry(1).retries, 2);
  EXPECT_EQ(retry(1).properties, second.properties);
  client.Do(
      SendOf("A", "abc", second.properties, {{"b", "%RETRY%billing"}, {"j", "3"}, {"l", "3"}}));
  EXPECT_EQ(Native("read { topic: '%DLQ%billing' }").read().deliveries(0).stored().message().body(),
            "abc");
  EXPECT_THAT(client.Call(SendOf("B", "abc", {}, {{"b", "%RETRY%billing"}})),
              HasCode(13, "has failed with"));
}

TEST_F(Remoting, AMessageWithTooManyPropertiesForAClientIsKeptWholeAsADeadLetter) {
  const std::string wide((32 << 10) - 20, 'w');
  Native("send { messages { topic: 'orders' queue: 0 body: 'wide' properties [{ key: 'w' value: '" +
         wide + "' }, { key: 'n' value: '1' }] } }");
  client.Do(SendOf("A"));
  PulledRecord shown = RecordsOf(client.Do(PullOf(0, {{"consumerGroup", "onlooker"}}))).at(0);
  EXPECT_TRUE(shown.properties.contains("ESCROW_INCOMPLETE"));
  EXPECT_EQ(shown.properties["n"], "1");

  client.Do(HeartbeatOf("one"));
  const std::vector<PulledRecord> records = RecordsOf(client.Do(PullOf(0)));
  ASSERT_EQ(records.size(), 1);
  EXPECT_EQ(records[0].body, "abc");
  const v1::Reply letters = Native("read { topic: '%DLQ%billing' }");
  EXPECT_TRUE(letters.read().deliveries(0).stored().message().properties().at("w") == wide);
}

TEST_F(Remoting, ADamagedMessageIsKeptAsADeadLetterAndHoldsUpNoOther) {
  client.Do(SendOf("A", "to be damaged"));
  client.Do(SendOf("B", "whole"));
  ASSERT_EQ(broker.Stop(), 0);
  broker.Start();
  int damaged = 0;
  for (const auto& file : std::filesystem::directory_iterator(broker.data_dir() / "log")) {
    const std::size_t at = ReadFile(file.path()).find("to be damaged");
    if (at == std::string::npos) continue;
    std::fstream(file.path()).seekp(static_cast<std::streamoff>(at)).put('X');
    ++damaged;
  }
  ASSERT_EQ(damaged, 1);

  RemotingClient consumer(broker.address());
  consumer.Do(HeartbeatOf("one"));
  const Packet pulled = consumer.Do(PullOf(0));
  EXPECT_EQ(RecordsOf(pulled).at(0).body, "whole");
  EXPECT_EQ(pulled.fields.at("nextBeginOffset"), "2");
  EXPECT_EQ(Native("read { topic: '%DLQ%billing' }").read().damaged_size(), 1);
}

TEST_F(Remoting, ResettingOffsetsWithoutForceNeverSkipsAMessage) {
  client.Do(SendOf("A"));
  client.Do(SendOf("B"));
  Packet commit = OffsetQuery();
  commit.code = 15;
  commit.fields["commitOffset"] = "1";
  client.Do(commit);
  const auto reset = [&](const char* timestamp, const char* force) {
    client.Do({222,
               {{"group", "billing"},
                {"topic", "orders"},
                {"timestamp", timestamp},
                {"isForce", force}}});
    return client.Do(OffsetQuery()).fields["offset"];
  };
  EXPECT_EQ(reset("-1", "false"), "1");
  EXPECT_EQ(reset("1", "false"), "0");
  EXPECT_EQ(reset("-1", "true"), "2");
}

// It may wait, or else its filter would have only a second to run.
Packet LitePullOf(std::int64_t offset, const std::string& tags) {
  return PullOf(offset, {{"sysFlag", "22"}, {"subscription", tags}, {"expressionType", "TAG"}});
}

Packet CommitTo(std::int64_t offset) {
  Packet commit = OffsetQuery();
  commit.code = 15;
  commit.fields["commitOffset"] = std::to_string(offset);
  return commit;
}

TEST_F(Remoting, ALiteConsumersOffsetPassesWhatItsFilterHasSkippedAndNothingElse) {
  client.Do(SendOf("0", "abc", {{"TAGS", "b"}}));
  EXPECT_EQ(client.Do(OffsetQuery()).fields["offset"], "0");
  EXPECT_EQ(client.Call(LitePullOf(0, "a")).fields["nextBeginOffset"], "1");
  EXPECT_EQ(client.Do(OffsetQuery()).fields["offset"], "1");

  client.Do(SendOf("1", "abc", {{"TAGS", "a"}}));
  client.Do(SendOf("2", "abc", {{"TAGS", "b"}}));
  EXPECT_EQ(client.Do(LitePullOf(1, "a")).fields["nextBeginOffset"], "3");
  EXPECT_EQ(client.Do(OffsetQuery()).fields["offset"], "1");
  client.Do(CommitTo(2));
  EXPECT_EQ(client.Do(OffsetQuery()).fields["offset"], "3");
}

Packet HeartbeatWith(const std::string& tags, int version) {
  Packet heartbeat = HeartbeatOf("idle");
  nlohmann::json body = nlohmann::json::parse(heartbeat.body);
  body["consumerDataSet"][0]["subscriptionDataSet"][0].update(
      {{"subString", tags}, {"subVersion", version}});
  heartbeat.body = body.dump();
  return heartbeat;
}

TEST_F(Remoting, AMemberThatHasNotPulledYetLosesNothingToAnothersFilter) {
  client.Do(SendOf("0", "abc", {{"TAGS", "b"}}));
  const Packet pull = PullOf(0, {{"sysFlag", "6"}, {"subscription", "a"}});
  for (const std::string tags : {"b", "*"}) {
    // The second heartbeat renews what the broker has forgotten.
    for (int heartbeat = 0; heartbeat < 2; ++heartbeat) {
      client.Do(HeartbeatWith(tags, 7));
      EXPECT_THAT(client.Call(pull), HasCode(23, "'" + tags + "'"));
      Native("forget_filter { group: 'billing' topic: 'orders' filter: '" + tags + "' }");
    }
  }
  // This is what a consumer that pulls by hand says, whatever its filter.
  client.Do(HeartbeatWith("*", 0));
  EXPECT_EQ(client.Call(pull).fields["nextBeginOffset"], "1");
}

TEST_F(Remoting, AfterASeekALiteConsumersOffsetCountsOnceItPassesWhereItWas) {
  for (const char* id : {"0", "1"}) client.Do(SendOf(id));
  client.Do(CommitTo(1));
  Native("seek_group { group: 'billing' topic: 'orders' }");
  EXPECT_EQ(client.Call(LitePullOf(2, "*")).code, 21);
  client.Do(SendOf("2"));
  client.Do(LitePullOf(0, "*"));
  // The second is of a message that it had pulled before the seek.
  for (const int polled : {1, 2, 3}) {
    client.Do(CommitTo(polled));
    EXPECT_EQ(RemotingClient(broker.address()).Do(OffsetQuery()).fields["offset"],
              polled == 3 ? "3" : "0");
  }
}

TEST_F(Remoting, ALiteConsumersOldOffsetDoesNotUndoASeek) {
  for (const char* id : {"0", "1", "2"}) client.Do(SendOf(id));
  client.Do(CommitTo(3));
  Native("seek_group { group: 'billing' topic: 'orders' }");
  EXPECT_EQ(client.Call(LitePullOf(3, "*")).code, 21);
  EXPECT_EQ(RecordsOf(client.Do(LitePullOf(0, "*"))).size(), 3);
  client.Do(CommitTo(3));
  EXPECT_EQ(RemotingClient(broker.address()).Do(OffsetQuery()).fields["offset"], "0");
  for (const int polled : {1, 3}) {
    client.Do(CommitTo(polled));
    EXPECT_EQ(client.Do(OffsetQuery()).fields["offset"], std::to_string(polled));
  }
}

}  // namespace
}  // namespace escrow::testing
