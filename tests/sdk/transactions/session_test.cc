#include "escrow/pipeline.h"
#include "tests/sdk/transactions/fixture.h"

namespace escrow::testing {
namespace {

using SessionTest = WholeTest;

constexpr std::chrono::milliseconds kNoWait(0);

TEST_F(SessionTest, RollbackGivesMessagesBackOrKeepsThemAndCommitNeedsATransaction) {
  Feed("a");
  auto session = TransactedSession::Connect(Instance()).value();
  EXPECT_THAT(session.Commit(), FailsAs(ErrorKind::kInvalidArgument, "no transaction"));
  ASSERT_THAT(session.Receive("in").value().deliveries, SizeIs(1));
  ASSERT_THAT(session.Send(Order("never")), Succeeds());
  ASSERT_THAT(session.Rollback(), Succeeds());
  const Delivery again = session.Receive("in").value().deliveries.at(0);
  EXPECT_EQ(again.attempt(), 2);
  ASSERT_THAT(session.Rollback({.keep_leases = true}), Succeeds());
  EXPECT_THAT(NewConsumer().Pull("in", {.wait = kNoWait}).value().deliveries, IsEmpty());
  ASSERT_THAT(session.Ack({&again.receipt(), 1}), Succeeds());
  ASSERT_THAT(session.Send(Order("once")), Succeeds());
  ASSERT_THAT(session.Commit(), Succeeds());
  EXPECT_THAT(Bodies(), ElementsAre("once"));
}

TEST_F(SessionTest, ALostConnectionIsReportedAndTheSessionGoesOn) {
  Feed("a");
  auto session = TransactedSession::Connect(Instance()).value();
  ASSERT_THAT(session.Receive("in").value().deliveries, SizeIs(1));
  proxy.RefuseConnections();
  proxy.Cut();
  ASSERT_TRUE(WaitUntil([&] { return Undecided() == 0; }));
  proxy.Heal();
  ASSERT_TRUE(WaitUntil([&] { return proxy.connections() > 1; }));
  EXPECT_THAT(session.Send(Order("lost")), FailsAs(ErrorKind::kConflict, "connection was lost"));
  EXPECT_THAT(session.Commit(), FailsAs(ErrorKind::kConflict, "connection was lost"));
  ASSERT_THAT(session.Receive("in").value().deliveries, SizeIs(1));
  EXPECT_THAT(session.Commit(), Succeeds());
  EXPECT_THAT(Bodies(), IsEmpty());
}

TEST_F(SessionTest, ATimeOutIsReportedEvenIfNothingHasBeenStaged) {
  SessionOptions options = Instance();
  options.timeout = std::chrono::milliseconds(20);
  auto session = TransactedSession::Connect(options).value();
  ASSERT_TRUE(WaitUntil([&] { return !session.Send(Order("late")).ok(); }));
  EXPECT_THAT(session.Commit(), FailsAs(ErrorKind::kConflict, "timed out"));
  EXPECT_THAT(session.Send(Order("next")), Succeeds());
  EXPECT_THAT(Bodies(), IsEmpty());
}

TEST_F(SessionTest, ARollbackNeverCallsACommitInDoubtUndone) {
  SessionOptions options = Instance();
  options.connection.request_timeout = std::chrono::seconds(2);
  auto session = TransactedSession::Connect(options).value();
  ASSERT_THAT(session.Send(Order("landed")), Succeeds());
  proxy.DiscardReplies();
  EXPECT_THAT(session.Commit(), FailsAs(ErrorKind::kOutcomeUnknown, ""));
  ASSERT_TRUE(WaitUntil([&] { return !Bodies().empty(); }));
  proxy.RefuseConnections();
  proxy.Cut();
  EXPECT_THAT(session.Rollback(), FailsAs(ErrorKind::kOutcomeUnknown, "earlier commit"));
  proxy.Heal();
  absl::Status status;
  ASSERT_TRUE(WaitUntil([&] { return !IsOutcomeUnknown(status = session.Rollback()); }));
  EXPECT_THAT(status, FailsAs(ErrorKind::kConflict, "committed"));
}

TEST_F(SessionTest, AMessageThatARollbackReleasedCanBeSentOnThroughAnOrderlyRestart) {
  StagedTransaction undone = producer.Begin();
  ASSERT_THAT(undone.Send({.topic = "in", .body = "cancel", .on_rollback = true}), Succeeds());
  ASSERT_THAT(undone.Rollback(), Succeeds());
  auto session = TransactedSession::Connect(Instance()).value();
  StoredMessage cancel = session.Receive("in").value().deliveries.at(0).message();
  EXPECT_TRUE(cancel.for_rollback);
  cancel.topic = "orders";
  EXPECT_EQ(broker.Stop(), 0);
  broker.Start();
  ASSERT_THAT(session.Send(cancel), Succeeds());
  ASSERT_THAT(session.Commit(), Succeeds());
  EXPECT_THAT(Bodies(), ElementsAre("cancel"));
}

TEST_F(SessionTest, LeasesAreNotSaidToBeKeptOnceTheTransactionIsLost) {
  Feed("a");
  auto session = TransactedSession::Connect(Instance()).value();
  ASSERT_THAT(session.Receive("in").value().deliveries, SizeIs(1));
  proxy.Cut();
  ASSERT_TRUE(WaitUntil([&] { return Undecided() == 0; }));
  EXPECT_THAT(session.Rollback({.keep_leases = true}),
              FailsAs(ErrorKind::kConflict, "gone to others"));
}

TEST_F(SessionTest, ABatchThatIsRolledBackIsFollowedByASmallerOne) {
  for (const char* body : {"a", "b", "c", "d"}) Feed(body);
  bool first = true;
  ProcessorOptions options = {.session = Instance(), .input = "in"};
  options.pull.max_messages = 4;
  auto processor = Processor::Connect(options, [&](const Delivery& input) {
                     if (std::exchange(first, false)) {
                       proxy.Cut();
                       EXPECT_TRUE(WaitUntil([&] { return Undecided() == 0; }));
                     }
                     return std::vector{Order(input.body())};
                   }).value();
  EXPECT_THAT(processor.RunBatch(), FailsAs(ErrorKind::kConflict, ""));
  EXPECT_EQ(processor.RunBatch().value(), 2);
}

TEST_F(SessionTest, AFencedInstanceStaysFencedAfterAReconnect) {
  Feed("a");
  auto old = TransactedSession::Connect(Instance("one")).value();
  ASSERT_THAT(old.Receive("in").value().deliveries, SizeIs(1));
  auto successor = TransactedSession::Connect(Instance("one")).value();
  for (int round = 0; round < 2; ++round) {
    ASSERT_THAT(old.Send(Order("zombie")), Succeeds());
    EXPECT_THAT(old.Commit(), FailsAs(ErrorKind::kFenced, "one"));
    EXPECT_THAT(old.Receive("in"), FailsAs(ErrorKind::kFenced, "one"));
    broker.Kill();
    broker.Start();
  }
  EXPECT_THAT(successor.Receive("in").value().deliveries, SizeIs(1));
  EXPECT_THAT(Bodies(), IsEmpty());
}

TEST_F(SessionTest, AStageTakesItsTypesAndRetriesOnlyWhatFailed) {
  Feed("a", "it's");
  Feed("skipped", "other");
  Feed("b", "it's");
  Collected<absl::Status> troubles;
  const auto handler = [](const Delivery& input) {
    const bool forgets = input.body() == "a" && input.attempt() == 1;
    return StageOutput{.type = forgets ? "" : "priced", .body = input.body()};
  };
  Processor stage =
      ConnectStage(
          {.processor = {.session = Instance(), .input = "in", .on_error = troubles.Sink()},
           .event_types = {"it's"},
           .output = "orders"},
          handler)
          .value();
  ASSERT_TRUE(WaitUntil([&] { return stage.RunBatch().ok() && Bodies().size() == 2; }));
  EXPECT_THAT(Bodies(), ElementsAre("b", "a"));
  EXPECT_THAT(troubles.values(),
              ElementsAre(FailsAs(ErrorKind::kInvalidArgument, "must return an event")));
  EXPECT_EQ(RootOf(NewConsumer().Read("orders").value().deliveries.at(0).message()),
            (RootEvent{"/shop", "b"}));
}

TEST_F(SessionTest, EachEventHasOneResultThoughWorkersAndTheBrokerAreKilled) {
  std::vector<std::string> inputs;
  for (char name = 'a'; name < 'u'; ++name) Feed(inputs.emplace_back(1, name));
  KillWorkerOnceItHangs("stage");
  broker.Kill();
  broker.Start();
  KillWorkerOnceItHangs("stage");
  const StageOptions options = {.processor = {.session = {.brokers = {broker.address()},
                                                          .group = "pricing",
                                                          .transactional_id = "one"},
                                              .input = "in",
                                              .pull = {.wait = kNoWait}},
                                .output = "orders"};
  Processor stage = ConnectStage(options, [](const Delivery& input) {
                      return StageOutput{.type = "priced", .body = input.body()};
                    }).value();
  ASSERT_TRUE(WaitUntil([&] { return stage.RunBatch().value() == 0; }));
  EXPECT_THAT(Bodies(), ::testing::UnorderedElementsAreArray(inputs));
}

}  // namespace
}  // namespace escrow::testing
