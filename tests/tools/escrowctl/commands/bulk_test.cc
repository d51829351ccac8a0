// Settling, finding, resending and exporting transactions.
#include <atomic>
#include <csignal>

#include "absl/strings/escaping.h"
#include "escrow/producer.h"
#include "tests/support/fault_proxy.h"
#include "tests/tools/escrowctl/ctl_fixture.h"
#include "tests/tools/escrowctl/terminal.h"

namespace escrow::testing {
namespace {

class CtlTransactions : public Escrowctl {
 protected:
  Producer Connect() const {
    return Producer::Connect({.brokers = {broker_.address()}, .group = "shop"}).value();
  }

  void PrepareMany(int count) const {
    std::atomic<int> prepared = 0;
    Producer producer = Connect();
    for (int i = 0; i < count; ++i) {
      const auto note = [&](const absl::StatusOr<Prepared>& half) {
        prepared += half.ok() ? 1 : 0;
      };
      ASSERT_TRUE(producer.PrepareAsync({.topic = "orders"}, note).ok());
    }
    ASSERT_TRUE(WaitUntil([&] { return prepared == count; }));
  }

  std::string FileWith(const std::string& text) const {
    WriteFile(dir_.path() / "ids.csv", text);
    return dir_.path() / "ids.csv";
  }

  std::vector<Json> Undecided() const { return Each(CtlJson({"txn", "list"}), "id"); }
  Json CountUndecided() const { return CtlJson({"status"}).at("undecided"); }

  TempDir dir_;
};

TEST_F(CtlTransactions, AFilterChoosesAndADryRunOrANoChangesNothing) {
  const std::string first = SendHalf();
  const std::string second = SendHalf();
  const std::string other = SendHalf("orders", "support");
  const Args commit = {"txn", "commit", "--group", "shop", "--reason", "incident"};
  EXPECT_THAT(CtlJson({"txn", "commit", "-g", "shop", "--dry-run"}).at("ids"),
              ElementsAre(first, second));
  EXPECT_THAT(CtlJson({"txn", "commit", other, "--dry-run"}).at("ids"), ElementsAre(other));
  EXPECT_THAT(Ctl(commit, "\n"), AllOf(FailsWith(1, "Commit 2 transactions? [y/N]"),
                                       FailsWith(1, "bypasses the guard")));
  EXPECT_EQ(CountUndecided(), 3);

  EXPECT_THAT(CtlText(commit, "y\n"), ContainsRegex("Committed +2"));
  EXPECT_THAT(Undecided(), ElementsAre(other));
  EXPECT_THAT(Each(ReceiveAll(), "id"), ElementsAre(first, second));
  const Json entry = CtlJson({"audit"}).at(0);
  EXPECT_EQ(entry.at("count"), 2);
  EXPECT_EQ(entry.at("reason"), "incident");
  EXPECT_THAT(Ctl({"txn", "rollback", other, "--yes"}).err, HasSubstr("bypasses the guard"));
}

TEST_F(CtlTransactions, AFileIsSettledAsFarAsItCanBeAndMakesNoConflicts) {
  const std::string pending = SendHalf();
  const std::string committed = SendHalf();
  const std::string rolled_back = SendHalf();
  const std::string unknown = pending.substr(0, pending.find('-')) + "-999";
  CtlText({"txn", "commit", committed, "--yes"});
  CtlText({"txn", "rollback", rolled_back, "--yes"});
  std::string text = "\xEF\xBB\xBForder;id\r\n";
  for (const std::string& id : {unknown, committed, pending, rolled_back, pending})
    text += "1,5;\"" + id + "\"\r\n";

  const ProcessResult result = Ctl({"txn", "rollback", "-f", FileWith(text), "--yes", "--json"});
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.err, HasSubstr("1 heading and 1 duplicate"));
  const Json summary = Json::parse(result.out);
  EXPECT_EQ(summary.at("done"), 1);
  EXPECT_EQ(summary.at("already"), 1);
  EXPECT_THAT(Each(summary.at("failures"), "id"), ElementsAre(unknown, committed));
  EXPECT_THAT(Each(summary.at("failures"), "code"),
              ElementsAre("transaction_not_found", "conflict"));
  EXPECT_THAT(Undecided(), IsEmpty());
  EXPECT_THAT(CtlJson({"txn", "conflicts"}), IsEmpty());
  EXPECT_THAT(Ctl({"txn", "show", unknown}), FailsWith(1, "not found"));
}

TEST_F(CtlTransactions, ABadLineOrAMissingChoiceSettlesNothing) {
  const std::string id = SendHalf();
  EXPECT_THAT(Ctl({"txn", "commit", "-f", FileWith(id + "\noops\x1b\n"), "--yes"}),
              FailsWith(1, "ids.csv: line 2: column 1 has 'oops\\x1b'"));
  EXPECT_THAT(Ctl({"txn", "commit", "--yes"}), FailsWith(2, "ID is required"));
  EXPECT_THAT(Ctl({"txn", "commit", id, "-g", "other", "--yes"}), FailsWith(2, "only one"));
  EXPECT_THAT(Ctl({"txn", "commit", "-f", "-"}, id), FailsWith(2, "--yes"));
  EXPECT_THAT(Ctl({"txn", "commit", "--all", "-y", "--reason", std::string(257, 'x')}),
              FailsWith(2, "256"));
  EXPECT_THAT(Undecided(), ElementsAre(id));
  EXPECT_EQ(CtlJson({"txn", "commit", "-f", "-", "--yes"}, CtlText({"txn", "list"})).at("done"), 1);
}

TEST_F(CtlTransactions, AnOrderNumberStandsForItsOneUndecidedTransaction) {
  const auto half = [&](const char* key, const char* group) -> std::string {
    return CtlJson({"send", "orders", key, "--key", key, "--half", "-g", group}).at("id");
  };
  CtlText({"txn", "rollback", half("1007", "shop"), "--yes"});
  const std::string retried = half("1007", "shop");
  const std::string ours = half("1008", "shop");
  const std::string theirs = half("1008", "support");
  const std::string file = FileWith("Order\r\n1007\r\n1008\r\n1009\r\n");

  const ProcessResult first = Ctl({"txn", "commit", "-f", file, "--yes", "--json"});
  EXPECT_EQ(first.exit_code, 1);
  EXPECT_THAT(first.err, AllOf(HasSubstr("3 business keys"), HasSubstr("'Order' as a heading")));
  const Json failures = Json::parse(first.out).at("failures");
  EXPECT_THAT(Each(failures, "key"), ElementsAre("1008", "1009"));
  EXPECT_THAT(Each(failures, "code"), ElementsAre("ambiguous_key", "key_not_found"));
  EXPECT_THAT(Each(ReceiveAll(), "id"), ElementsAre(retried));
  EXPECT_EQ(CtlJson({"txn", "check", "--key", "1008", "--yes"}).at("done"), 2);
  EXPECT_THAT(Each(Json::parse(CtlText({"txn", "export", "--key", "1008"})), "id"),
              ::testing::UnorderedElementsAre(ours, theirs));

  const Json second = CtlJson({"txn", "commit", "-k", "1007", "-k", "1008", "-g", "shop", "--yes"});
  EXPECT_EQ(second.at("already"), 1);
  EXPECT_THAT(Undecided(), ElementsAre(theirs));
  EXPECT_THAT(Ctl({"txn", "rollback", "--key", "1007", "--yes"}).out,
              ContainsRegex("1007 +" + retried + " +it was committed"));
  EXPECT_THAT(Ctl({"txn", "commit", "-f", FileWith(theirs), "-g", "shop", "--yes"}),
              FailsWith(2, "only keys"));
}

TEST_F(CtlTransactions, AnOrderNumberPassesOnToNoOtherTransactionWhenItsOwnIsDecided) {
  const auto half = [&](const char* group) -> std::string {
    return CtlJson({"send", "orders", "--lines", "--key", "1007", "--half", "-g", group}, "a\nb\n")
        .at("id");
  };
  const std::string failed_attempt = half("shop");
  CtlText({"txn", "commit", half("shop"), "--yes"});
  EXPECT_THAT(Ctl({"txn", "commit", "--key", "1007", "--yes"}).out,
              HasSubstr("may be an attempt that failed"));
  EXPECT_THAT(Undecided(), ElementsAre(failed_attempt));
  EXPECT_THAT(Ctl({"txn", "rollback", "--key", "1007", "--yes"}).err,
              HasSubstr("whatever keys the others have: 1"));

  const std::string theirs = half("support");
  EXPECT_THAT(Ctl({"txn", "rollback", "--key", "1007", "--yes"}).out,
              HasSubstr("groups support and shop both have this key"));
  EXPECT_THAT(Undecided(), ElementsAre(theirs));
  EXPECT_EQ(CtlJson({"txn", "commit", "--key", "1007", "-g", "support", "--yes"}).at("done"), 1);
}

TEST_F(CtlTransactions, AnOrderNumberMatchesNoDeadLetterByItsOrderingKey) {
  CtlText({"send", "orders", "a", "--key", "2001", "--ordering-key", "1007"});
  FailAll("orders", 1);
  EXPECT_EQ(Ctl({"dlq", "discard", "billing", "--file", FileWith("1007\n"), "--yes"}).exit_code, 1);
  EXPECT_EQ(CtlJson({"dlq", "discard", "billing", "--key", "1007", "--yes"}).at("discarded"), 0);
  EXPECT_EQ(CtlJson({"dlq", "discard", "billing", "--key", "2001", "--yes"}).at("discarded"), 1);
}

TEST_F(CtlTransactions, APartOfZeroNamesOnlyTheFirstDeadLetterOfASend) {
  CtlText({"send", "orders", "--lines"}, "a\nb\n");
  FailAll("orders", 2);
  const std::string id = CtlJson({"dlq", "list", "billing"}).at(0).at("transaction_id");
  EXPECT_THAT(Each(CtlJson({"dlq", "list", "billing", "--key", id + ".0"}), "body"),
              ElementsAre("a"));
}

TEST_F(CtlTransactions, AHeadingThatIsAlsoAKeySettlesNothingUnlessItIsMeantAsOne) {
  for (const char* key : {"order", "1007"}) {
    CtlText({"send", "orders", key, "--key", key, "--half", "-g", "shop"});
  }
  const std::string file = FileWith("order\n1007\n");
  EXPECT_THAT(Ctl({"txn", "commit", "-f", file, "--yes"}), FailsWith(1, "looks like a heading"));
  EXPECT_EQ(CtlJson({"txn", "commit", "-f", file, "--keys", "--yes"}).at("done"), 2);
  FailAll("orders", 2);
  EXPECT_THAT(Ctl({"dlq", "discard", "billing", "-f", file, "--yes"}),
              FailsWith(1, "looks like a heading"));
  CtlText({"dlq", "discard", "billing", "-f", file, "--column", "order", "--yes"});
  EXPECT_THAT(Each(CtlJson({"dlq", "list", "billing"}), "body"), ElementsAre("order"));
}

TEST_F(CtlTransactions, ItsOwnJsonIsAList) {
  const std::string id = SendHalf();
  const std::string other = SendHalf("orders", "support");
  for (const Args& source : std::vector<Args>{{"txn", "list", "-g", "shop"},
                                              {"txn", "find", id},
                                              {"txn", "show", id},
                                              {"txn", "export", id},
                                              {"txn", "commit", "-g", "shop", "--dry-run"}}) {
    Args as_json = source;
    as_json.emplace_back("--json");
    EXPECT_THAT(CtlJson({"txn", "commit", "-f", "-", "--dry-run"}, CtlText(as_json)).at("ids"),
                ElementsAre(id))
        << source[1];
  }
  const std::string none = CtlText({"txn", "list", "-g", "nobody", "--json"});
  EXPECT_EQ(CtlJson({"txn", "rollback", "-f", "-", "--yes"}, none).at("done"), 0);
  EXPECT_THAT(Undecided(), ElementsAre(id, other));
}

TEST_F(CtlTransactions, ACheckDuringAPausePromisesNoAnswer) {
  const std::string id = SendHalf();
  CtlText({"producer", "pause", "shop"});
  EXPECT_THAT(CtlText({"txn", "check", id}), HasSubstr("until check-backs are resumed"));
  EXPECT_THAT(Ctl({"txn", "check", "--all", "-y"}).err, HasSubstr("check-backs are resumed: 1"));
}

TEST_F(CtlTransactions, ChecksAndCountsGoByReasonAndLeaveOpenTransactionsAlone) {
  SendHalf();
  SendHalf("orders", "support");
  Producer producer = Connect();
  StagedTransaction open = producer.Begin();
  ASSERT_TRUE(open.Send({.topic = "orders"}).ok());
  ASSERT_TRUE(open.Flush().ok());

  const Json summary = CtlJson({"txn", "check", "--group", "shop", "--yes"});
  EXPECT_EQ(summary.at("done"), 1);
  EXPECT_EQ(summary.at("left_alone"), 1);
  const Json counts = CtlJson({"txn", "count"});
  EXPECT_THAT(Each(counts, "wait_reason"), ElementsAre("no_checker", "open", "producer"));
  EXPECT_THAT(Each(counts, "group"), ElementsAre("shop", "shop", "support"));
  EXPECT_THAT(CtlText({"txn", "count", "-g", "support"}),
              AllOf(ContainsRegex("support +producer +1 "), Not(HasSubstr("shop"))));
  EXPECT_EQ(CtlJson({"txn", "rollback", "--wait-reason", "no_checker", "-y"}).at("done"), 1);
  EXPECT_TRUE(open.Commit().ok());
}

TEST_F(CtlTransactions, AnInterruptedOrCutOffRunAccountsForAllAndCanBeRepeated) {
  PrepareMany(3500);
  FaultProxy proxy(broker_.address());
  const Args commit =
      CtlCommand(proxy.address(), {"txn", "commit", "--all", "--json", "--timeout", "1m"});
  {
    const Terminal terminal(commit);
    ASSERT_TRUE(terminal.WaitFor("Commit 3500 transactions? [y/N]"));
    proxy.HoldReplies();
    terminal.Type("y\n");
    ASSERT_TRUE(terminal.WaitFor("[------------------------] 0 of 3500"));
    terminal.Type("\x03");
    ASSERT_TRUE(terminal.WaitFor("^C"));
    ASSERT_TRUE(WaitUntil([&] { return CountUndecided() == 2500; }));
    proxy.Heal();
    EXPECT_EQ(terminal.Wait(), 1);
    EXPECT_THAT(terminal.output(),
                AllOf(HasSubstr("\"done\": 1000"), HasSubstr("\"not_tried\": 2500"),
                      HasSubstr("interrupted")));
  }
  {
    const Terminal terminal(commit);
    ASSERT_TRUE(terminal.WaitFor("Commit 2500 transactions? [y/N]"));
    proxy.DiscardReplies();
    terminal.Type("y\n");
    ASSERT_TRUE(WaitUntil([&] { return CountUndecided() == 1500; }));
    proxy.Cut();
    EXPECT_EQ(terminal.Wait(), 3);
    EXPECT_THAT(terminal.output(),
                AllOf(HasSubstr("\"unknown\": 1000"), HasSubstr("\"not_tried\": 1500")));
  }
  EXPECT_EQ(CtlJson({"txn", "commit", "--all", "--yes"}).at("done"), 1500);
  EXPECT_EQ(CtlJson({"topic", "show", "orders"}).at("messages"), 3500);
}

TEST_F(CtlTransactions, FindTakesAKeyATransactionIdOrAMessageId) {
  const std::string plain = CtlJson({"send", "orders", "a", "--key", "order-17"}).at("id");
  const std::string half =
      CtlJson({"send", "orders", "b", "--key", "order-17", "--half", "-g", "shop"}).at("id");
  EXPECT_THAT(Each(CtlJson({"txn", "find", "order-17"}), "id"),
              ::testing::UnorderedElementsAre(half, plain));
  EXPECT_EQ(CtlJson({"txn", "find", "order-17", "--limit", "1"}).size(), 1);
  EXPECT_THAT(Each(CtlJson({"txn", "find", half + ".0"}), "state"), ElementsAre("pending"));
  CtlText({"txn", "rollback", half, "--yes", "--reason", "no such order"});
  EXPECT_THAT(CtlText({"txn", "find", half}), ContainsRegex("rolled_back .* no such order"));
  EXPECT_THAT(Ctl({"txn", "find", "order-1"}), FailsWith(1, "no transaction has"));
  EXPECT_THAT(Ctl({"txn", "show", "order-17"}), FailsWith(1, "txn find"));
}

TEST_F(CtlTransactions, AConflictIsListedAndItsMessagesAreResentOnce) {
  Producer producer = Connect();
  Prepared half = producer.Prepare({.topic = "orders", .body = "paid"}).value();
  const std::string id = half.id();
  EXPECT_THAT(Ctl({"txn", "resend", id, "--yes"}), FailsWith(1, "undecided"));
  CtlText({"txn", "rollback", id, "--yes"});
  ASSERT_FALSE(half.Commit().ok());
  EXPECT_THAT(CtlText({"txn", "conflicts"}), ContainsRegex(id + " .* producer .* rolled_back "));

  CtlText({"txn", "dismiss", id, "--yes", "--reason", "refunded"});
  EXPECT_EQ(CtlJson({"txn", "conflicts"}).at(0).at("dismissal").at("detail"), "refunded");

  EXPECT_THAT(Ctl({"txn", "resend", id}), FailsWith(1, "[y/N]"));
  const Json resent = CtlJson({"txn", "resend", id}, "y\n");
  EXPECT_EQ(CtlJson({"txn", "resend", id, "--yes"}).at("repeated"), true);
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("paid"));
  EXPECT_THAT(Each(CtlJson({"txn", "conflicts"}), "resent_as"),
              ElementsAre(resent.at("resent_as")));
}

TEST_F(CtlTransactions, ExportGivesEveryBodyWhole) {
  const std::vector<std::string> bodies = {
      std::string(700 << 10, '\xff'), std::string("a\0\x1b", 3), std::string(700 << 10, 'b'), ""};
  Producer producer = Connect();
  StagedTransaction staged = producer.Begin();
  for (const std::string& body : bodies)
    ASSERT_TRUE(staged.Send({.topic = "orders", .body = body}).ok());
  const std::string id = staged.Prepare().value().id();
  const auto bodies_of = [](const Json& messages) {
    std::vector<std::string> all;
    for (const Json& message : messages) {
      all.push_back(message.value("body", ""));
      if (!message.contains("body"))
        absl::Base64Unescape(message.value("body_base64", ""), &all.back());
    }
    return all;
  };
  EXPECT_TRUE(bodies_of(Json::parse(CtlText({"txn", "export", "--all"}))) == bodies);
  CtlText({"txn", "rollback", id, "--yes"});
  EXPECT_EQ(CtlText({"txn", "export", id + ".1", "--raw"}), bodies[1]);
  EXPECT_THAT(Ctl({"txn", "export", id + ".4", "--raw"}), FailsWith(1, "does not exist"));
  CtlText({"send", "orders", "--cloudevents"}, CtlText({"txn", "export", id, "--cloudevents"}));
  EXPECT_TRUE(bodies_of(ReceiveAll()) == bodies);

  const ProcessResult partly =
      Ctl({"txn", "export", "-f", "-"}, "0123456789abcdef-7\n" + SendHalf());
  EXPECT_EQ(partly.exit_code, 1);
  EXPECT_THAT(partly.err, HasSubstr("0123456789abcdef-7"));
  EXPECT_THAT(Each(Json::parse(partly.out), "state"), ElementsAre("pending"));
}

TEST_F(CtlTransactions, ShowTellsARecalledOrReleasedMessageFromAHeldOne) {
  const std::string recalled = CtlJson({"send", "orders", "a", "--delay", "1h"}).at("id");
  EXPECT_THAT(CtlText({"txn", "show", recalled}), HasSubstr("(held for"));
  CtlText({"recall", recalled});
  EXPECT_THAT(CtlText({"txn", "show", recalled}),
              AllOf(HasSubstr("(recalled"), Not(HasSubstr("held"))));

  const std::string first =
      CtlJson({"send", "orders", "a", "--ordering-key", "k", "--half", "-g", "shop"}).at("id");
  const std::string behind = CtlJson({"send", "orders", "b", "--ordering-key", "k"}).at("id");
  CtlText({"txn", "commit", first, "--yes"});
  EXPECT_TRUE(WaitUntil([&] {
    return CtlText({"txn", "show", behind}).find("(released after") != std::string::npos;
  }));
}

}  // namespace
}  // namespace escrow::testing
