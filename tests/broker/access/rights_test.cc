// What services that share a broker, and even a topic, cannot do to each other.
#include "tests/broker/access/fixture.h"

namespace escrow::testing {
namespace {

using Rights = AccessTest;

TEST_F(Rights, ATransactionIsItsGroupsAloneBeforeAndAfterItsDecision) {
  const std::string id = PrepareAs("shop", "shop", "orders");
  for (const bool decided : {false, true}) {
    for (const std::string& command :
         Words{"decide { id: '" + id + "' outcome: OUTCOME_ROLLBACK }",
               "answer { id: '" + id + "' outcome: OUTCOME_COMMIT }",
               "prepare { id: '" + id + "' messages { topic: 'orders' } }",
               "send { id: '" + id + "' messages { topic: 'orders' } }",
               "stage { id: '" + id + "' }", "recall { message_id: '" + id + ".0' }"}) {
      EXPECT_THAT(Ask("kiosk", command), IsHidden()) << command;
    }
    const std::string find = "find_undecided { ids: '" + id + "' }";
    EXPECT_EQ(Do("kiosk", find).find_undecided().ids_size(), 0);
    EXPECT_EQ(Do("shop", find).find_undecided().ids_size(), decided ? 0 : 1);
    Do("shop", "decide { id: '" + id + "' outcome: OUTCOME_COMMIT }");
  }
  EXPECT_EQ(Do("root", "list_conflicts {}").list_conflicts().conflicts_size(), 0);
}

TEST_F(Rights, NobodyTakesOverOrFencesAnothersProducer) {
  Stream shop(channel, As("shop"));
  const std::string producer =
      shop.Ask("register_producer { group: 'shop' transactional_id: 'one' }")
          .register_producer()
          .producer_id();
  EXPECT_THAT(Ask("kiosk", "register_producer { group: 'shop' transactional_id: 'one' }"),
              IsDenied());
  EXPECT_THAT(
      Ask("kiosk", "register_producer { group: 'rmq|shop|orders' max_checks_in_flight: 1 }"),
      IsDenied());
  EXPECT_THAT(
      Ask("kiosk", "register_producer { group: 'kiosk' transactional_id: 'one' producer_id: '" +
                       producer + "' }"),
      Not(IsServed()));
  Do("kiosk", "register_producer { group: 'kiosk' transactional_id: 'one' }");
  EXPECT_THAT(Ask("kiosk", "decide { id: '" + producer + "-1' outcome: OUTCOME_ROLLBACK }"),
              IsHidden());
  EXPECT_THAT(shop.Ask("send { id: '" + producer + "-1' messages { topic: 'orders' } }"),
              IsServed());
}

TEST_F(Rights, ServicesOnOneTopicShareNeitherRetryKeysNorRecalls) {
  const std::string send =
      absl::StrCat("send { retry_key: 'k' messages { topic: 'orders' deliver_at_ms: ",
                   absl::ToUnixMillis(absl::Now() + absl::Hours(24)), " } }");
  const std::string id = Do("shop", send).send().id();
  EXPECT_NE(Do("kiosk", send).send().id(), id);
  EXPECT_EQ(Do("root", send).send().id(), id) << "another key of the same service";
  EXPECT_THAT(Ask("kiosk", "recall { message_id: '" + id + "' }"), IsHidden());
  Do("shop", "recall { message_id: '" + id + "' }");
  EXPECT_THAT(Ask("kiosk", "prepare { group: 'shop' retry_key: 'k' messages { topic: 'orders' } }"),
              IsDenied());
}

std::string DelayedOrder() {
  return absl::StrCat(" messages { topic: 'orders' deliver_at_ms: ",
                      absl::ToUnixMillis(absl::Now() + absl::Hours(24)), " } }");
}

TEST_F(Rights, AUnarySendAndAResendAreRecalledByTheirServiceAlone) {
  const std::string half = Do("shop", "prepare { group: 'shop'" + DelayedOrder()).prepare().id();
  Do("shop", "decide { id: '" + half + "' outcome: OUTCOME_ROLLBACK }");
  const Words ids = {Do("shop", "send {" + DelayedOrder()).send().id(),
                     Do("root", "resend { id: '" + half + "' }").resend().sent().id()};
  Restart({"--access-file", WriteKeys(UsualKeys())});
  for (const std::string& id : ids) {
    const std::string recall = "recall { message_id: '" + id + "' }";
    EXPECT_THAT(Ask("kiosk", recall), IsHidden());
    Do("shop", recall);
    Do("shop", recall);
  }
}

TEST_F(Rights, AMessageFromBeforeAccessKeysIsRecalledOnlyByAnOperatorOfAllGroups) {
  Restart({});
  const std::string recall =
      "recall { message_id: '" + Do("shop", "send {" + DelayedOrder()).send().id() + "' }";
  Restart({"--access-file",
           WriteKeys(UsualKeys() +
                     KeyEntry("kiosk-team",
                              "administer = { topics = ['orders'], groups = ['kiosk'] }"))});
  for (const char* key : {"kiosk", "shop"}) EXPECT_THAT(Ask(key, recall), IsHidden()) << key;
  EXPECT_THAT(Ask("kiosk-team", recall), IsDenied());
  Do("root", recall);
}

TEST_F(Rights, AnOperatorRecallsWhatItAdministersAndOnlyThatIsAudited) {
  WriteKeys(UsualKeys() + KeyEntry("ops", "administer = { topics = ['*'], groups = ['*'] }"));
  Reload();
  const std::string send = absl::StrCat("send { messages { topic: 'orders' deliver_at_ms: ",
                                        absl::ToUnixMillis(absl::Now() + absl::Hours(24)), " } }");
  const std::string id = Do("shop", send).send().id();
  const std::string recall = "recall { message_id: '" + id + "' }";
  EXPECT_THAT(Ask("depot", recall), IsHidden());
  for (const char* key : {"console", "bare"}) EXPECT_THAT(Ask(key, recall), IsDenied()) << key;
  Do("ops", recall);
  Do("shop", "recall { message_id: '" + Do("shop", send).send().id() + "' }");
  EXPECT_EQ(Do("ops", "get_topic { name: 'orders' }").get_topic().topic().held(), 0);

  const v1::ListAuditResponse trail = Do("ops", "list_audit {}").list_audit();
  ASSERT_EQ(trail.entries_size(), 1);
  EXPECT_EQ(trail.entries(0).action(), "recall");
  EXPECT_EQ(trail.entries(0).access_key(), "ops");
  EXPECT_THAT(trail.entries(0).targets(), ::testing::ElementsAre(id));
}

TEST_F(Rights, OneForbiddenPartRefusesTheWholeRequest) {
  EXPECT_THAT(
      Ask("shop", "send { messages { topic: 'orders' } messages { topic: 'depot.stock' } }"),
      IsDenied());
  EXPECT_EQ(Do("root", "list_topics {}").list_topics().topics_size(), 0);

  Do("shop", "send { messages { topic: 'orders' } }");
  const auto receipt = [&](const std::string& key, const std::string& group) {
    return " receipts: '" +
           Do(key, "pull { topic: 'orders' group: '" + group + "' }")
               .pull()
               .deliveries()
               .at(0)
               .receipt() +
           "' ";
  };
  const std::string both = receipt("kiosk", "kiosk") + receipt("shop", "billing");
  Stream kiosk(channel, As("kiosk"));
  const std::string producer =
      kiosk.Ask("register_producer { group: 'kiosk' }").register_producer().producer_id();
  EXPECT_THAT(kiosk.Ask("ack {" + both + "}"), IsDenied());
  EXPECT_THAT(kiosk.Ask("stage { then: COMMIT id: '" + producer + "-1'" + both + "}"), IsDenied());
  EXPECT_THAT(kiosk.Ask("xa_work { id: '" + producer + "-2'" + both + "}"), IsDenied());
  EXPECT_EQ(Do("root", "list_groups { group: 'kiosk' }").list_groups().groups().at(0).lag(), 1);
}

TEST_F(Rights, DeadLettersTakeTheRightToTheirGroup) {
  Do("shop", "send { messages { topic: 'orders' } }");
  const v1::Reply pulled = Do("shop", "pull { topic: 'orders' group: 'billing' }");
  Do("shop",
     "nack { dead_letter: true receipts: '" + pulled.pull().deliveries().at(0).receipt() + "' }");
  EXPECT_THAT(Ask("kiosk", "pull { topic: '%DLQ%billing' group: 'kiosk' }"), IsDenied());
  EXPECT_THAT(Ask("kiosk", "read { topic: '%DLQ%billing' }"), IsDenied());
  EXPECT_THAT(Ask("kiosk", "read { topic: 'orders' owed_to: 'billing' }"), IsDenied());
  EXPECT_THAT(Ask("kiosk", "read { topic: 'RMQ_SYS_TRANS_HALF_TOPIC' }"), Not(IsServed()));
  EXPECT_EQ(Do("shop", "read { topic: '%DLQ%billing' }").read().deliveries_size(), 1);
}

TEST_F(Rights, RecoveryListsOnlyTheGroupsOwnBranches) {
  Stream shop(channel, As("shop"));
  const std::string producer =
      shop.Ask("register_producer { group: 'shop' }").register_producer().producer_id();
  const std::string rest = " xid { global_id: 'x' } id: '" + producer;
  shop.Ask("xa { verb: START" + rest + "-1' }");
  shop.Ask("xa_work { messages { topic: 'orders' }" + rest + "-2' }");
  shop.Ask("xa { verb: END flags: 0x04000000" + rest + "-3' }");
  shop.Ask("xa { verb: PREPARE" + rest + "-4' }");
  EXPECT_EQ(Do("kiosk", "xa { verb: RECOVER }").xa().xids_size(), 0);
  EXPECT_EQ(Do("shop", "xa { verb: RECOVER }").xa().xids_size(), 1);
}

TEST_F(Rights, ATeamsOperatorSeesAndSettlesItsOwnAndIsAudited) {
  PrepareAs("shop", "shop", "orders");
  const std::string id = PrepareAs("depot", "depot", "depot.stock");
  const v1::ListTopicsResponse topics =
      Do("depot", "list_topics { page_size: 1 include_hidden: true }").list_topics();
  EXPECT_EQ(topics.topics().at(0).name(), "depot.stock");
  EXPECT_EQ(topics.next_page_token(), "");
  EXPECT_EQ(Do("depot", "list_transactions {}").list_transactions().transactions().at(0).id(), id);
  EXPECT_EQ(Do("depot", "list_transactions { count_only: true }").list_transactions().matches(), 1);
  EXPECT_TRUE(Do("depot", "get_status {}").get_status().partial_view());
  EXPECT_FALSE(Do("probe", "get_status {}").get_status().partial_view());
  EXPECT_TRUE(Do("probe", "get_status {}").get_status().partial_search());
  EXPECT_FALSE(Do("console", "get_status {}").get_status().partial_search());
  EXPECT_EQ(Do("depot", "find_transactions { key: '17' }").find_transactions().transactions_size(),
            1);
  Do("depot", "force_decision { id: '" + id + "' outcome: OUTCOME_COMMIT operator_name: 'root' }");
  EXPECT_EQ(Do("depot", "get_transaction { id: '" + id + "' }").get_transaction().messages_size(),
            1);
  EXPECT_EQ(Do("console", "list_audit {}").list_audit().entries().at(0).access_key(), "depot");

  // Each would reach beyond the team's names.
  Do("kiosk", "pull { topic: 'depot.stock' group: 'kiosk' }");
  EXPECT_EQ(Do("depot", "get_topic { name: 'depot.stock' }").get_topic().groups_size(), 0);
  EXPECT_THAT(Ask("depot", "delete_topic { name: 'depot.stock' discard_owed: true }"), IsDenied());
  Do("root", "create_group { group: 'depot' topic: 'orders' }");
  EXPECT_THAT(Ask("depot", "delete_group { group: 'depot' discard_owed: true }"), IsDenied());
}

TEST_F(Rights, ANarrowedKeyLosesItsWaitingPullAndKeepsItsStream) {
  Stream shop(channel, As("shop"));
  const std::string pull = "pull { topic: 'orders' group: 'billing' wait_ms: 300000 }";
  shop.Post(pull);
  ASSERT_THAT(shop.Ask("cancel { request_id: 9 }"), IsServed());
  WriteKeys(KeyEntry("shop", "producer_group = 'shop'\nproduce = ['orders']"));
  Reload();
  Do("shop", "send { messages { topic: 'orders' } }");
  const v1::Reply ended = shop.NextReply();
  EXPECT_TRUE(ended.has_pull() && ended.pull().deliveries().empty()) << ended.ShortDebugString();
  EXPECT_THAT(shop.Ask(pull), IsDenied());
  EXPECT_THAT(shop.Ask("send { messages { topic: 'orders' } }"), IsServed());
}

TEST_F(Rights, ARevokedKeysStreamEndsAndIsAskedNothing) {
  const std::string root = KeyEntry("root", "administer = { topics = ['*'], groups = ['*'] }");
  for (const std::string& replacement :
       Words{"", "[keys.shop]\nsecret = 'quite another secret'\n" + std::string(kShopRights),
             KeyEntry("shop", "producer_group = 'kiosk'")}) {
    WriteKeys(UsualKeys());
    Reload();
    Stream shop(channel, As("shop"));
    ASSERT_THAT(shop.Ask("register_producer { group: 'shop' max_checks_in_flight: 1 }"),
                IsServed());
    const std::string id = PrepareAs("shop", "shop", "orders");
    WriteKeys(root + replacement);
    Reload();
    EXPECT_EQ(Do("root", "check_now { id: '" + id + "' }").check_now().checkers(), 0);
    EXPECT_THAT(shop.NextReply(), IsRefusedAs(v1::Error::UNAUTHENTICATED, "revoked"));
    Do("root", "force_decision { id: '" + id + "' outcome: OUTCOME_ROLLBACK }");
  }
}

}  // namespace
}  // namespace escrow::testing
