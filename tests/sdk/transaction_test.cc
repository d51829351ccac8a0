#include <algorithm>
#include <optional>
#include <stdexcept>
#include <thread>

#include "sdk-common/src/session/session.h"
#include "tests/sdk/fixture.h"

namespace escrow::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr v1::TransactionState kPending = v1::TRANSACTION_STATE_PENDING;
constexpr v1::TransactionState kCommitted = v1::TRANSACTION_STATE_COMMITTED;
constexpr v1::TransactionState kRolledBack = v1::TRANSACTION_STATE_ROLLED_BACK;

Verdict AlwaysCommit(const Check& /*check*/) { return Commit(); }
Verdict AlwaysRollback(const Check& /*check*/) { return Rollback(); }

using TransactionTest = SdkTest;

TEST_F(TransactionTest, AHalfIsInvisibleUntilItsWorkCommits) {
  std::string seen_id;
  const auto work = [&](const std::string& id) {
    seen_id = id;
    EXPECT_EQ(StateOf(id), kPending);
    EXPECT_THAT(Bodies(), IsEmpty());
    return Commit();
  };
  const Decided decided = NewProducer().SendInTransaction(Order("paid"), work).value();
  EXPECT_EQ(decided.id, seen_id);
  EXPECT_TRUE(decided.committed);
  EXPECT_FALSE(decided.repeated);
  EXPECT_THAT(decided.placements, SizeIs(1));
  EXPECT_THAT(Bodies(), ElementsAre("paid"));
}

TEST_F(TransactionTest, WorkThatRollsBackIsNeverDelivered) {
  const Decided decided =
      NewProducer().SendInTransaction(Order("unpaid"), [](auto&) { return Rollback(); }).value();
  EXPECT_FALSE(decided.committed);
  EXPECT_EQ(StateOf(decided.id), kRolledBack);
  EXPECT_THAT(Bodies(), IsEmpty());
}

TEST_F(TransactionTest, WorkDoesNotRunIfThePrepareFails) {
  bool ran = false;
  const auto work = [&](const std::string&) {
    ran = true;
    return Commit();
  };
  EXPECT_THAT(NewProducer().SendInTransaction({.topic = "%DLQ%billing"}, work),
              FailsAs(ErrorKind::kInvalidArgument, ""));
  EXPECT_FALSE(ran);
}

TEST_F(TransactionTest, WorkThatThrowsIsLeftToTheCheckBack) {
  Collected<Check> checks;
  Producer producer = NewProducer({.on_check = [&](const Check& check) {
    checks.Add(check);
    return Commit();
  }});
  const auto work = [](const std::string&) -> Verdict { throw std::runtime_error("db went away"); };
  const absl::Status status =
      producer
          .SendInTransaction({.topic = "orders", .body = "paid", .keys = {"k"}}, work, kCheckSoon)
          .status();
  EXPECT_THAT(status, FailsAs(ErrorKind::kOutcomeUnknown, "db went away"));

  ASSERT_TRUE(WaitForState(IdOf(status), kCommitted));
  const Check check = checks.values().at(0);
  EXPECT_EQ(check.id, IdOf(status));
  EXPECT_GE(check.attempt, 1);
  EXPECT_THAT(check.messages.at(0).keys, ElementsAre("k"));
  EXPECT_THAT(Bodies(), ElementsAre("paid"));
}

TEST_F(TransactionTest, WorkThatRanIsNeverReportedAsNeverSent) {
  Producer producer = NewProducer();
  const auto work = [&](const std::string&) {
    EXPECT_THAT(producer.Close(), Succeeds());
    return Commit();
  };
  const absl::Status status = producer.SendInTransaction(Order("paid"), work).status();
  EXPECT_THAT(status, FailsAs(ErrorKind::kOutcomeUnknown, "check-back"));
  EXPECT_EQ(StateOf(IdOf(status)), kPending);
}

TEST_F(TransactionTest, ACheckCannotOvertakeWorkThatIsStillRunning) {
  Producer producer = NewProducer({.on_check = AlwaysRollback});
  const Producer sibling = NewProducer({.on_check = AlwaysRollback});
  const auto slow_work = [&](const std::string& id) {
    EXPECT_TRUE(WaitForUnknown(id, "still running"));
    EXPECT_TRUE(WaitUntil([&] { return Show(id).transaction().checks() >= 4; }));
    return Commit();
  };
  EXPECT_THAT(producer.SendInTransaction(Order("paid"), slow_work, kCheckSoon), Succeeds());
  EXPECT_THAT(Bodies(), ElementsAre("paid"));
}

TEST_F(TransactionTest, AColleagueInAnotherProcessIsNotAskedWhileTheWorkRuns) {
  // A bare session knows as little of this process's work as another process would.
  Collected<std::string> asked;
  v1::RegisterRequest registration;
  registration.set_group("shop");
  registration.set_max_checks_in_flight(1);
  sdk::Session colleague(
      {broker.address()}, {},
      {.handshake = [&] { return sdk::Request(v1::Command::kRegisterProducer, registration); },
       .on_check = [&](const v1::Check& check) { asked.Add(check.id()); }});
  ASSERT_THAT(colleague.Connect(), Succeeds());

  Producer producer = NewProducer({.on_check = AlwaysRollback});
  Prepared half = producer.Prepare(Order("paid"), kCheckSoon).value();
  ASSERT_TRUE(WaitUntil([&] { return Show(half.id()).transaction().checks() >= 4; }));
  // On a loaded machine the sender may be slow enough to be passed over.
  const auto timed_out = [](const v1::TransactionEvent& event) {
    return event.detail().starts_with("no answer");
  };
  const bool was_asked = asked.size() > 0;
  EXPECT_TRUE(!was_asked || std::ranges::any_of(Show(half.id()).history(), timed_out));
  EXPECT_THAT(half.Commit(), Succeeds());
}

TEST_F(TransactionTest, ADroppedHandleIsLeftToTheCheckBack) {
  Producer producer = NewProducer({.on_check = AlwaysCommit});
  std::optional<Prepared> half = producer.Prepare(Order("paid"), kCheckSoon).value();
  const std::string id = half->id();
  ASSERT_TRUE(WaitForUnknown(id, "still running"));
  half.reset();
  ASSERT_TRUE(WaitForState(id, kCommitted));
  EXPECT_EQ(Show(id).transaction().decision().decider(), v1::DECIDER_CHECK);
}

TEST_F(TransactionTest, AHandleMayOutliveItsProducer) {
  Prepared half = NewProducer().Prepare(Order("paid")).value();
  const absl::Status status = half.Commit().status();
  EXPECT_THAT(status, FailsAs(ErrorKind::kClosed, "closed"));
  EXPECT_THAT(NewProducer().Commit(IdOf(status)), Succeeds());
  EXPECT_THAT(Bodies(), ElementsAre("paid"));
}

TEST_F(TransactionTest, AnUnknownTransactionIsNotFound) {
  Producer producer = NewProducer();
  const std::string known = producer.Prepare(Order("a")).value().id();
  EXPECT_THAT(producer.Commit(known + "0"), FailsAs(ErrorKind::kTransactionNotFound, known));
}

TEST_F(TransactionTest, AThrowingCheckAnswersUnknownWithItsTextMadeValid) {
  const auto on_check = [](const Check&) -> Verdict {
    throw std::runtime_error("no \xff database");
  };
  Producer producer = NewProducer({.brokers = {proxy.address()}, .on_check = on_check});
  const std::string id = producer.Prepare(Order("a"), kCheckSoon).value().id();
  EXPECT_TRUE(WaitForUnknown(id, "no ? database"));
  EXPECT_EQ(proxy.connections(), 1);
}

TEST_F(TransactionTest, ASlowCheckStallsNeitherSendsNorOtherChecksAndRunsOnce) {
  Gate gate;
  Producer producer = NewProducer({.on_check = [&](const Check& check) {
    if (check.messages.at(0).body == "slow") gate.Pass();
    return Commit();
  }});
  const std::string slow = producer.Prepare(Order("slow"), kCheckSoon).value().id();
  ASSERT_TRUE(gate.WaitForArrivals(1));
  EXPECT_THAT(producer.Send(Order("plain")), Succeeds());
  const std::string quick = producer.Prepare(Order("quick"), kCheckSoon).value().id();
  EXPECT_TRUE(WaitForState(quick, kCommitted));

  const std::uint32_t checks = Show(slow).transaction().checks();
  EXPECT_TRUE(WaitUntil([&] { return Show(slow).transaction().checks() >= checks + 2; }));
  EXPECT_EQ(gate.arrivals(), 1);
  gate.Open();
  EXPECT_TRUE(WaitForState(slow, kCommitted));
  EXPECT_THAT(Bodies(), ElementsAre("plain", "quick", "slow"));
}

TEST_F(TransactionTest, ACheckCallbackMaySendButNotClose) {
  Collected<absl::Status> results;
  std::optional<Producer> producer;
  producer = NewProducer({.on_check = [&](const Check&) {
    results.Add(producer->Send(Order("from the check")).status());
    results.Add(producer->Close());
    return Rollback();
  }});
  const std::string id = producer->Prepare(Order("a"), kCheckSoon).value().id();
  ASSERT_TRUE(WaitForState(id, kRolledBack));
  EXPECT_THAT(results.values().at(0), Succeeds());
  EXPECT_THAT(results.values().at(1), FailsAs(ErrorKind::kWouldDeadlock, "check callback"));
}

TEST_F(TransactionTest, DecidedTwiceIsDeliveredOnce) {
  Gate gate;
  Producer producer = NewProducer({.on_check = [&](const Check&) {
    gate.Pass();
    return Commit();
  }});
  const std::string id = producer.Prepare(Order("paid"), kCheckSoon).value().id();
  ASSERT_TRUE(gate.WaitForArrivals(1));
  Collected<absl::StatusOr<Decided>> results;
  std::vector<std::jthread> racers(8);
  for (std::jthread& racer : racers) {
    racer = std::jthread([&] {
      Producer rival = NewProducer();
      gate.Pass();
      results.Add(rival.Commit(id));
    });
  }
  EXPECT_TRUE(gate.WaitForArrivals(9));
  gate.Open();
  racers.clear();
  ASSERT_THAT(results.values(), Each(Succeeds()));
  EXPECT_LE(std::ranges::count_if(results.values(), [](auto& r) { return !r->repeated; }), 1);

  broker.Kill();
  broker.Start();
  EXPECT_TRUE(producer.Commit(id).value().repeated);
  EXPECT_THAT(Bodies(), ElementsAre("paid"));
}

TEST_F(TransactionTest, DecidedBothWaysIsRefusedWithWhoAndWhen) {
  const auto on_check = [](const Check& check) {
    return check.messages.at(0).body == "yes" ? Commit() : Rollback();
  };
  const Producer checker =
      NewProducer({.on_check = on_check, .connection = {.client_name = "judge"}});
  Producer slow = NewProducer();
  for (const bool committed : {false, true}) {
    const std::string id = slow.Prepare(Order(committed ? "yes" : "no"), kCheckSoon).value().id();
    ASSERT_TRUE(WaitForState(id, committed ? kCommitted : kRolledBack));

    const absl::Status status = (committed ? slow.Rollback(id) : slow.Commit(id)).status();
    ASSERT_THAT(status, FailsAs(ErrorKind::kConflict, "judge"));
    const Decision decision = ConflictOf(status).value();
    EXPECT_EQ(decision.committed, committed);
    EXPECT_EQ(decision.decider, Decision::Decider::kCheck);
    EXPECT_EQ(decision.by, "judge");
    EXPECT_LT(std::chrono::abs(std::chrono::system_clock::now() - decision.at), 1h);
    EXPECT_EQ(Show(id).history().rbegin()->kind(), v1::TransactionEvent::CONFLICT);
  }
  EXPECT_THAT(Bodies(), ElementsAre("yes"));
}

TEST_F(TransactionTest, NoOutcomeLivesOnlyInMemory) {
  constexpr int kCount = 10'000;
  Collected<absl::StatusOr<Decided>> results;
  Producer producer = NewProducer();
  const auto commit = [&](absl::StatusOr<Prepared> half) {
    EXPECT_THAT(half.value().CommitAsync(results.Sink()), Succeeds());
  };
  for (int i = 0; i < kCount; ++i) {
    ASSERT_THAT(producer.PrepareAsync(Order(std::to_string(i)), commit, kCheckSoon), Succeeds());
  }
  ASSERT_TRUE(results.WaitFor(kCount));
  broker.Kill();
  ASSERT_THAT(results.values(), Each(Succeeds()));
  broker.Start();

  Collected<std::string> checked;
  const Producer checker = NewProducer({.on_check = [&](const Check& check) {
    checked.Add(check.id);
    return Rollback();
  }});
  const std::string newest = producer.Prepare(Order("undecided"), kCheckSoon).value().id();
  ASSERT_TRUE(WaitForState(newest, kRolledBack));
  EXPECT_THAT(checked.values(), Each(newest));
  EXPECT_EQ(Undecided(), 0);
  const std::vector<std::string> bodies = Bodies();
  ASSERT_THAT(bodies, SizeIs(kCount));
  for (int i = 0; i < kCount; ++i) ASSERT_EQ(bodies[i], std::to_string(i));
}

TEST_F(TransactionTest, WithNobodyToAskTheNextProducerOfTheGroupIsAsked) {
  const Producer stranger = NewProducer({.group = "other", .on_check = AlwaysRollback});
  const std::string id = NewProducer().Prepare(Order("paid"), kCheckSoon).value().id();
  ASSERT_TRUE(WaitUntil(
      [&] { return Show(id).transaction().wait_reason() == v1::WAIT_REASON_NO_CHECKER; }));
  EXPECT_EQ(Show(id).transaction().checks(), 0);

  const Producer successor = NewProducer({.on_check = AlwaysCommit});
  EXPECT_TRUE(WaitForState(id, kCommitted));
}

TEST_F(TransactionTest, ASilentProducerIsPassedOver) {
  Gate gate;
  Producer silent = NewProducer({.on_check = [&](const Check&) {
    gate.Pass();
    return Unknown();
  }});
  const std::string id = silent.Prepare(Order("paid"), kCheckSoon).value().id();
  ASSERT_TRUE(gate.WaitForArrivals(1));
  const Producer other =
      NewProducer({.on_check = AlwaysCommit, .connection = {.client_name = "other"}});
  EXPECT_TRUE(WaitForState(id, kCommitted));
  EXPECT_EQ(Show(id).transaction().decision().by(), "other");
  gate.Open();
}

}  // namespace
}  // namespace escrow::testing
