// What a key cannot learn of other services' ids and names.
#include <set>

#include "absl/strings/str_replace.h"
#include "tests/broker/access/fixture.h"

namespace escrow::testing {
namespace {

class Hiding : public AccessTest {
 protected:
  Hiding() {
    WriteKeys(UsualKeys() +
              KeyEntry("kiosk-team", "administer = { topics = ['orders'], groups = ['kiosk'] }"));
    Reload();
  }

  // Gives the refusal, with the id taken out.
  std::string RefusalOf(const std::string& key, const std::string& command,
                        const std::string& id) const {
    const v1::Reply reply = Ask(key, absl::StrReplaceAll(command, {{"$ID", id}}));
    EXPECT_THAT(reply, IsHidden()) << command;
    return absl::StrReplaceAll(reply.ShortDebugString(), {{id, "$ID"}});
  }
};

TEST_F(Hiding, AnotherServicesIdIsRefusedLikeOneThatDoesNotExist) {
  const std::string pending = PrepareAs("shop", "shop", "orders");
  const std::string decided = PrepareAs("shop", "shop", "orders");
  Do("shop", "decide { id: '" + decided + "' outcome: OUTCOME_ROLLBACK }");
  const std::string sent = Do("shop", "send { messages { topic: 'orders' } }").send().id();
  Stream shop(channel, As("shop"));
  const std::string branch =
      shop.Ask("register_producer { group: 'shop' }").register_producer().producer_id() + "-1";
  ASSERT_THAT(shop.Ask("xa { verb: START xid { global_id: 'x' } id: '" + branch + "' }"),
              IsServed());

  const std::map<std::string, Words> commands = {
      {"kiosk",
       {"decide { id: '$ID' outcome: OUTCOME_ROLLBACK }", "decide { id: '$ID' }",
        "answer { id: '$ID' }", "recall { message_id: '$ID' }",
        "send { id: '$ID' messages { topic: 'orders' } }",
        "prepare { id: '$ID' messages { topic: 'orders' } }", "stage { id: '$ID' }",
        "xa { verb: START id: '$ID' xid { global_id: 'y' } }",
        "xa_work { id: '$ID' xid { global_id: 'y' } }"}},
      {"kiosk-team",
       {"get_transaction { id: '$ID' }", "check_now { id: '$ID' }", "resend { id: '$ID' }",
        "dismiss_conflict { id: '$ID' }", "force_decision { id: '$ID' outcome: OUTCOME_COMMIT }",
        "recall { message_id: '$ID' }", "get_branch { name: '$ID' }",
        "force_branch { name: '$ID' action: ROLLBACK }"}}};
  for (const auto& [key, own_commands] : commands) {
    for (const std::string& command : own_commands) {
      const std::string of_unknown = RefusalOf(key, command, "0123456789abcdef-1");
      for (const std::string& id : {pending, decided, sent, branch, sent + "000"})
        EXPECT_EQ(RefusalOf(key, command, id), of_unknown);
    }
  }
  const std::string by_xid = "get_branch { name: '$ID' }";
  EXPECT_EQ(RefusalOf("kiosk-team", by_xid, "0:78:"), RefusalOf("kiosk-team", by_xid, "0:79:"));
}

TEST_F(Hiding, AnUnknownIdKeepsTheCodeOnWhichClientsAct) {
  EXPECT_THAT(Ask("shop", "send { id: '0123456789abcdef-1' messages { topic: 'orders' } }"),
              IsRefusedAs(v1::Error::STALE_ID, "expired"));
  EXPECT_THAT(Ask("shop", "decide { id: '0123456789abcdef-1' outcome: OUTCOME_COMMIT }"),
              IsRefusedAs(v1::Error::TRANSACTION_NOT_FOUND, "never reached"));
}

TEST_F(Hiding, ASearchPagesThroughHiddenRowsAndNamesNone) {
  const std::string send = "send { messages { topic: 'orders' keys: '17' } }";
  const std::string oldest = Do("kiosk", send).send().id();
  constexpr int kHidden = 250;
  Stream shop(channel, As("shop"));
  for (int i = 0; i < kHidden; ++i) shop.Post(send);
  Do("shop", send);
  const auto count = [&] {
    return Do("root", "get_topic { name: 'orders' }").get_topic().topic().messages();
  };
  ASSERT_TRUE(WaitUntil([&] { return count() == kHidden + 2; }));
  const std::string newest = Do("kiosk", send).send().id();

  const auto search = [&](const std::string& key) {
    Words ids;
    std::string token;
    do {
      const v1::FindTransactionsResponse page =
          Do(key, "find_transactions { key: '17' page_size: 7 page_token: '" + token + "' }")
              .find_transactions();
      for (const v1::TransactionInfo& info : page.transactions()) ids.push_back(info.id());
      token = page.next_page_token();
      EXPECT_THAT(token, Not(::testing::ContainsRegex("[0-9a-f]{16}")));
    } while (!token.empty());
    return ids;
  };
  EXPECT_THAT(search("kiosk-team"), ::testing::UnorderedElementsAre(newest, oldest));
  const Words all = search("root");
  EXPECT_EQ(all.size(), kHidden + 3);
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size());
}

TEST_F(Hiding, AMessageDoesNotNameTheHiddenHalfThatItWaitsBehind) {
  const std::string message = " messages { topic: 'orders' ordering_key: 'k' } }";
  const std::string first = Do("shop", "prepare { group: 'shop'" + message).prepare().id();
  const std::string show =
      "get_transaction { id: '" + Do("kiosk", "send {" + message).send().id() + "' }";
  EXPECT_EQ(Do("root", show).get_transaction().transaction().held().at(0).behind(), first);
  const v1::Reply shown = Do("kiosk-team", show);
  EXPECT_EQ(shown.get_transaction().transaction().held_size(), 1);
  EXPECT_THAT(shown.ShortDebugString(), Not(HasSubstr(first)));
}

TEST_F(Hiding, AFullLogNamesItsHolderOnlyToThoseWhoSeeEverything) {
  Restart({"--access-file", dir.path() / "access.toml", "--retention-size", "256KiB"});
  Do("root", "create_group { group: 'billing' topic: 'orders' }");
  const std::string send =
      "send { messages { topic: 'orders' body: '" + std::string(8192, 'x') + "' } }";
  const auto is_full = [&](const std::string& text) {
    return IsRefusedAs(v1::Error::STORAGE_FULL, text);
  };
  ASSERT_TRUE(WaitUntil([&] { return ::testing::Value(Ask("root", send), is_full("billing")); }));
  v1::Reply refused;
  ASSERT_TRUE(
      WaitUntil([&] { return ::testing::Value(refused = Ask("kiosk", send), is_full("")); }));
  EXPECT_THAT(refused.error().message(), Not(HasSubstr("billing")));
  EXPECT_THAT(Do("kiosk-team", "get_status {}").ShortDebugString(), Not(HasSubstr("billing")));
}

}  // namespace
}  // namespace escrow::testing
