#include "absl/strings/escaping.h"
#include "absl/strings/substitute.h"
#include "tests/broker/host/wire_client.h"
#include "tests/support/xa_codes.h"
#include "tests/tools/escrowctl/data_fixture.h"

namespace escrow::testing {
namespace {

using ::testing::Contains;

struct Branch {
  std::string xid;
  std::string name;
  std::string transaction;
};

// The test is the transaction manager.
class CtlXa : public DataTest {
 protected:
  std::string NextId() {
    if (producer_.empty()) {
      producer_ = CallUnary(broker_.address(), &v1::Broker::Stub::Register, "group: 'shop'")
                      .response.producer_id();
    }
    return absl::StrCat(producer_, "-", ++sequence_);
  }

  int Xa(const std::string& verb, const Branch& branch, int flags = 0) {
    const auto answered =
        CallUnary(broker_.address(), &v1::Broker::Stub::Xa,
                  absl::Substitute("id: '$0' verb: $1 $2 flags: $3 timeout_ms: $4", NextId(), verb,
                                   branch.xid, flags, verb == "START" ? 3'600'000 : 0));
    EXPECT_TRUE(answered.status.ok()) << answered.status.error_message();
    return answered.response.code();
  }

  // Leaves it active, with one message for "orders".
  Branch Start(const std::string& global_id, const std::string& qualifier = "", int format = 1) {
    Branch branch = {
        .xid = absl::Substitute("xid { format_id: $0 global_id: '$1' qualifier: '$2' }", format,
                                absl::CEscape(global_id), absl::CEscape(qualifier)),
        .name = absl::StrCat(format, ":", absl::BytesToHexString(global_id), ":",
                             absl::BytesToHexString(qualifier))};
    EXPECT_EQ(Xa("START", branch), 0);
    branch.transaction = absl::StrCat(producer_, "-", sequence_);
    Work(branch);
    return branch;
  }

  void Work(const Branch& branch) {
    const auto worked =
        CallUnary(broker_.address(), &v1::Broker::Stub::XaWork,
                  absl::Substitute("id: '$0' $1 messages { topic: 'orders' body: 'in doubt' }",
                                   NextId(), branch.xid));
    EXPECT_TRUE(worked.status.ok()) << worked.status.error_message();
  }

  Branch Prepared(const Branch& branch) {
    EXPECT_EQ(Xa("END", branch, kTmSuccess), 0);
    EXPECT_EQ(Xa("PREPARE", branch), 0);
    return branch;
  }

  Json StateOf(const Branch& branch) const {
    return CtlJson({"xa", "show", branch.name}).at("state");
  }

 private:
  std::string producer_;
  int sequence_ = 0;
};

TEST_F(CtlXa, ListsBranchesByNameAndFiltersThem) {
  EXPECT_THAT(Ctl({"xa", "list"}).err, HasSubstr("no XA branch"));
  const Branch prepared = Prepared(Start("order-2", "db"));
  const Branch active = Start("order-1");

  const Json listed = CtlJson({"xa", "list"});
  ASSERT_THAT(Each(listed, "name"), ElementsAre(active.name, prepared.name));
  EXPECT_THAT(Each(listed, "state"), ElementsAre("active", "prepared"));
  EXPECT_THAT(Each(listed, "global_id_text"), ElementsAre("order-1", "order-2"));
  EXPECT_EQ(listed[0].at("prepared_at_ms"), nullptr);
  EXPECT_TRUE(listed[1].at("age_ms").is_number_integer());
  EXPECT_THAT(Each(CtlJson({"xa", "list", "--state", "prepared"}), "name"),
              ElementsAre(prepared.name));
  EXPECT_THAT(Each(CtlJson({"xa", "list", "--limit", "1"}), "name"), ElementsAre(active.name));
  EXPECT_THAT(Ctl({"xa", "list", "--limit", "1"}).err, HasSubstr("there are more"));
  EXPECT_THAT(Ctl({"xa", "list", "--limit", "2"}).err, IsEmpty());
  EXPECT_THAT(Ctl({"xa", "list", "--state", "done"}), FailsWith(2, "heuristic_commit"));
  EXPECT_THAT(CtlText({"xa", "list"}),
              AllOf(ContainsRegex("^TRANSACTION +STATE +GROUP +AGE +MESSAGES +ACKS +TEXT +NAME\n"),
                    ContainsRegex(prepared.transaction +
                                  " +prepared +shop .* 1 +0 +order-2 / db +" + prepared.name)));
}

TEST_F(CtlXa, ShowsMessagesAndHistoryByNameOrTransaction) {
  const Branch branch = Prepared(Start("order-17", "db", -2));
  const Json shown = CtlJson({"xa", "show", branch.name});
  EXPECT_EQ(shown.at("transaction_id"), branch.transaction);
  EXPECT_EQ(shown.at("format_id"), -2);
  EXPECT_THAT(Each(shown.at("transaction").at("messages"), "body"), ElementsAre("in doubt"));
  EXPECT_THAT(Each(shown.at("transaction").at("history"), "kind"),
              ElementsAre("prepared", "voted"));
  EXPECT_THAT(CtlText({"xa", "show", branch.transaction}),
              AllOf(ContainsRegex("Branch +" + branch.name), ContainsRegex("Global id +order-17"),
                    ContainsRegex("Body +in doubt"), ContainsRegex("Z +began .*Z +voted")));
}

TEST_F(CtlXa, BinaryXidIsShownOnlyInHex) {
  const Branch branch = Prepared(Start(std::string("\x1b[2J\0", 5), "\xff"));
  const Json shown = CtlJson({"xa", "show", "1:1b5b324a00:ff"});
  EXPECT_EQ(shown.at("global_id_text"), nullptr);
  EXPECT_EQ(shown.at("qualifier_text"), nullptr);
  const auto is_safe = AllOf(HasSubstr(branch.name), Not(HasSubstr("[2J")), Not(HasSubstr("\xff")));
  EXPECT_THAT(CtlText({"xa", "list"}), is_safe);
  EXPECT_THAT(CtlText({"xa", "show", branch.name}), is_safe);
  EXPECT_THAT(Ctl({"xa", "commit", branch.name}, "n\n").err, is_safe);
  broker_.Stop();
  EXPECT_THAT(Log({"dump"}).out, is_safe);
}

TEST_F(CtlXa, ForcedCommitIsReportedToTheManagerUntilItIsForgotten) {
  const Branch branch = Prepared(Start("order-17"));
  EXPECT_THAT(CtlText({"xa", "commit", branch.name, "--yes", "--reason", "as the database did"}),
              AllOf(HasSubstr(branch.name + " is committed."), HasSubstr("heuristic outcome")));
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("in doubt"));
  EXPECT_EQ(CtlJson({"xa", "commit", branch.name}).at("repeated"), true);
  EXPECT_THAT(Ctl({"xa", "rollback", branch.name}), FailsWith(1, "committed"));

  broker_.Kill();
  broker_.Start();
  EXPECT_EQ(Xa("ROLLBACK", branch), kXaHeurCom);
  const Json shown = CtlJson({"xa", "show", branch.name});
  EXPECT_EQ(shown.at("state"), "heuristic_commit");
  EXPECT_EQ(shown.at("contested"), true);
  EXPECT_EQ(shown.at("decision").at("reason"), "as the database did");
  EXPECT_THAT(shown.at("decision").at("by").get<std::string>(), HasSubstr("@"));
  EXPECT_THAT(CtlText({"xa", "list"}), HasSubstr("heuristic_commit (contested)"));

  EXPECT_THAT(Ctl({"xa", "forget", branch.name}, "n\n"), FailsWith(1, "will not hear"));
  EXPECT_EQ(CtlText({"xa", "forget", branch.name, "--reason", "mended"}, "y\n"),
            branch.name + " is forgotten.\n");
  EXPECT_EQ(Xa("COMMIT", branch), kXaErNota);
  EXPECT_THAT(Ctl({"xa", "show", branch.name}), FailsWith(1, branch.name));
  EXPECT_THAT(CtlText({"txn", "show", branch.transaction}), ContainsRegex("forgotten .*mended"));
}

TEST_F(CtlXa, StatusFollowsABranchFromDoubtUntilItIsForgotten) {
  const auto problems = [&] { return Each(CtlJson({"status"}).at("problems"), "code"); };
  const Branch branch = Prepared(Start("order-17"));
  EXPECT_THAT(CtlText({"status"}), ContainsRegex("XA branches +1: 1 in doubt, 0 heuristic"));
  CtlText({"xa", "rollback", branch.name, "--yes"});
  EXPECT_THAT(problems(), ElementsAre("heuristic"));
  EXPECT_EQ(Xa("COMMIT", branch), kXaHeurRb);
  EXPECT_THAT(problems(), ElementsAre("contested", "conflicts"));
  EXPECT_THAT(CtlText({"status"}), HasSubstr("1: 0 in doubt, 1 heuristic, 1 contested"));
  CtlText({"xa", "forget", branch.name, "--yes"});
  EXPECT_THAT(problems(), ElementsAre("conflicts"));
}

TEST_F(CtlXa, DecidingWarnsAndAsksFirst) {
  const Branch branch = Prepared(Start("order-17"));
  EXPECT_THAT(Ctl({"xa", "commit", branch.name}), FailsWith(1, "can break atomicity"));
  EXPECT_THAT(Ctl({"xa", "rollback", branch.name}, "n\n"), FailsWith(1, "--yes"));
  EXPECT_THAT(Ctl({"xa", "forget", branch.name, "--yes"}), FailsWith(1, "undecided"));
  EXPECT_EQ(StateOf(branch), "prepared");
  EXPECT_EQ(CtlJson({"xa", "rollback", branch.name}, "y\n").at("state"), "heuristic_rollback");
  EXPECT_EQ(Xa("COMMIT", branch), kXaHeurRb);
  EXPECT_THAT(ReceiveAll(), IsEmpty());
}

TEST_F(CtlXa, UnpreparedBranchCanOnlyBeRolledBackAndThatIsNotHeuristic) {
  const Branch branch = Start("order-17");
  EXPECT_THAT(Ctl({"xa", "commit", branch.name, "--yes"}), FailsWith(1, "not prepared"));
  EXPECT_EQ(CtlText({"xa", "rollback", branch.name, "--yes"}), branch.name + " is rolled back.\n");
  EXPECT_EQ(StateOf(branch), "rollback_only");
  EXPECT_EQ(CtlJson({"xa", "forget", branch.name, "--yes"}).at("forgotten"), true);
  EXPECT_THAT(CtlJson({"xa", "list"}), IsEmpty());
}

TEST_F(CtlXa, UnknownBranchIsNotFound) {
  for (const char* verb : {"show", "commit", "rollback", "forget"}) {
    EXPECT_THAT(Ctl({"xa", verb, "1:abcd:"}), FailsWith(1, "1:abcd:"));
    EXPECT_THAT(Ctl({"xa", verb, "nonsense"}), FailsWith(1, "nonsense"));
    EXPECT_THAT(Ctl({"xa", verb}), FailsWith(2, "BRANCH is required"));
  }
}

TEST_F(CtlXa, TxnCommandsShowABranchAndLeaveDecidingItToXa) {
  const Branch branch = Prepared(Start("order-17"));
  const Json listed = CtlJson({"txn", "list"});
  EXPECT_THAT(Each(listed, "wait_reason"), ElementsAre("manager"));
  EXPECT_THAT(Each(listed, "branch"), ElementsAre(branch.name));
  for (const char* verb : {"commit", "rollback", "check"}) {
    EXPECT_THAT(Ctl({"txn", verb, branch.transaction}), FailsWith(1, "escrowctl xa"));
  }
  EXPECT_THAT(CtlText({"txn", "show", branch.transaction}),
              ContainsRegex("XA branch +" + branch.name));

  EXPECT_EQ(Xa("COMMIT", branch), 0);
  EXPECT_THAT(CtlText({"txn", "show", branch.transaction}),
              AllOf(HasSubstr("\nBegan "), Not(HasSubstr("\nPrepared ")), HasSubstr("by manager")));
  EXPECT_THAT(CtlText({"txn", "show", SendHalf()}), HasSubstr("\nPrepared "));
}

TEST_F(CtlXa, HeuristicBranchIsShownAfterRetentionHasRemovedItsTransaction) {
  RestartSmall();
  const Branch branch = Prepared(Start("order-17"));
  CtlText({"xa", "rollback", branch.name, "--yes"});
  TurnOver();
  const Json shown = CtlJson({"xa", "show", branch.name});
  EXPECT_EQ(shown.at("state"), "heuristic_rollback");
  EXPECT_EQ(shown.at("transaction"), nullptr);
  EXPECT_THAT(CtlText({"xa", "show", branch.name}), HasSubstr("Retention has removed"));
}

TEST_F(CtlXa, RestoreKeepsPreparedBranchesAndCommitsNoPartOfAnother) {
  const Branch prepared = Prepared(Start("prepared"));
  const Branch growing = Start("growing");
  const fs::path backup = scratch_.path() / "backup";
  CtlText({"backup", backup});
  Work(growing);

  broker_.Stop();
  ReplaceDirectory(broker_.data_dir(), backup);
  Restart({});
  EXPECT_THAT(CtlText({"xa", "show", growing.name}), HasSubstr("a restore or repair"));
  EXPECT_EQ(Xa("END", growing, kTmSuccess), kXaRbRollback);
  EXPECT_EQ(Xa("PREPARE", growing), kXaRbRollback);
  EXPECT_EQ(Xa("COMMIT", prepared), 0);
  EXPECT_THAT(Bodies(), ElementsAre("in doubt"));

  CtlText({"resume"});
  const Branch later = Start("later");
  Restart({});
  EXPECT_EQ(StateOf(later), "active");
}

TEST_F(CtlXa, RepairThatCutsTheLogNamesTheBranchesAndLeavesEachWithItsTransaction) {
  const Branch committed = Prepared(Start("committed"));
  const Branch voted = Start("voted");
  EXPECT_EQ(Xa("END", voted, kTmSuccess), 0);
  const Branch gone = Start("gone");
  EXPECT_EQ(Xa("PREPARE", voted), 0);
  EXPECT_EQ(Xa("COMMIT", committed), 0);
  broker_.Stop();
  EXPECT_EQ(LogJson({"verify"}).at("needs_repair"), false);
  // The record of its start, which shares a batch with that of its transaction.
  Spoil(PositionOf("branched", gone.name));

  const Json cut = LogJson({"repair", "--yes"}).at("plan").at("cut");
  EXPECT_THAT(cut.at("branches"), Contains(committed.name));
  EXPECT_THAT(cut.at("branches"), Contains(voted.name));
  Restart({});
  const Json branches = CtlJson({"xa", "list"});
  EXPECT_THAT(Each(CtlJson({"txn", "list"}), "id"), ElementsAre(committed.transaction));
  EXPECT_THAT(Each(branches, "transaction_id"),
              ElementsAre(committed.transaction, voted.transaction));
  EXPECT_EQ(StateOf(committed), "prepared");
  EXPECT_EQ(StateOf(voted), "rollback_only");
  EXPECT_EQ(CtlJson({"txn", "show", voted.transaction}).at("state"), "rolled_back");
}

TEST_F(CtlXa, RepairBeforeTheLastCheckpointKeepsAPreparedBranchWhole) {
  const Branch branch = Prepared(Start("order-17"));
  PassCheckpoint();
  Send("last");
  broker_.Stop();
  for (const auto position : {PositionOf("branched", branch.name), PositionOf("staged", "halves"),
                              PositionOf("op", branch.transaction)}) {
    Spoil(position);
  }

  EXPECT_EQ(LogJson({"repair", "--yes"}).at("plan").at("cut"), nullptr);
  RestartSmall();
  CtlText({"resume"});
  TurnOver();
  EXPECT_EQ(StateOf(branch), "prepared");
  CtlText({"xa", "commit", branch.name, "--yes"});
  EXPECT_THAT(Each(ReceiveAll(), "body"), Contains("in doubt"));
}

}  // namespace
}  // namespace escrow::testing
