#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class CheckBackTest : public BrokerTest {
 protected:
  // Answers each check like this as time passes, and counts them.
  std::size_t AnswerFor(core::Millis duration, const Producer& producer, v1::Outcome outcome) {
    std::size_t answered = 0;
    for (core::Millis passed{}; passed < duration; passed += 1s) {
      Advance(1s);
      for (auto checks = TakeChecks(producer); !checks.empty(); checks = TakeChecks(producer)) {
        for (const v1::Check& check : checks)
          Answer(producer, check.id(), outcome, "database down");
        answered += checks.size();
      }
    }
    return answered;
  }
};

TEST_F(CheckBackTest, TheOwnerIsAskedFirstWhenItsTimeHasCome) {
  const Producer colleague = Register("shop");
  Producer owner = Register("shop");
  const std::string id = Prepare(owner, "a");
  Advance(5999ms);
  EXPECT_THAT(TakeChecks(owner), IsEmpty());
  EXPECT_EQ(Info(id).wait_reason(), v1::WAIT_REASON_PRODUCER);
  Advance(1ms);
  const auto checks = TakeChecks(owner);
  ASSERT_THAT(checks, SizeIs(1));
  EXPECT_EQ(checks[0].messages(0).message().body(), "a");
  EXPECT_THAT(TakeChecks(colleague), IsEmpty());
  EXPECT_EQ(Info(id).wait_reason(), v1::WAIT_REASON_ASKING);
  EXPECT_THAT(Answer(owner, id, v1::OUTCOME_COMMIT), IsAccepted());
  EXPECT_EQ(Info(id).decision().decider(), v1::DECIDER_CHECK);
  EXPECT_THAT(Drain(), ElementsAre("a"));
}

TEST_F(CheckBackTest, NoCheckIsSpentOnNobodyAndAnotherGroupIsNeverAsked) {
  Producer owner = Register("shop");
  const Producer stranger = Register("bank");
  const std::string id = Prepare(owner, "a");
  Disconnect(owner.session);
  Advance(24h);
  EXPECT_THAT(TakeChecks(stranger), IsEmpty());
  EXPECT_THAT(Answer(stranger, id, v1::OUTCOME_ROLLBACK),
              IsRefused(v1::Error::INVALID_ARGUMENT, "group shop"));
  EXPECT_EQ(Info(id).checks(), 0);
  EXPECT_EQ(Info(id).wait_reason(), v1::WAIT_REASON_NO_CHECKER);
  EXPECT_THAT(TakeChecks(Register("shop")), SizeIs(1)) << "at once, though it never sent";
}

TEST_F(CheckBackTest, SilenceOrADisconnectPassesTheCheckOn) {
  Producer silent = Register("shop");
  const Producer leaving = Register("shop");
  const Producer last = Register("shop");
  Prepare(silent, "a");
  Advance(6s + options.core.check_timeout);
  EXPECT_THAT(TakeChecks(silent), SizeIs(1));
  EXPECT_THAT(TakeChecks(leaving), SizeIs(1));
  Disconnect(leaving.session);
  EXPECT_EQ(TakeChecks(last).at(0).attempt(), 1) << "it is still the same check";
}

TEST_F(CheckBackTest, SilenceBacksOffAlikeHoweverManyAreConnected) {
  for (const std::size_t count : {1, 2, 10}) {
    std::vector<Producer> producers(count);
    for (Producer& each : producers) each = Register("shop" + std::to_string(count));
    const std::string id = Prepare(producers[0], "a");
    Advance(12min);
    EXPECT_EQ(Info(id).state(), v1::TRANSACTION_STATE_PENDING) << count;
    for (int i = 0; i < 120 && Info(id).state() == v1::TRANSACTION_STATE_PENDING; ++i) Advance(1s);
    std::size_t asked = 0;
    for (const Producer& each : producers) {
      const std::size_t own = TakeChecks(each).size();
      EXPECT_GT(own, 0);
      asked += own;
    }
    EXPECT_EQ(Info(id).checks(), 15);
    EXPECT_EQ(asked, 15 + count - 1) << "only the first check goes to all";
  }
}

TEST_F(CheckBackTest, AHungInstanceCostsEachCheckOneTimeOutAtMost) {
  Producer hung = Register("shop");
  const Producer healthy = Register("shop");
  const std::string id = Prepare(hung, "a");
  const std::size_t answered = AnswerFor(5min, healthy, v1::OUTCOME_UNSPECIFIED);
  EXPECT_EQ(answered, 8);
  EXPECT_EQ(Info(id).checks(), answered);
  EXPECT_THAT(TakeChecks(hung), SizeIs(4));
}

TEST_F(CheckBackTest, ABacklogPassesAHungInstanceWithoutBackingOff) {
  Producer hung = Register("shop", 4);
  const Producer healthy = Register("shop", 4);
  for (int i = 0; i < 100; ++i) Prepare(hung, "a");
  EXPECT_EQ(AnswerFor(6s + 2 * options.core.check_timeout, healthy, v1::OUTCOME_COMMIT), 100);
}

TEST_F(CheckBackTest, NoColleagueIsAskedWhileTheSendersWorkIsRunning) {
  Producer sender = Register("shop", 2);
  const Producer colleague = Register("shop");
  for (int i = 0; i < 10; ++i) Prepare(sender, "slow");
  std::size_t answered = 0;
  for (int second = 0; second < 60; ++second) {
    Advance(1s);
    for (auto checks = TakeChecks(sender); !checks.empty(); checks = TakeChecks(sender)) {
      for (const v1::Check& check : checks)
        Call(sender.session, "answer { id: '$0' running: true }", check.id());
      answered += checks.size();
    }
  }
  EXPECT_EQ(answered, 40);
  EXPECT_THAT(TakeChecks(colleague), IsEmpty());
  Disconnect(sender.session);
  EXPECT_EQ(AnswerFor(1min, colleague, v1::OUTCOME_ROLLBACK), 10);
}

TEST_F(CheckBackTest, ASenderHasTimeToReconnectBeforeAColleagueIsAsked) {
  Producer sender = Register("shop");
  Prepare(sender, "slow");
  Advance(5900ms);
  Restart();
  const Producer colleague = Register("shop");
  Advance(1s);
  sender = Register("shop", 16, sender.id);
  Advance(1s);
  ASSERT_THAT(TakeChecks(sender), SizeIs(1));
  Disconnect(sender.session);
  Advance(1999ms);
  EXPECT_THAT(TakeChecks(colleague), IsEmpty());
  Advance(1ms);
  EXPECT_THAT(TakeChecks(colleague), SizeIs(1));
}

TEST_F(CheckBackTest, IntervalsDoubleUpToAMinuteAndSurviveARestart) {
  Producer producer = Register("shop");
  const std::string id = Prepare(producer, "a");
  Advance(6s);
  for (const core::Millis interval : {5s, 10s, 20s, 40s, 60s, 60s}) {
    ASSERT_THAT(TakeChecks(producer), SizeIs(1));
    Answer(producer, id, v1::OUTCOME_UNSPECIFIED, "lock time-out");
    Restart();
    producer = Register("shop");
    EXPECT_THAT(Info(id).why(), HasSubstr("lock time-out"));
    Advance(interval - 1ms);
    EXPECT_THAT(TakeChecks(producer), IsEmpty());
    Advance(1ms);
  }
}

TEST_F(CheckBackTest, AParkedTransactionStaysInvisibleAndOpenAndCostsNoLog) {
  Producer producer = Register("shop");
  const std::string id = Prepare(producer, "a");
  AnswerFor(15min, producer, v1::OUTCOME_UNSPECIFIED);
  const std::uint64_t bytes = LogBytes();
  EXPECT_GT(AnswerFor(5min, producer, v1::OUTCOME_UNSPECIFIED), 0) << "it is still probed";
  EXPECT_EQ(LogBytes(), bytes);
  Restart();
  EXPECT_EQ(Info(id).state(), v1::TRANSACTION_STATE_PARKED);
  EXPECT_EQ(Info(id).checks(), 15);
  EXPECT_THAT(Info(id).why(), HasSubstr("database down"));
  EXPECT_THAT(Drain(), IsEmpty());
  EXPECT_THAT(Commit(id), IsAccepted());
  EXPECT_THAT(Drain(), ElementsAre("a"));
}

TEST_F(CheckBackTest, AParkedTransactionCountsAsParkedWhileChecksArePaused) {
  options.core.max_checks = 1;
  Restart();
  Producer producer = Register("shop");
  const std::string id = Prepare(producer, "a");
  AnswerFor(10s, producer, v1::OUTCOME_UNSPECIFIED);
  Prepare(producer, "b");
  Call("set_pause { checks: true }");
  const auto counts = Call("count_transactions {}").count_transactions().counts();
  ASSERT_THAT(counts, SizeIs(2));
  EXPECT_EQ(counts[0].reason(), v1::WAIT_REASON_PARKED);
  EXPECT_EQ(counts[1].reason(), v1::WAIT_REASON_PAUSED);
  EXPECT_THAT(Info(id).why(), HasSubstr("check-backs are paused"));
}

TEST_F(CheckBackTest, ParkedTransactionsAreProbedAFewAtATimeAndDrainOnceAnswersReturn) {
  options.core.max_checks = 1;
  Restart();
  Producer producer = Register("shop");
  for (int i = 0; i < 300; ++i) Prepare(producer, "a");
  AnswerFor(10s, producer, v1::OUTCOME_UNSPECIFIED);
  EXPECT_LE(AnswerFor(1min, producer, v1::OUTCOME_UNSPECIFIED), 20);
  EXPECT_EQ(AnswerFor(16s, producer, v1::OUTCOME_COMMIT), 300);
  EXPECT_THAT(Drain(), SizeIs(300));
}

TEST_F(CheckBackTest, ExhaustedChecksRollBackOnlyIfAskedTo) {
  options.core = {.max_checks = 2, .roll_back_when_exhausted = true};
  Restart();
  Producer producer = Register("shop");
  const std::string id = Prepare(producer, "a");
  EXPECT_EQ(AnswerFor(1min, producer, v1::OUTCOME_UNSPECIFIED), 2);
  EXPECT_THAT(Commit(id), IsRefused(v1::Error::CONFLICT, "rolled back by the broker"));
}

TEST_F(CheckBackTest, AnOperatorCanHaveACheckMadeNow) {
  Producer producer = Register("shop");
  const std::string id = Prepare(producer, "a");
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(Call("check_now { id: '$0' }", id).check_now().checkers(), 1);
    EXPECT_THAT(TakeChecks(producer), SizeIs(1));
  }
  Answer(producer, id, v1::OUTCOME_ROLLBACK);
  EXPECT_THAT(Call("check_now { id: '$0' }", id), IsRefused(v1::Error::CONFLICT, "rolled back"));
}

TEST_F(CheckBackTest, AStormIsCappedCostsFewBytesAndDelaysNoOtherGroup) {
  Producer stormy = Register("shop", 8);
  Producer calm = Register("bank");
  for (int i = 0; i < 50; ++i) Prepare(stormy, std::string(10'000, 'x'));
  Prepare(calm, "a");
  const std::uint64_t bytes = LogBytes();
  Advance(6s);
  EXPECT_THAT(TakeChecks(stormy), SizeIs(8));
  EXPECT_THAT(TakeChecks(calm), SizeIs(1));
  EXPECT_LT(LogBytes() - bytes, 9 * 100);
}

TEST_F(CheckBackTest, OneDamagedHalfIsReportedByIdAndTheOthersSettle) {
  Producer producer = Register("shop");
  const std::string damaged = Prepare(producer, "unlucky");
  for (int i = 0; i < 99; ++i) Prepare(producer, "sound");
  DamageText("unlucky");
  Restart();
  EXPECT_EQ(AnswerFor(10s, Register("shop"), v1::OUTCOME_COMMIT), 99);
  EXPECT_THAT(Drain(), SizeIs(99));
  EXPECT_EQ(Info(damaged).wait_reason(), v1::WAIT_REASON_DAMAGED);
  EXPECT_THAT(Info(damaged).why(), HasSubstr(".log at offset"));
}

TEST_F(CheckBackTest, AJumpOfTheWallClockNeitherFiresNorStallsACheck) {
  Producer producer = Register("shop");
  Prepare(producer, "a");
  now.wall_ms += 86'400'000;
  Advance(1s);
  EXPECT_THAT(TakeChecks(producer), IsEmpty());
  now.wall_ms -= 5 * 86'400'000;
  Restart();
  producer = Register("shop");
  Advance(6s);
  EXPECT_THAT(TakeChecks(producer), SizeIs(1));
}

}  // namespace
}  // namespace escrow::testing
