// Temporary groups and topics, exclusive consumers, and leases that end with their stream.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

constexpr const char* kGroup = "group: 'g' topic: 't' ";
constexpr const char* kQueue = "group: '%TMP%q' topic: '%TMP%q' ";

class AttachTest : public BrokerTest {
 protected:
  v1::Reply Attach(SessionId stream, const std::string& owner, const std::string& target,
                   const std::string& more = "") {
    return Call(stream, "attach { owner: '$0' $1 $2 }", owner, target, more);
  }
  // On a new stream, which it gives.
  SessionId Attached(const std::string& owner, const std::string& target,
                     const std::string& more = "") {
    const SessionId stream = Connect();
    EXPECT_THAT(Attach(stream, owner, target, more), IsAccepted());
    return stream;
  }
  v1::Reply Detach(const std::string& owner, const std::string& target,
                   const std::string& more = "") {
    return Call("detach { owner: '$0' $1 $2 }", owner, target, more);
  }
  v1::Reply PullAs(const std::string& owner, const std::string& target) {
    return Call("pull { owner: '$0' $1 }", owner, target);
  }
  v1::Delivery PullOne(const std::string& owner, const std::string& target) {
    const v1::Reply reply = PullAs(owner, target + "max_messages: 1");
    EXPECT_THAT(reply.pull().deliveries(), SizeIs(1)) << reply.ShortDebugString();
    return reply.pull().deliveries().empty() ? v1::Delivery() : reply.pull().deliveries(0);
  }
  void RejectOne(const std::string& owner, const std::string& target) {
    Call("nack { receipts: '$0' dead_letter: true }", PullOne(owner, target).receipt());
  }
  std::vector<std::string> Topics() {
    std::vector<std::string> names;
    const v1::Reply listed = Call("list_topics {}");
    for (const v1::TopicInfo& topic : listed.list_topics().topics()) {
      if (topic.name() != "filler") names.push_back(topic.name());
    }
    return names;
  }
  std::vector<v1::GroupInfo> Groups() {
    const v1::Reply listed = Call("list_groups {}");
    return {listed.list_groups().groups().begin(), listed.list_groups().groups().end()};
  }
};

TEST_F(AttachTest, ATemporaryGroupEndsWithItsLastOwnerAndTakesItsDeadLettersAlong) {
  const v1::Reply made = Attach(Connect(), "a", kGroup, "temporary: true");
  EXPECT_TRUE(made.attach().created() && made.attach().temporary());
  const SessionId second = Attached("b", kGroup, "temporary: true");
  Send("poison");
  Send("owed");
  RejectOne("b", kGroup);
  EXPECT_THAT(PullAs("", kGroup), IsRefused(v1::Error::IN_USE, "temporary"));
  EXPECT_THAT(Detach("a", kGroup), IsAccepted());
  EXPECT_THAT(Detach("a", kGroup), IsAccepted());
  Disconnect(second);
  Advance(9s);
  const v1::GroupInfo info = Groups().back();
  EXPECT_TRUE(info.temporary());
  ASSERT_THAT(info.owners(), SizeIs(1));
  EXPECT_FALSE(info.owners(0).connected());
  EXPECT_EQ(info.owners(0).ends_in_ms(), 1000);

  Advance(1s);
  EXPECT_THAT(Groups(), IsEmpty());
  EXPECT_THAT(Topics(), ElementsAre("t"));
  EXPECT_THAT(PullAs("b", kGroup), IsRefused(v1::Error::GROUP_NOT_FOUND, ""));
  EXPECT_THAT(Attach(admin, "b", kGroup, "temporary: true resume: true"),
              IsRefused(v1::Error::GROUP_NOT_FOUND, ""));
  EXPECT_THAT(Groups(), IsEmpty());
}

TEST_F(AttachTest, AfterARestartAnOwnerHasItsWholeLingerToComeBackIn) {
  Attached("stays", kQueue, "linger_ms: 60000");
  Attached("goes", kGroup, "temporary: true linger_ms: 60000");
  Send("reply", "%TMP%q");
  OutliveTheLog();
  Advance(59s);
  Restart();
  Advance(59s);
  EXPECT_THAT(Groups(), SizeIs(2));
  const std::uint64_t changes = disk.changes();
  Attached("stays", kQueue, "linger_ms: 60000 resume: true");
  EXPECT_EQ(disk.changes(), changes);
  Advance(1h);
  EXPECT_THAT(Groups(), SizeIs(1));
  EXPECT_EQ(PullOne("stays", kQueue).stored().message().body(), "reply");
}

TEST_F(AttachTest, AnOwnerStaysWhileAnyOfItsStreamsDoes) {
  const SessionId old = Attached("a", kQueue);
  const SessionId fresh = Attached("a", kQueue, "resume: true");
  EXPECT_THAT(Attach(old, "a", kQueue, "resume: true"), IsAccepted());
  Disconnect(old);
  Advance(1h);
  EXPECT_THAT(Topics(), ElementsAre("%TMP%q"));
  Disconnect(fresh);
  Advance(10s);
  EXPECT_THAT(Topics(), IsEmpty());
}

TEST_F(AttachTest, ALastingGroupNeverBecomesTemporaryNorATemporaryOneLasting) {
  Pull();
  EXPECT_FALSE(Attach(admin, "a", kGroup, "temporary: true").attach().temporary());
  EXPECT_THAT(Attach(admin, "a", "group: 'g' topic: 'u' temporary: true"),
              IsRefused(v1::Error::IN_USE, "lasting"));
  EXPECT_THAT(Detach("a", kGroup, "delete: true"), IsRefused(v1::Error::GROUP_NOT_FOUND, ""));
  Detach("a", kGroup);
  EXPECT_THAT(Groups(), SizeIs(1));

  Attached("a", "group: 'h' topic: 't' temporary: true");
  EXPECT_THAT(PullAs("", "group: 'h' topic: 'u'"), IsRefused(v1::Error::IN_USE, "temporary"));
  EXPECT_THAT(PullAs("", "group: '%TMP%h' topic: 't'"), IsRefused(v1::Error::GROUP_NOT_FOUND, ""));
  EXPECT_THAT(Call("seek_group { group: 'h' topic: 't' }"), IsAccepted());
  Restart();
  Advance(10s);
  EXPECT_THAT(Groups(), SizeIs(1));
}

TEST_F(AttachTest, NobodyWhoCountsOnALastingGroupIsGivenATemporaryOne) {
  Attached("a", kGroup, "temporary: true");
  const auto refused = IsRefused(v1::Error::IN_USE, "is temporary");
  EXPECT_THAT(Call("create_group { $0 }", kGroup), refused);
  for (const char* more : {"", "declare_only: true", "definition: 'red'"})
    EXPECT_THAT(Attach(admin, "b", kGroup, more), refused);
  Detach("a", kGroup);
  EXPECT_TRUE(Call("create_group { $0 }", kGroup).create_group().created());
}

TEST_F(AttachTest, AnExclusiveOwnerKeepsEveryKindOfConsumerOutUntilItHasGone) {
  const std::uint64_t waiting = Post(admin, "pull { group: 'g' topic: 't' wait_ms: 60000 }");
  Attached("a", kGroup, "exclusive: true");
  Send("one");
  EXPECT_THAT(replies.at(waiting).pull().deliveries(), IsEmpty());
  OutliveTheLog();
  EXPECT_THAT(Attach(admin, "b", kGroup), IsRefused(v1::Error::IN_USE, "try again in"));
  for (const char* command : {"pull", "pull_queue", "queue_offsets"})
    EXPECT_THAT(Call("$0 { $1 }", command, kGroup), IsRefused(v1::Error::IN_USE, "exclusive"));
  EXPECT_THAT(PullAs("b", kGroup), IsRefused(v1::Error::IN_USE, "exclusive"));
  EXPECT_TRUE(Groups().back().exclusive());
  Ack(PullOne("a", kGroup));

  Advance(10s);
  Attached("b", kGroup);
  EXPECT_THAT(Attach(admin, "a", kGroup, "exclusive: true resume: true"),
              IsRefused(v1::Error::IN_USE, "another owner"));
  EXPECT_THAT(PullAs("", kGroup), IsAccepted());
}

TEST_F(AttachTest, ANameHasNoBearingOnItsGroup) {
  Attached("a", "group: 'g' exclusive: true");
  EXPECT_THAT(Attach(admin, "b", "group: 'g' exclusive: true"), IsRefused(v1::Error::IN_USE, "g"));
  Pull();
  Call("delete_group { group: 'g' }");
  EXPECT_THAT(Attach(admin, "b", "group: 'g'"), IsRefused(v1::Error::IN_USE, "the name g"));
  Detach("a", "group: 'g'");
  Attached("b", "group: 'g' exclusive: true");
}

TEST_F(AttachTest, OnlyAnAttachMakesATemporaryTopicAndOnlyItsOwnerConsumes) {
  const char* send = "send { messages { topic: '%TMP%q' } }";
  const char* second = "group: '%TMP%q.2' topic: '%TMP%q' ";
  EXPECT_THAT(Call(send), IsRefused(v1::Error::TOPIC_NOT_FOUND, "temporary"));
  EXPECT_THAT(Call("create_topic { name: '%TMP%q' }"), IsRefused(v1::Error::INVALID_ARGUMENT, ""));
  EXPECT_THAT(Attach(admin, "a", second), IsRefused(v1::Error::TOPIC_NOT_FOUND, ""));
  Attached("a", "topic: '%TMP%q'");
  Attached("a", kQueue);
  Attached("a", second);
  EXPECT_THAT(Call(send), IsAccepted());
  EXPECT_THAT(Attach(admin, "b", kQueue), IsRefused(v1::Error::IN_USE, "owner"));
  EXPECT_THAT(Attach(admin, "b", second), IsRefused(v1::Error::IN_USE, "owner"));
  EXPECT_THAT(PullAs("", "group: 'g' topic: '%TMP%q'"), IsRefused(v1::Error::IN_USE, "temporary"));
  EXPECT_THAT(Call("pull_queue { group: 'g' topic: '%TMP%q' broadcast: true }"),
              IsRefused(v1::Error::IN_USE, "temporary"));
  RejectOne("a", kQueue);
  PullOne("a", second);
  EXPECT_TRUE(Call("get_topic { name: '%TMP%q' }").get_topic().topic().owner().connected());

  Detach("a", "topic: '%TMP%q'");
  EXPECT_THAT(Topics(), IsEmpty());
  EXPECT_THAT(Call(send), IsRefused(v1::Error::TOPIC_NOT_FOUND, ""));
  EXPECT_THAT(Call("attach { topic: '%TMP%q' declare_only: true }"),
              IsRefused(v1::Error::TOPIC_NOT_FOUND, ""));
  EXPECT_TRUE(broker->state().attachments.all().empty());
}

TEST_F(AttachTest, TransactionsOutliveATemporaryQueueAndLeaveNothingOfIt) {
  Attached("a", kQueue);
  Send("request", "%TMP%q");
  Producer shop = Register("shop");
  const std::string id = shop.NextId();
  EXPECT_THAT(
      Call(shop.session,
           "stage { id: '$0' then: PREPARE receipts: '$1' messages { topic: 't' body: 'x' } "
           "messages { topic: '%TMP%q' } messages { topic: '%TMP%q' deliver_at_ms: $2 } }",
           id, PullOne("a", kQueue).receipt(), now.wall_ms + 86'400'000),
      IsAccepted());
  Detach("a", kQueue);
  OutliveTheLog();
  EXPECT_THAT(Groups(), IsEmpty());
  EXPECT_THAT(Call("send { messages { topic: '%TMP%q' } }"),
              IsRefused(v1::Error::TOPIC_NOT_FOUND, ""));
  EXPECT_THAT(Call("read { topic: '%TMP%q' }"), IsRefused(v1::Error::TOPIC_NOT_FOUND, ""));
  EXPECT_THAT(Attach(admin, "b", kQueue), IsRefused(v1::Error::IN_USE, "has ended"));

  EXPECT_THAT(Commit(id), IsAccepted());
  Advance(1s);
  EXPECT_THAT(Topics(), ElementsAre("t"));
  EXPECT_TRUE(broker->state().held.all().empty());
  Restart();
  EXPECT_THAT(Drain(), ElementsAre("x"));
}

TEST_F(AttachTest, AnOutboxIsNotHeldUpByAReplyToATopicThatHasEnded) {
  const char* id = "00000000000000ab-1";
  EXPECT_THAT(Call("prepare { id: '$0' group: 'shop' guard: 'db' from_outbox { op_offset: 0 } "
                   "messages { topic: '%TMP%q' } messages { topic: 't' body: 'x' } }",
                   id),
              IsAccepted());
  EXPECT_THAT(Commit(id), IsAccepted());
  Advance(1s);
  EXPECT_THAT(Topics(), ElementsAre("t"));
  EXPECT_THAT(Drain(), ElementsAre("x"));
}

TEST_F(AttachTest, AnOperatorCanDeleteWhatIsAttachedTo) {
  const SessionId stream = Attached("a", kGroup, "temporary: true");
  Attach(stream, "a", kQueue);
  Send("poison");
  RejectOne("a", kGroup);
  EXPECT_THAT(Call("delete_topic { name: 't' discard_owed: true }"), IsAccepted());
  EXPECT_THAT(Call("delete_topic { name: '%TMP%q' }"), IsAccepted());
  EXPECT_THAT(Topics(), IsEmpty());
  Disconnect(stream);
  Advance(1min);
  Restart();
  EXPECT_TRUE(broker->state().attachments.all().empty());
}

TEST_F(AttachTest, ADefinedGroupLastsUntilItsConsumersDeleteOrRedefineIt) {
  const std::string red = "definition: 'red' start { end: true } ";
  const std::string blue = "definition: 'blue' start { end: true } ";
  Attached("a", kGroup, red);
  Send("one");
  Send("two");
  EXPECT_THAT(Attach(admin, "b", kGroup, blue), IsRefused(v1::Error::IN_USE, "has a consumer"));
  EXPECT_THAT(Detach("b", "group: 'g' delete: true"), IsRefused(v1::Error::IN_USE, "consumer"));
  RejectOne("a", kGroup);
  Detach("a", kGroup);
  OutliveTheLog();
  EXPECT_THAT(Attach(admin, "b", kGroup, red + "exclusive: true"),
              IsRefused(v1::Error::IN_USE, "share"));
  EXPECT_THAT(Attach(admin, "b", kGroup, blue + "resume: true"),
              IsRefused(v1::Error::GROUP_NOT_FOUND, ""));
  EXPECT_FALSE(Attach(admin, "b", kGroup, red).attach().created());
  const v1::Delivery leased = PullOne("b", kGroup);
  EXPECT_THAT(Detach("b", kGroup, "delete: true"), IsRefused(v1::Error::IN_USE, "leased"));
  Call("nack { receipts: '$0' }", leased.receipt());
  Detach("b", kGroup);

  EXPECT_THAT(Attach(admin, "c", kGroup, "definition: 'blue' start { offset: 9 }"),
              IsRefused(v1::Error::INVALID_ARGUMENT, ""));
  EXPECT_THAT(Groups(), SizeIs(2));
  EXPECT_TRUE(Attach(admin, "c", "group: 'g' topic: 'u'", blue).attach().created());
  EXPECT_THAT(Topics(), ElementsAre("t", "u"));
  EXPECT_THAT(Detach("c", "group: 'g' delete: true"), IsAccepted());
  EXPECT_THAT(Groups(), IsEmpty());
  EXPECT_THAT(Detach("c", "group: 'g' delete: true"), IsRefused(v1::Error::GROUP_NOT_FOUND, ""));
}

TEST_F(AttachTest, AKeyEndsOnlyWhatItsOwnServiceHasMade) {
  const auto connect = [&](const char* key, const char* service) {
    return Connect(absl::Substitute(
        "access_key: '$0' producer_group: '$1' owned_groups: '$1' "
        "grants { right: CONSUME topics: 't' groups: 'g' } grants { right: PRODUCE topics: 'x' }",
        key, service));
  };
  const SessionId shop = connect("shop-1", "shop");
  const SessionId bank = connect("bank-1", "bank");
  const auto denied = IsRefused(v1::Error::PERMISSION_DENIED, "");
  EXPECT_THAT(Attach(shop, "a", kGroup, "definition: 'red'"), IsAccepted());
  Detach("a", kGroup);
  EXPECT_THAT(Attach(bank, "b", kGroup, "definition: 'blue'"), denied);
  EXPECT_THAT(Call(bank, "detach { group: 'g' delete: true }"), denied);
  EXPECT_THAT(Call(connect("shop-2", "shop"), "detach { group: 'g' delete: true }"), IsAccepted());

  EXPECT_THAT(Attach(shop, "a", "group: 'h' topic: 't' temporary: true"), denied);
  EXPECT_THAT(Attach(shop, "a", "group: '%TMP%h' topic: 'secret'"), denied);
  EXPECT_THAT(Attach(shop, "a", "group: '%TMP%h' topic: 't'"), IsAccepted());
  EXPECT_THAT(Attach(bank, "b", "group: '%TMP%h' topic: 't'"), denied);
  EXPECT_THAT(Attach(bank, "b", "topic: '%TMP%own'"), IsAccepted());
  EXPECT_THAT(Attach(bank, "b", "group: '%TMP%h' topic: '%TMP%own'"), denied);

  EXPECT_THAT(Attach(shop, "a", kQueue), IsAccepted());
  EXPECT_THAT(Call(bank, "send { messages { topic: '%TMP%q' } }"), IsAccepted());
  EXPECT_THAT(Call(bank, "read { topic: '%TMP%q' }"), denied);
  EXPECT_THAT(Call(shop, "read { topic: '%TMP%q' }").read().deliveries(), SizeIs(1));

  const auto without_rights = std::make_shared<v1::Principal>();
  without_rights->set_access_key("shop-1");
  broker->ChangePrincipal(shop, without_rights);
  Advance(10s);
  EXPECT_THAT(Groups(), IsEmpty());
}

TEST_F(AttachTest, ASenderDeclaresOnlyTheGroupOfATopicThatNobodyElseReads) {
  const SessionId sender = Connect("access_key: 'k' grants { right: PRODUCE topics: 'q*' }");
  const auto declare = [&](const char* group, const char* topic) {
    return Call(sender, "attach { declare_only: true group: '$0' topic: '$1' }", group, topic);
  };
  const auto denied = IsRefused(v1::Error::PERMISSION_DENIED, "");
  Pull("g", "q-read");
  Pull("q-group", "t");
  EXPECT_TRUE(declare("q", "q").attach().created());
  Pull("g", "q");
  EXPECT_THAT(declare("q", "q"), IsAccepted());
  EXPECT_THAT(declare("hoard", "q"), denied);
  EXPECT_THAT(Attach(sender, "", "group: 'q2' topic: 'q2' declare_only: true start { end: true }"),
              denied);
  EXPECT_THAT(declare("u", "u"), denied);
  EXPECT_THAT(declare("q-read", "q-read"), denied);
  EXPECT_THAT(declare("q-group", "q-group"), denied);
  EXPECT_THAT(Attach(sender, "a", "group: 'q' topic: 'q'"), denied);
  EXPECT_TRUE(broker->state().attachments.all().empty());
}

TEST_F(AttachTest, WithoutAutoCreateOnlyTemporaryThingsAreMade) {
  options.core.auto_create = false;
  Restart();
  EXPECT_THAT(Attach(admin, "a", kGroup, "temporary: true"),
              IsRefused(v1::Error::TOPIC_NOT_FOUND, ""));
  Call("create_topic { name: 't' }");
  for (const char* more : {"", "definition: 'red'", "declare_only: true"})
    EXPECT_THAT(Attach(admin, "a", kGroup, more), IsRefused(v1::Error::GROUP_NOT_FOUND, ""));
  Attached("a", kGroup, "temporary: true");
  Attached("a", kQueue);
}

TEST_F(AttachTest, BadRequestsAndThoseOverALimitAreRefused) {
  options.core.max_subscriptions = 8;
  Restart();
  for (const std::string& request : std::vector<std::string>{
           "group: 'g'", "owner: 'a'", "owner: 'a' topic: 't'", "owner: 'a' group: 'a b'",
           "owner: 'a' group: 'g' topic: '%TMP%q'", "owner: 'a' group: 'g' linger_ms: 3600001",
           "owner: 'a' group: 'g' definition: 'x'", "group: 'g' declare_only: true",
           "owner: 'a' group: 'g' topic: '%DLQ%g' temporary: true",
           "group: 'g' owner: '" + std::string(129, 'x') + "'"}) {
    EXPECT_THAT(Call("attach { $0 }", request), IsRefused(v1::Error::INVALID_ARGUMENT, ""));
  }
  const SessionId keyed = Connect("access_key: 'k' grants { right: CONSUME groups: '*' }");
  for (const char* owner : {"a", "b"})
    EXPECT_THAT(Attach(keyed, owner, "group: 'g'"), IsAccepted());
  EXPECT_THAT(Attach(keyed, "c", "group: 'g'"), IsRefused(v1::Error::LIMIT_REACHED, "'k'"));
  for (const char* owner : {"c", "d", "e", "f", "g", "h"}) Attached(owner, "group: 'g'");
  EXPECT_THAT(Attach(admin, "i", "group: 'g'"),
              IsRefused(v1::Error::LIMIT_REACHED, "--max-groups"));
  EXPECT_THAT(Attach(keyed, "a", "group: 'g' resume: true"), IsAccepted());
}

class ReturnOnDisconnectTest : public AttachTest {
 protected:
  std::vector<v1::Delivery> Hold(SessionId stream) {
    const v1::Reply reply =
        Call(stream, "pull { $0 lease_ms: 3600000 return_on_disconnect: true }", kGroup);
    return {reply.pull().deliveries().begin(), reply.pull().deliveries().end()};
  }
};

TEST_F(ReturnOnDisconnectTest, OnlyTheLeasesThatAskedForItEndWithTheirStream) {
  const SessionId crashing = Connect();
  Send("asked");
  EXPECT_THAT(Hold(crashing), SizeIs(1));
  Send("did not ask");
  Call(crashing, "pull { $0 }", kGroup);
  Send("of another stream");
  EXPECT_THAT(Hold(Connect()), SizeIs(1));
  const std::uint64_t waiting = Post(admin, "pull { group: 'g' topic: 't' wait_ms: 60000 }");
  Disconnect(crashing);
  const auto& returned = replies.at(waiting).pull().deliveries();
  ASSERT_THAT(BodiesOf(returned), ElementsAre("asked"));
  EXPECT_EQ(returned.at(0).delivery_count(), 2);
}

TEST_F(ReturnOnDisconnectTest, AMessageThatHasMovedOnStaysWithItsNewHolder) {
  const SessionId first = Connect();
  Send("one");
  Call("nack { receipts: '$0' delay_ms: 0 }", Hold(first).at(0).receipt());
  EXPECT_THAT(Pull(), SizeIs(1));
  Disconnect(first);
  EXPECT_THAT(Pull(), IsEmpty());
}

TEST_F(ReturnOnDisconnectTest, AfterARestartAConsumerHasAWhileToClaimItsLeases) {
  Send("claimed");
  Send("forgotten");
  const std::string receipt = Hold(Connect()).at(0).receipt();
  OutliveTheLog();
  const SessionId stream = Connect();
  Call(stream, "extend { receipts: '$0' lease_ms: 60000 return_on_disconnect: true }", receipt);
  Advance(9s);
  EXPECT_THAT(Drain(), IsEmpty());
  Advance(1s);
  EXPECT_THAT(Drain(), ElementsAre("forgotten"));
  Disconnect(stream);
  EXPECT_THAT(Drain(), ElementsAre("claimed"));
}

TEST_F(ReturnOnDisconnectTest, OnlyTheMessageThatCrashesItsConsumersBecomesADeadLetter) {
  Call("configure_group { group: 'g' settings { max_attempts: 4 } }");
  for (int i = 0; i < 6; ++i) Send(i == 2 ? "poison" : "healthy");
  int handled = 0;
  for (int round = 0; round < 30; ++round) {
    const SessionId consumer = Connect();
    const std::vector<v1::Delivery> held = Hold(consumer);
    if (std::ranges::count(BodiesOf(held), "poison") == 0) {
      for (const v1::Delivery& delivery : held) Ack(delivery);
      handled += static_cast<int>(held.size());
    }
    Disconnect(consumer);
    Advance(1s);
  }
  EXPECT_EQ(handled, 5);
  EXPECT_THAT(BodiesOf(Call("read { topic: '%DLQ%g' }").read().deliveries()),
              ElementsAre("poison"));
}

TEST_F(ReturnOnDisconnectTest, TheCountLeavesOutWhatWasGivenBackUntriedEvenAfterTheDisconnect) {
  Send("one");
  const SessionId stream = Connect();
  const std::string prefetched = Hold(stream).at(0).receipt();
  Disconnect(stream);
  for (int repeat = 0; repeat < 2; ++repeat)
    Call("nack { receipts: '$0' untried: true }", prefetched);
  OutliveTheLog();
  const v1::Delivery first = PullOne("", kGroup);
  EXPECT_EQ(first.attempt(), 2);
  EXPECT_EQ(first.delivery_count(), 1);
  Call("nack { receipts: '$0' delay_ms: 0 }", first.receipt());
  EXPECT_EQ(PullOne("", kGroup).delivery_count(), 2);
}

}  // namespace
}  // namespace escrow::testing
