#include "tests/broker/core/xa_fixture.h"

namespace escrow::testing {
namespace {

TEST_F(XaTest, APreparedBranchOutlastsItsConnectionTimeAndTheLogAndIsNeverChecked) {
  const std::string id = PrepareWithWork();
  Disconnect(manager.session);
  OutliveTheLog();
  Producer next = Register("shop");
  Advance(100h);
  OutliveTheLog();
  next = Register("shop");
  Advance(1h);
  EXPECT_THAT(TakeChecks(next), IsEmpty());
  EXPECT_EQ(Info(id).wait_reason(), v1::WAIT_REASON_MANAGER);
  EXPECT_EQ(Info(id).branch(), "7:6731:71");
  EXPECT_EQ(Effects(), "undecided");
  EXPECT_THAT(Recover(), ElementsAre("g1"));
  EXPECT_EQ(XaAs("", "COMMIT").xa().code(), kXaOk);
  EXPECT_EQ(Effects(), "committed");
  EXPECT_EQ(Info(id).decision().decider(), v1::DECIDER_MANAGER);
}

TEST_F(XaTest, ABranchWithoutWorkIsReadOnlyAndHasNoSecondPhase) {
  Xa("START");
  Xa("END", kTmSuccess);
  EXPECT_EQ(Xa("PREPARE"), kXaRdOnly);
  EXPECT_EQ(Xa("COMMIT"), kXaErNota);
  EXPECT_EQ(Call("get_status {}").get_status().undecided(), 0);
}

TEST_F(XaTest, JoinedSessionsShareABranchThatIsIdleOnlyWhenAllHaveEnded) {
  Producer second = Register("shop");
  Xa("START");
  EXPECT_THAT(WorkAs(second.NextId(), Sending("early")),
              IsRefused(v1::Error::INVALID_ARGUMENT, "join"));
  Xa(second, "START", kTmJoin);
  Work(Sending("a"));
  WorkAs(second.NextId(), Sending("b"));
  Xa("END", kTmSuccess);
  EXPECT_THAT(Work(Sending("late")), IsRefused(v1::Error::INVALID_ARGUMENT, "not active"));
  EXPECT_EQ(Xa("PREPARE"), kXaErProto);
  Xa(second, "END", kTmSuspend);
  EXPECT_THAT(WorkAs(second.NextId(), Sending("suspended")),
              IsRefused(v1::Error::INVALID_ARGUMENT, "resume"));
  Xa(second, "END", kTmSuccess);
  EXPECT_EQ(Xa("COMMIT", kTmOnePhase), kXaOk);
  EXPECT_THAT(Drain("g", "out"), ElementsAre("a", "b"));
}

TEST_F(XaTest, EachCallCanBeRepeatedAndALateOneLandsNowhere) {
  const auto twice = [&](const auto& call) {
    const std::string id = manager.NextId();
    for (int i = 0; i < 2; ++i) {
      const v1::Reply reply = call(id);
      EXPECT_THAT(reply, IsAccepted());
      EXPECT_EQ(reply.xa().code(), kXaOk);
      OutliveTheLog();
    }
  };
  twice([&](const std::string& id) {
    return Call("xa { id: '$0' verb: START timeout_ms: 86400000 $1 }", id, xid);
  });
  const std::string overtaken = manager.NextId();
  twice([&](const std::string& id) { return WorkAs(id, Sending("once")); });
  EXPECT_THAT(WorkAs(overtaken, Sending("late")), IsRefused(v1::Error::STALE_ID, "overtaken"));
  twice([&](const std::string& id) { return XaAs(id, "END", kTmSuccess); });
  twice([&](const std::string& id) { return XaAs(id, "PREPARE"); });
  const std::string commit = manager.NextId();
  XaAs(commit, "COMMIT");
  Restart();
  EXPECT_EQ(XaAs(commit, "COMMIT").xa().code(), kXaOk);
  EXPECT_THAT(Drain("g", "out"), ElementsAre("once"));
}

TEST_F(XaTest, AnotherCallUnderTheLastIdIsNoRepeat) {
  const std::string id = manager.NextId();
  XaAs(id, "START");
  OutliveTheLog();
  EXPECT_THAT(WorkAs(id, Sending("a")), IsRefused(v1::Error::INVALID_ARGUMENT, "new sequence"));
  EXPECT_THAT(XaAs(id, "END", kTmSuccess), IsRefused(v1::Error::INVALID_ARGUMENT, "new sequence"));
  UseXid("another");
  EXPECT_THAT(XaAs(id, "START"), IsRefused(v1::Error::INVALID_ARGUMENT, "new sequence"));
}

TEST_F(XaTest, ARepeatedPrepareOfAFailedBranchIsNeverOk) {
  StartWithWork();
  Xa("END", kTmFail);
  const std::string id = manager.NextId();
  EXPECT_EQ(XaAs(id, "PREPARE").xa().code(), kXaRbRollback);
  EXPECT_EQ(XaAs(id, "PREPARE").xa().code(), kXaErNota);
}

TEST_F(XaTest, TheTimeOutRunsFromTheStartWhateverIsAdded) {
  Call("xa { id: '$0' verb: START timeout_ms: 10000 $1 }", manager.NextId(), xid);
  Advance(9s);
  EXPECT_THAT(Work(Sending("a")), IsAccepted());
  Restart();
  Advance(1s);
  EXPECT_THAT(Work(Sending("b")), IsRefused(v1::Error::CONFLICT, "timed out"));
  Advance(59min);
  EXPECT_EQ(Xa("END", kTmSuccess), kXaRbTimeout);
  Advance(1min);
  EXPECT_THAT(Call("list_branches {}").list_branches().branches(), IsEmpty());
  EXPECT_THAT(Drain("g", "out"), IsEmpty());
}

TEST_F(XaTest, ALostConnectionRollsBackOnlyTheBranchesThatItHadNotEnded) {
  StartWithWork();
  Xa("END", kTmSuspend);
  UseXid("ended");
  Xa("START");
  Xa("END", kTmSuccess);
  Disconnect(manager.session);
  manager = Register("shop");
  EXPECT_EQ(Xa("PREPARE"), kXaRdOnly);
  UseXid("g1");
  EXPECT_EQ(Effects(), "rolled back");
  EXPECT_EQ(Xa("PREPARE"), kXaRbCommFail);
}

TEST_F(XaTest, AHeuristicOutcomeSaysWhoAndWhyUntilItIsForgotten) {
  const std::string id = PrepareWithWork();
  EXPECT_THAT(Force(id, "FORGET"), IsRefused(v1::Error::INCOMPLETE, "prepared"));
  EXPECT_FALSE(Force(id, "ROLLBACK").force_branch().repeated());
  EXPECT_TRUE(Force(id, "ROLLBACK").force_branch().repeated());
  EXPECT_THAT(Force(id, "COMMIT"), IsRefused(v1::Error::CONFLICT, "operator 'ops'"));
  Advance(100h);
  OutliveTheLog();
  for (int i = 0; i < 3; ++i) {
    const v1::XaResponse told = XaAs("", "COMMIT").xa();
    EXPECT_EQ(told.code(), kXaHeurRb);
    EXPECT_THAT(told.detail(), ::testing::ContainsRegex("operator 'ops' at .*'outage'"));
  }
  const v1::BranchInfo branch = Branch(id);
  EXPECT_TRUE(branch.contested());
  EXPECT_EQ(branch.messages() + branch.acks(), 2);
  EXPECT_THAT(Force(branch.name(), "FORGET"), IsAccepted());
  EXPECT_THAT(Recover(), IsEmpty());
  EXPECT_THAT(Force(id, "FORGET"), IsRefused(v1::Error::TRANSACTION_NOT_FOUND, "finished"));
}

TEST_F(XaTest, TheHistoryHasTheVoteOneConflictAndWhoForgot) {
  const std::string id = PrepareWithWork();
  Force(id, "COMMIT");
  Xa("ROLLBACK");
  Xa("ROLLBACK");
  Force(id, "FORGET");
  using Event = v1::TransactionEvent;
  const v1::GetTransactionResponse shown =
      Call("get_transaction { id: '$0' }", id).get_transaction();
  std::vector<Event::Kind> kinds;
  for (const Event& event : shown.history()) kinds.push_back(event.kind());
  ASSERT_THAT(kinds, ElementsAre(Event::PREPARED, Event::VOTED, Event::COMMITTED, Event::CONFLICT,
                                 Event::FORGOTTEN));
  EXPECT_EQ(shown.history(4).by() + " " + shown.history(4).detail(), "ops outage");
}

TEST_F(XaTest, AnOperatorCanOnlyRollBackABranchThatIsNotPrepared) {
  const std::string id = StartWithWork();
  EXPECT_THAT(Force(id, "COMMIT"), IsRefused(v1::Error::INCOMPLETE, "not prepared"));
  EXPECT_EQ(Force(id, "ROLLBACK").force_branch().branch().state(), v1::BRANCH_STATE_ROLLBACK_ONLY);
  EXPECT_EQ(Xa("END", kTmSuccess), kXaRbRollback);
  EXPECT_THAT(Recover(), IsEmpty());
}

TEST_F(XaTest, NoOtherRuleReachesABranch) {
  const auto expect_refusals = [&](const std::string& id) {
    for (const char* command :
         {"decide { id: '$0' outcome: OUTCOME_ROLLBACK }",
          "decide { id: '$0' outcome: OUTCOME_COMMIT operations: 2 }",
          "answer { id: '$0' outcome: OUTCOME_ROLLBACK }",
          "stage { id: '$0' staged_before: 2 then: COMMIT }",
          "prepare { id: '$0' messages { topic: 't' } }", "check_now { id: '$0' }",
          "force_decision { id: '$0' outcome: OUTCOME_ROLLBACK }"}) {
      EXPECT_THAT(Call(manager.session, command, id), IsRefused(v1::Error::INVALID_ARGUMENT, "XA"));
    }
  };
  const std::string id = StartWithWork();
  expect_refusals(id);
  Xa("END", kTmSuccess);
  Xa("PREPARE");
  expect_refusals(id);
  EXPECT_EQ(Effects(), "undecided");
}

TEST_F(XaTest, BadFlagsAndXidsChangeNothing) {
  StartWithWork();
  EXPECT_EQ(Xa("END", kTmSuccess | kTmAsync), kXaErAsync);
  for (const auto& [verb, flags] :
       std::vector<std::pair<std::string, std::uint32_t>>{{"START", kTmJoin | kTmResume},
                                                          {"START", kTmSuccess},
                                                          {"END", 0},
                                                          {"END", kTmSuccess | kTmFail},
                                                          {"END", kTmSuspend | kTmMigrate},
                                                          {"PREPARE", kTmOnePhase},
                                                          {"COMMIT", kTmJoin},
                                                          {"ROLLBACK", kTmNoWait},
                                                          {"FORGET", 1},
                                                          {"VERB_UNSPECIFIED", 0}}) {
    EXPECT_EQ(Xa(verb, flags), kXaErInval) << verb << " " << flags;
  }
  const std::string too_long(65, 'x');
  for (const std::string& bad :
       {std::string("format_id: -1 global_id: 'g'"), std::string("qualifier: 'q'"),
        "global_id: '" + too_long + "'", "global_id: 'g' qualifier: '" + too_long + "'"}) {
    xid = "xid { " + bad + " }";
    EXPECT_EQ(Xa("START"), kXaErInval) << bad;
  }
  UseXid("unknown");
  EXPECT_EQ(Xa("ROLLBACK"), kXaErNota);
  EXPECT_EQ(Branch("7:6731:71").state(), v1::BRANCH_STATE_ACTIVE);
  EXPECT_EQ(Effects(), "undecided");
}

TEST_F(XaTest, AllThreePartsOfAnXidCountByteForByte) {
  for (const char* parts :
       {R"(global_id: 'a\0' qualifier: 'b')", R"(global_id: 'a' qualifier: '\0b')",
        R"(global_id: 'a\0b')", R"(format_id: 1 global_id: 'a\0b')"}) {
    xid = absl::StrCat("xid { ", parts, " }");
    EXPECT_EQ(Xa("START", kTmNoWait), kXaOk) << parts;
  }
  const v1::ListBranchesResponse page = Call("list_branches { page_size: 3 }").list_branches();
  EXPECT_THAT(page.branches(), SizeIs(3));
  EXPECT_THAT(
      Call("list_branches { page_token: '$0' }", page.next_page_token()).list_branches().branches(),
      SizeIs(1));
}

TEST_F(XaTest, AtTheLimitsNoBranchBeginsAndPreparedOnesFinish) {
  options.core.max_branches = 1;
  Restart();
  PrepareWithWork();
  UseXid("g2");
  EXPECT_EQ(Xa("START"), kXaErRmErr);
  options.core.max_operations = options.core.max_pending = options.core.max_held = 1;
  Restart();
  UseXid("g1");
  EXPECT_EQ(Xa("COMMIT"), kXaOk);
  EXPECT_EQ(Effects(), "committed");
}

}  // namespace
}  // namespace escrow::testing
