// Delays, ordering keys, filters, retries and dead letters, as operators meet them.
#include "escrow/producer.h"
#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {
namespace {

TEST_F(Escrowctl, DelayedMessageIsHeldAndCanBeRecalled) {
  const Json sent = CtlJson({"send", "orders", "never", "--delay", "1h"});
  EXPECT_EQ(sent.at("placements"),
            Json::parse(R"([{"topic":"orders","offset":null,"held":true}])"));
  const std::string id = sent.at("id");
  const Json shown = CtlJson({"txn", "show", id});
  EXPECT_EQ(shown.at("held").at(0).at("deliver_at_ms"),
            shown.at("messages").at(0).at("deliver_at_ms"));
  EXPECT_THAT(CtlText({"txn", "show", id}), ContainsRegex(id + " +orders +its time, 2"));
  EXPECT_EQ(CtlJson({"topic", "show", "orders"}).at("held"), 1);

  for (int i = 0; i < 2; ++i) EXPECT_EQ(CtlJson({"recall", id}).at("recalled"), true);
  EXPECT_EQ(CtlJson({"txn", "show", id}).at("history").back().at("kind"), "recalled");
  EXPECT_EQ(CtlJson({"topic", "show", "orders"}).at("held"), 0);

  const std::string soon = CtlJson({"send", "orders", "soon", "--delay", "200ms"}).at("id");
  const Json got = CtlJson({"receive", "orders", "-g", "billing", "--wait", "1m"}).at(0);
  EXPECT_EQ(got.at("body"), "soon");
  EXPECT_GE(got.at("released_at_ms"), got.at("deliver_at_ms"));
  EXPECT_THAT(Ctl({"recall", soon}), FailsWith(1, "cannot be recalled"));

  CtlText({"send", "orders", "past", "--deliver-at", "2001-09-09T03:46:40+02:00"});
  EXPECT_EQ(ReceiveAll().at(0).at("deliver_at_ms"), 1'000'000'000'000);
}

TEST_F(Escrowctl, AnExpiredMessageIsCountedThoughNobodyPulls) {
  CtlText({"group", "create", "billing", "--topic", "orders"});
  const std::string id = CtlJson({"send", "orders", "fresh", "--ttl", "1h"}).at("id");
  CtlText({"send", "orders", "stale", "--ttl", "1ms"});
  CtlText({"send", "orders", "old", "--expires-at", "2001-09-09T01:46:40Z"});
  EXPECT_THAT(Ctl({"send", "orders", "x", "--ttl", "0"}), FailsWith(2, "at least 1ms"));
  EXPECT_THAT(CtlText({"txn", "show", id}), ContainsRegex("Expires at +2"));
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"group", "list"}).at(0).at("ttl_expired") == 2; }));
  EXPECT_THAT(CtlText({"group", "list"}), ContainsRegex("billing +orders +1 .* 2 +no"));
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("fresh"));
  EXPECT_EQ(CtlJson({"topic", "read", "orders"}).at(2).at("expires_at_ms"), 1'000'000'000'000);
}

TEST_F(Escrowctl, ShowsWhatWaitsForWhatByOrderingKey) {
  const std::string first =
      CtlJson({"send", "orders", "first", "--ordering-key", "k", "--half", "-g", "shop"}).at("id");
  const std::string second = CtlJson({"send", "orders", "second", "--ordering-key", "k"}).at("id");
  EXPECT_THAT(CtlText({"txn", "show", first}), ContainsRegex("Holds back +1\n"));
  EXPECT_THAT(Each(CtlJson({"txn", "show", second}).at("held"), "behind"), ElementsAre(first));
  EXPECT_THAT(CtlText({"txn", "show", second}), HasSubstr(first + ", which is first with"));

  CtlText({"txn", "commit", first, "--yes"});
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"topic", "show", "orders"}).at("held") == 0; }));
  const Json got =
      CtlJson({"receive", "orders", "-g", "billing", "-n", "2", "--wait", "0", "--no-ack"});
  EXPECT_THAT(Each(got, "ordering_key"), ElementsAre("k"));
  EXPECT_THAT(Each(CtlJson({"group", "list"}), "queued"), ElementsAre(1));
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("first", "second"));
}

TEST_F(Escrowctl, ReceiveFiltersByTagSqlOrSelector) {
  CtlText({"send", "orders", "small", "--tag", "paid", "-p", "total=5"});
  CtlText({"send", "orders", "large", "--tag", "placed", "-p", "total=500"});
  const auto receive = [&](const char* group, const char* flag, const char* filter) {
    return Args{"receive", "orders", "-g", group, flag, filter, "-n", "1", "--wait", "1m"};
  };
  EXPECT_THAT(Each(CtlJson(receive("a", "--tags", "x || placed")), "body"), ElementsAre("large"));
  EXPECT_THAT(Each(CtlJson(receive("b", "--sql", "total > 100")), "body"), ElementsAre("large"));
  EXPECT_THAT(Ctl(receive("c", "--sql", "total >")), FailsWith(1, "column"));
  Args selected = receive("d", "--selector", "total LIKE '5_0'");
  selected.emplace_back("--skip-others");
  EXPECT_THAT(Each(CtlJson(selected), "body"), ElementsAre("large"));
  const Json filter = CtlJson({"group", "show", "d"}).at("topics").at(0).at("filters").at(0);
  EXPECT_EQ(filter.at("kind"), "jms");
  EXPECT_EQ(filter.at("filter"), "total LIKE '5_0'");
}

TEST_F(Escrowctl, ReceiveWithAFilterLeavesTheRestToTheService) {
  for (const char* tag : {"paid", "test", "paid"}) CtlText({"send", "orders", tag, "--tag", tag});
  const Args look = {"receive", "orders", "-g", "billing", "--tags",
                     "test",    "-n",     "0",  "--wait",  "0"};
  EXPECT_THAT(Each(CtlJson(look), "body"), ElementsAre("test"));
  EXPECT_THAT(Each(CtlJson({"group", "list"}), "unclaimed"), ElementsAre(2));
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("paid", "paid"));
}

TEST_F(Escrowctl, GroupShowListsFiltersUntilTheyAreForgotten) {
  const auto consume = [&](const char* tags) {
    return Each(CtlJson({"receive", "orders", "-g", "billing", "--tags", tags, "--skip-others",
                         "-n", "0", "--wait", "0"}),
                "body");
  };
  consume("refunded||paid");
  for (const char* tag : {"refunded", "noise", "paid"})
    CtlText({"send", "orders", tag, "--tag", tag});
  EXPECT_THAT(consume("paid"), ElementsAre("paid"));
  const Json progress = CtlJson({"group", "show", "billing"}).at("topics").at(0);
  EXPECT_EQ(progress.at("unclaimed"), 1);
  EXPECT_THAT(Each(progress.at("filters"), "filter"), ElementsAre("paid || refunded", "paid"));
  EXPECT_THAT(CtlText({"group", "show", "billing"}), ContainsRegex("\norders +1 +in use +paid\n"));

  const Args forget = {"group",   "forget-filter", "billing",
                       "--topic", "orders",        "refunded || paid"};
  EXPECT_THAT(Ctl(forget, "n\n"), FailsWith(1, "Forget the filter?"));
  CtlText(forget, "y\n");
  CtlText({"group", "set", "billing", "--keep-unmatched"});
  consume("paid");
  EXPECT_EQ(CtlJson({"group", "show", "billing"}).at("lag"), 1);
  CtlText({"group", "set", "billing", "--skip-unmatched"});
  consume("paid");
  EXPECT_THAT(Each(CtlJson({"group", "list"}), "skipped"), ElementsAre(2));
}

TEST_F(Escrowctl, GroupSetChangesOnlyTheRetrySettingsThatItNames) {
  EXPECT_THAT(
      CtlText({"group", "set", "billing", "--max-attempts", "5", "--back-off", "1s, 10s,1m"}),
      ContainsRegex("Max attempts +5\nBack-off +1s,10s,1m\n"));
  const Json settings = CtlJson({"group", "set", "billing", "--max-attempts", "0"}).at("settings");
  EXPECT_EQ(settings.at("max_attempts"), 0);
  EXPECT_THAT(settings.at("back_off_ms"), ElementsAre(1000, 10'000, 60'000));
}

TEST_F(Escrowctl, OutputThatFailsUsesUpNoAttempt) {
  CtlText({"group", "set", "billing", "--max-attempts", "1"});
  CtlText({"send", "orders", "precious"});
  Args onto_full_disk = CtlCommand(broker_.address(), {"receive", "orders", "-g", "billing"});
  onto_full_disk.insert(onto_full_disk.begin(), {"sh", "-c", R"(exec "$@" >/dev/full)", "sh"});
  EXPECT_THAT(RunProcess(onto_full_disk), FailsWith(1, "cannot write the output"));
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("precious"));
}

TEST_F(Escrowctl, DeadLettersAreChosenByAListOfKeysOrByTheirJson) {
  CtlText({"send", "orders", "--lines", "--key", "1007"}, "a\nb\n");
  CtlText({"send", "orders", "c", "--key", "1008"});
  FailAll("orders", 3);
  const Args discard = {"dlq", "discard", "billing", "--file", "-", "--yes"};
  EXPECT_EQ(CtlJson(discard, "[]").at("discarded"), 0);
  EXPECT_EQ(CtlJson(discard, CtlText({"dlq", "list", "billing", "--limit", "1", "--json"}))
                .at("discarded"),
            1);

  const ProcessResult partly =
      Ctl({"dlq", "redrive", "billing", "--file", "-", "--yes"}, "order\n1008\n1009\n");
  EXPECT_EQ(partly.exit_code, 1);
  EXPECT_THAT(partly.err, HasSubstr("No dead letter matches '1009'"));
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("c"));
  EXPECT_THAT(Each(CtlJson({"dlq", "list", "billing"}), "body"), ElementsAre("b"));
}

TEST_F(Escrowctl, DeadLettersAreListedRedrivenAndDiscarded) {
  for (const char* body : {"a", "b", "c"}) CtlText({"send", "orders", body});
  CtlText({"send", "refunds", "r"});
  CtlText({"group", "create", "billing", "--topic", "orders"});
  EXPECT_THAT(CtlJson({"dlq", "list", "billing"}), IsEmpty());
  EXPECT_EQ(CtlJson({"dlq", "redrive", "billing", "--yes"}).at("redriven"), 0);
  EXPECT_THAT(Ctl({"dlq", "list", "biling"}), FailsWith(1, "biling"));
  FailAll("refunds", 1);
  FailAll("orders", 4);

  EXPECT_THAT(CtlText({"dlq", "list", "billing"}),
              ContainsRegex("\n2 .* orders at offset 1 .* b\n"));
  EXPECT_EQ(CtlJson({"dlq", "list", "billing", "--offset", "3"}).at(0).at("dead_letter_of"),
            Json({{"topic", "orders"}, {"offset", 2}}));
  EXPECT_THAT(Ctl({"dlq", "list", "billing", "--limit", "2"}).err, HasSubstr("--offset 2"));

  EXPECT_EQ(CtlJson({"dlq", "redrive", "billing", "--yes", "--offset", "3", "--offset", "1"})
                .at("redriven"),
            2);
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("a", "c"));
  EXPECT_EQ(Ctl({"dlq", "redrive", "billing", "--yes", "--offset", "3"}).exit_code, 1);
  EXPECT_EQ(CtlJson({"dlq", "redrive", "billing", "--yes", "--topic", "refunds"}).at("redriven"),
            1);
  EXPECT_THAT(Each(ReceiveAll("refunds"), "body"), ElementsAre("r"));

  EXPECT_THAT(Ctl({"dlq", "discard", "billing"}, "n\n"), FailsWith(1, "Discard 1 dead letter of"));
  EXPECT_THAT(Each(CtlJson({"dlq", "list", "billing"}), "body"), ElementsAre("b"));
  EXPECT_EQ(CtlJson({"dlq", "discard", "billing"}, "y\n").at("discarded"), 1);
  EXPECT_THAT(CtlJson({"dlq", "list", "billing"}), IsEmpty());
  EXPECT_THAT(ReceiveAll(), IsEmpty());
}

TEST_F(Escrowctl, ALetterOfADeletedTopicIsNamedAndTheOthersAreRedriven) {
  CtlText({"send", "refunds", "orphan"});
  FailAll("refunds", 1);
  // More than one call takes.
  for (int i = 0; i < 5; ++i) CtlText({"send", "orders"}, std::string(4 << 20, 'x'));
  FailAll("orders", 6);
  CtlText({"topic", "delete", "refunds", "--yes"});
  const auto redrive = Ctl({"--json", "dlq", "redrive", "billing", "--yes"});
  EXPECT_EQ(redrive.exit_code, 1);
  EXPECT_THAT(redrive.err, HasSubstr("offset 0: its topic has been deleted"));
  EXPECT_EQ(Json::parse(redrive.out).at("redriven"), 5);
  EXPECT_THAT(Each(CtlJson({"dlq", "list", "billing"}), "body"), ElementsAre("orphan"));
}

TEST_F(Escrowctl, DeadLettersBeyondOnePageAreAllTaken) {
  constexpr int kCount = 1100;
  Producer producer = Producer::Connect({.brokers = {broker_.address()}, .group = "shop"}).value();
  for (int half = 0; half < 2; ++half) {
    ASSERT_TRUE(producer.SendBatch(std::vector<Message>(kCount / 2, {.topic = "orders"})).ok());
  }
  FailAll("orders", kCount);
  EXPECT_EQ(CtlJson({"dlq", "list", "billing", "--limit", "0"}).size(), kCount);
  EXPECT_EQ(CtlJson({"dlq", "redrive", "billing", "--yes"}).at("redriven"), kCount);
  EXPECT_EQ(ReceiveAll().size(), kCount);
}

}  // namespace
}  // namespace escrow::testing
