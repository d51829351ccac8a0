// Repeats, compression, what crosses between the protocols, and the decisions on halves.
#include <lz4frame.h>
#include <zlib.h>
#include <zstd.h>

#include "tests/broker/rocketmq/raw_client.h"
#include "tests/broker/rocketmq/remoting/remoting_client.h"

namespace escrow::testing {
namespace {

using ::testing::ElementsAre;

constexpr int kZlib = 0x301;
constexpr int kLz4 = 0x101;
constexpr int kZstandard = 0x201;

std::string Packed(int system_flags, const std::string& body) {
  std::string packed(body.size() + (1 << 20), '\0');
  uLongf size = packed.size();
  if (system_flags == kLz4) {
    size = LZ4F_compressFrame(packed.data(), size, body.data(), body.size(), nullptr);
  } else if (system_flags == kZstandard) {
    size = ZSTD_compress(packed.data(), size, body.data(), body.size(), 1);
  } else {
    compress(reinterpret_cast<Bytef*>(packed.data()), &size,
             reinterpret_cast<const Bytef*>(body.data()), body.size());
  }
  return packed.substr(0, size);
}

TEST_F(Remoting, ARepeatOnAnotherConnectionAndQueueMakesNoDuplicate) {
  const Packet first = client.Do(SendOf("A", "abc", {{"x", "1"}}));
  Packet repeat = SendOf("A", "abc", {}, {{"e", "1"}, {"g", "1700000003000"}});
  repeat.fields["i"] = "x\0011\2WAIT\1true\2UNIQ_KEY\1A";
  EXPECT_EQ(RemotingClient(broker.address()).Do(repeat).fields["msgId"], first.fields.at("msgId"));
  client.Do(SendOf("A", "other", {{"x", "1"}}));
  client.Do(SendOf("A", "abc", {{"x", "1"}, {"CONSUME_START_TIME", "5"}}));
  EXPECT_EQ(Native("get_topic { name: 'orders' }").get_topic().topic().messages(), 3);

  const Packet delayed = SendOf("D", "abc", {{"DELAY", "18"}});
  EXPECT_EQ(client.Do(delayed).fields["transactionId"],
            RemotingClient(broker.address()).Do(delayed).fields["transactionId"]);
  EXPECT_EQ(Native("get_topic { name: 'orders' }").get_topic().topic().held(), 1);
}

TEST_F(Remoting, AMessageThatHasChangedInAnyWayIsNoRepeat) {
  const auto batch = [](const std::string& tag) {
    const std::string text = PropertyText({{"UNIQ_KEY", "A"}, {"TAGS", tag}});
    return SendOf("A", std::string(16, '\0') + BigEndian(0, 4) + BigEndian(text.size(), 2) + text,
                  {}, {{"m", "true"}});
  };
  std::vector<Packet> sends = {SendOf("A"),
                               SendOf("B"),
                               SendOf("A", "abd"),
                               SendOf("A", "abc", {}, {{"b", "other"}}),
                               SendOf("A", "abc", {}, {{"h", "5"}}),
                               batch("1"),
                               batch("2"),
                               HalfOf("A")};
  for (const char* name : {"TAGS", "KEYS", "__SHARDINGKEY", "DELAY", "x", "y"}) {
    for (const char* value : {"1", "2"}) {
      sends.push_back(SendOf("A", "abc", {{name, value}}));
      sends.push_back(HalfOf("A", {{name, value}}));
    }
  }
  sends.push_back(SendOf("A", "abc", {{"x", "1"}, {"y", "2"}}));
  sends.push_back(SendOf("A", "abc", {{"x", "2"}, {"y", "1"}}));
  std::set<std::string> ids;
  for (const Packet& send : sends)
    ids.insert(RemotingClient(broker.address()).Do(send).fields["transactionId"]);
  EXPECT_EQ(ids.size(), sends.size());
}

TEST_F(Remoting, ADecisionIsServedThoughNoRequestFollowsIt) {
  const Packet half = client.Do(HalfOf("A", {{"CHECK_IMMUNITY_TIME_IN_SECONDS", "3600"}}));
  client.Post(DecisionOn(half, /*commits=*/true));
  EXPECT_TRUE(WaitUntil([&] { return StateOf(half) == v1::TRANSACTION_STATE_COMMITTED; }));
}

TEST_F(Remoting, AMessageThatIsSentAgainOnTheConnectionThatConfirmedItIsNoRepeat) {
  client.Do(SendOf("warm-up", "first"));
  client.Write(client.Encode(SendOf("on", "on")) + client.Encode(SendOf("off", "off")) +
               client.Encode(SendOf("on", "on")));
  client.Do(SendOf("last", "last"));
  EXPECT_THAT(client.Bodies(), ::testing::ElementsAre("first", "on", "off", "on", "last"));
}

TEST_F(Remoting, ABatchIsSentWholeOrNotAtAll) {
  const auto entry = [](const std::string& body, const TextMap& properties) {
    const std::string text = PropertyText(properties);
    return std::string(16, '\0') + BigEndian(body.size(), 4) + body + BigEndian(text.size(), 2) +
           text;
  };
  Packet batch = SendOf("whole", entry("a", {{"UNIQ_KEY", "A"}}) + entry("b", {{"UNIQ_KEY", "B"}}));
  batch.code = 320;
  EXPECT_EQ(client.Do(batch).fields["msgId"].size(), 65);
  const std::string good = batch.body;
  for (const std::string& bad :
       {entry("c", {}).substr(0, 21), entry("c", {{"x", "\xFF"}}),
        entry("c", {{"TRAN_MSG", "true"}}), entry("c", {{"DELAY", "soon"}})}) {
    batch.body = good + bad;
    EXPECT_THAT(client.Call(batch), HasCode(13, ""));
  }
  EXPECT_THAT(client.Bodies(), ElementsAre("a", "b"));
}

TEST_F(Remoting, CompressedBodiesAreStoredExpandedWithinTheLimit) {
  const std::string largest(4 << 20, 'x');
  for (const int flags : {kZlib, kLz4, kZstandard}) {
    const auto send = [&](const std::string& packed) {
      return client.Call(SendOf("A", packed, {}, {{"f", std::to_string(flags)}}));
    };
    const std::string packed = Packed(flags, largest);
    EXPECT_THAT(send(packed), HasCode(0, "")) << flags;
    EXPECT_THAT(send(Packed(flags, largest + "x")), HasCode(13, "over the limit of 4MiB")) << flags;
    EXPECT_THAT(send(Packed(flags, largest + largest)), HasCode(13, "over the limit")) << flags;
    EXPECT_THAT(send(packed.substr(0, packed.size() / 2)), HasCode(13, "damaged")) << flags;
    EXPECT_THAT(send("plain"), HasCode(13, "damaged")) << flags;
  }
  const auto from_grpc = [&](const std::string& body, int count) {
    std::string request;
    while (count-- > 0) {
      request += "messages { topic { name: 'orders' } body: '" +
                 absl::CEscape(Packed(kZlib, body)) +
                 "' system_properties { message_id: 'G' body_encoding: GZIP } }";
    }
    return RawClient(broker).Send(request).status().code();
  };
  EXPECT_EQ(from_grpc(largest, 1), rmq::OK);
  EXPECT_EQ(from_grpc(largest + "x", 1), rmq::MESSAGE_BODY_TOO_LARGE);
  EXPECT_EQ(from_grpc(largest, 3), rmq::MESSAGE_BODY_TOO_LARGE);
  for (const char* offset : {"0", "1", "2", "3"}) {
    const v1::Reply read =
        Native(absl::StrCat("read { topic: 'orders' start { offset: ", offset, " } }"));
    EXPECT_EQ(read.read().end_offset(), 4);
    EXPECT_TRUE(read.read().deliveries(0).stored().message().body() == largest);
    EXPECT_FALSE(read.read().deliveries(0).stored().message().origin().compressed());
  }
}

TEST_F(Remoting, AMessageReachesTheOtherProtocolsIntact) {
  client.Do(
      SendOf("A", "abc", {{"TAGS", "red"}, {"KEYS", "17 18"}, {"größe", "\"€\""}}, {{"h", "-7"}}));
  const v1::Message native =
      Native("read { topic: 'orders' }").read().deliveries(0).stored().message();
  EXPECT_EQ(native.tag(), "red");
  EXPECT_THAT(native.keys(), ElementsAre("17", "18"));
  EXPECT_EQ(TextMap(native.properties().begin(), native.properties().end()),
            (TextMap{{"größe", "\"€\""}}));
  const RawClient::Received received = RawClient(broker).Receive(kAsSimple);
  EXPECT_EQ(received.first().message_id(), "A");
  EXPECT_EQ(received.messages.at(0).user_properties().at("größe"), "\"€\"");

  const PulledRecord record = RecordsOf(client.Do(PullOf(0, {{"consumerGroup", "classic"}}))).at(0);
  EXPECT_EQ(record.flag, -7);
  EXPECT_EQ(record.properties,
            (TextMap{{"UNIQ_KEY", "A"}, {"TAGS", "red"}, {"KEYS", "17 18"}, {"größe", "\"€\""}}));
}

TEST_F(Remoting, WhatPropertiesCannotHoldTravelsAsJsonAndComesBack) {
  Native(R"(send { messages { topic: 'orders' queue: 0 tag: 'a\001b' keys: ['two words', '']
      properties [{ key: 'plain' value: '1' }, { key: 'lines' value: 'a\002TAGS\001b' },
                  { key: 'empty' }, { key: 'DELAY' value: '18' }] } })");
  PulledRecord record = RecordsOf(client.Do(PullOf(0))).at(0);
  EXPECT_EQ(record.system_flags, 1);
  EXPECT_EQ(record.body, Packed(kZlib, ""));
  EXPECT_EQ(record.properties["plain"], "1");
  EXPECT_FALSE(record.properties.contains("TAGS") || record.properties.contains("DELAY"));
  EXPECT_EQ(nlohmann::json::parse(record.properties["ESCROW_JSON"])["properties"]["lines"],
            "a\2TAGS\1b");

  client.Do(SendOf("A", "", record.properties));
  v1::Reply read = Native("read { topic: 'orders' }");
  const v1::Message sent = read.read().deliveries(0).stored().message();
  v1::Message forwarded = read.read().deliveries(1).stored().message();
  forwarded.clear_origin();
  EXPECT_EQ(forwarded.DebugString(), sent.DebugString());
}

TEST(RemotingHalves, OnlyTheSendersRollbackIsFinalOverWhateverConnection) {
  const BrokerProcess broker({"--check-after=1h"});
  const auto show = [&](const Packet& half) {
    return Native(broker.address(),
                  "get_transaction { id: '" + half.fields.at("transactionId") + "' }")
        .get_transaction()
        .transaction()
        .state();
  };
  const auto ask = [&](RemotingClient& checker, const Packet& half) {
    Native(broker.address(), "check_now { id: '" + half.fields.at("transactionId") + "' }");
    const Packet check = checker.Await(39);
    EXPECT_EQ(RecordsOf(check).at(0).properties["PGROUP"], "writers");
    Packet answer = DecisionOn(check, /*commits=*/false);
    answer.is_one_way = false;
    RemotingClient(broker.address()).Do(answer);
  };
  std::optional<RemotingClient> sender(broker.address());
  const Packet early = sender->Do(HalfOf("early"));
  sender->Do(HeartbeatOf("sender"));
  const Packet orphan = sender->Do(HalfOf("orphan"));
  ask(*sender, early);
  EXPECT_EQ(show(early), v1::TRANSACTION_STATE_ROLLED_BACK);

  sender->Do({35, {{"producerGroup", "writers"}}});
  sender.reset();
  RemotingClient stranger(broker.address());
  stranger.Do(HeartbeatOf("stranger"));
  ask(stranger, orphan);
  EXPECT_EQ(show(orphan), v1::TRANSACTION_STATE_PENDING);

  sender.emplace(broker.address()).Do(HeartbeatOf("sender"));
  ask(*sender, orphan);
  EXPECT_EQ(show(orphan), v1::TRANSACTION_STATE_ROLLED_BACK);
}

TEST_F(Remoting, ARefusedDecisionIsAConflictAndACommittedHalfIsNotSentAgain) {
  const Packet half = client.Do(HalfOf("A"));
  EXPECT_EQ(client.Do(HalfOf("A")).fields["transactionId"], half.fields.at("transactionId"));
  client.Post(DecisionOn(half, /*commits=*/true));
  client.Post(DecisionOn(half, /*commits=*/false));
  EXPECT_THAT(client.Call(HalfOf("A")), HasCode(13, "make a new Message"));
  EXPECT_THAT(client.Call(HalfOf("A", {{"__transactionId__", half.fields.at("transactionId")}})),
              HasCode(13, "make a new Message"));
  EXPECT_EQ(StateOf(half), v1::TRANSACTION_STATE_COMMITTED);
  EXPECT_THAT(Native("list_conflicts {}").DebugString(),
              HasSubstr(half.fields.at("transactionId")));
}

TEST_F(Remoting, DecisionsAreKeptWhenTheirClientReadsNothingAndHangsUp) {
  client.Do(SendOf("large", std::string(4 << 20, 'x'), {}, {{"b", "large"}}));
  constexpr int kHalves = 200;
  std::optional<RemotingClient> sender(broker.address());
  std::string requests;
  for (int i = 0; i < 16; ++i) requests += sender->Encode(PullOf(0, {{"topic", "large"}}));
  for (int i = 0; i < kHalves; ++i) {
    requests += sender->Encode(DecisionOn(
        sender->Do(HalfOf(std::to_string(i), {{"CHECK_IMMUNITY_TIME_IN_SECONDS", "3600"}})), true));
  }
  // The replies to the pulls congest the connection before the decisions come.
  const std::size_t first_decision = requests.find(R"({"code":37)") - 8;
  sender->Write(requests.substr(0, first_decision));
  char byte = 0;
  ASSERT_TRUE(WaitUntil(
      [&] { return ::recv(sender->socket().get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 1; }));
  sender->Write(requests.substr(first_decision));
  client.Do(RouteOf("orders"));
  sender.reset();
  EXPECT_TRUE(WaitUntil([&] { return client.Bodies().size() == kHalves; }));
}

}  // namespace
}  // namespace escrow::testing
