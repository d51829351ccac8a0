#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/sdk/fixture.h"
#include "tests/support/loopback.h"

namespace escrow::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

TEST(ConnectTest, ADeadAddressIsNamedWithTheRemedy) {
  const ReservedPort dead;
  const absl::Status status =
      Producer::Connect({.brokers = {dead.address()}, .group = "g"}).status();
  EXPECT_THAT(status, FailsAs(ErrorKind::kUnavailable, dead.address()));
  EXPECT_THAT(status, FailsAs(ErrorKind::kUnavailable, "escrow-broker is running"));
  EXPECT_THAT(Consumer::Connect({.brokers = {dead.address()}}),
              FailsAs(ErrorKind::kUnavailable, "refused"));
}

TEST(ConnectTest, AServerThatSaysNothingTimesOut) {
  const ReservedPort mute;
  mute.Listen();
  EXPECT_THAT(
      Consumer::Connect({.brokers = {mute.address()}, .connection = {.connect_timeout = 50ms}}),
      FailsAs(ErrorKind::kUnavailable, "no answer within 50ms"));
}

TEST(ConnectTest, BadOptionsAreNamed) {
  const ReservedPort dead;
  const std::vector<std::string> brokers = {dead.address()};
  const auto invalid = [](const char* text) { return FailsAs(ErrorKind::kInvalidArgument, text); };
  EXPECT_THAT(Producer::Connect({.group = "g"}), invalid("brokers"));
  EXPECT_THAT(Producer::Connect({.brokers = brokers}), invalid("group"));
  EXPECT_THAT(Producer::Connect({.brokers = brokers, .group = "g", .max_checks_in_flight = 0}),
              invalid("max_checks_in_flight"));
  EXPECT_THAT(Consumer::Connect({.brokers = brokers, .connection = {.request_timeout = 0ms}}),
              invalid("request_timeout"));
  EXPECT_THAT(Consumer::Connect({.brokers = {"http://" + dead.address()}}), invalid("HOST:PORT"));
}

using ConnectionTest = SdkTest;

TEST_F(ConnectionTest, AnIllegalGroupIsRefusedByName) {
  EXPECT_THAT(Producer::Connect({.brokers = {broker.address()}, .group = "no spaces"}),
              FailsAs(ErrorKind::kInvalidArgument, "no spaces"));
}

TEST_F(ConnectionTest, AddressesAreTriedInTurn) {
  const ReservedPort dead;
  Producer producer = NewProducer({.brokers = {dead.address(), proxy.address(), broker.address()}});
  ASSERT_THAT(producer.Send(Order("by the second")), Succeeds());
  EXPECT_EQ(proxy.connections(), 1);
  proxy.RefuseConnections();
  proxy.Cut();
  ASSERT_THAT(producer.Send(Order("by the third")), Succeeds());
  EXPECT_THAT(Bodies(), SizeIs(2));
}

TEST_F(ConnectionTest, ClientsThatAreStuckInCallbacksHoldUpNoOther) {
  constexpr int kStuck = 3;
  Producer other = NewProducer();
  // The second time round, the threads that the first has left over stand by.
  for (int round = 0; round < 2; ++round) {
    Gate gate;
    Collected<absl::StatusOr<Sent>> later;
    std::vector<Producer> stuck;
    for (int i = 0; i < kStuck; ++i) {
      Producer& producer = stuck.emplace_back(NewProducer());
      ASSERT_THAT(producer.SendAsync(Order("stuck"), [&](const auto& /*sent*/) { gate.Pass(); }),
                  Succeeds());
      ASSERT_TRUE(gate.WaitForArrivals(i + 1));
      ASSERT_THAT(producer.SendAsync(Order("later"), later.Sink()), Succeeds());
    }
    EXPECT_THAT(other.Send(Order("other")), Succeeds());
    // A client's own callbacks never overlap.
    EXPECT_EQ(later.size(), 0);
    gate.Open();
    ASSERT_TRUE(later.WaitFor(kStuck));
    EXPECT_THAT(later.values(), Each(Succeeds()));
  }
}

int IoThreads() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    if (std::ifstream(task.path() / "comm") >> name && name == "escrow-io") ++count;
  }
  return count;
}

TEST_F(ConnectionTest, TheIoThreadEndsWhenTheLastClientIsClosed) {
  Producer first = NewProducer();
  Producer last = NewProducer();
  ASSERT_THAT(first.Close(), Succeeds());
  EXPECT_THAT(last.Send(Order("a")), Succeeds());
  EXPECT_TRUE(WaitUntil([] { return IoThreads() > 0; }));
  ASSERT_THAT(last.Close(), Succeeds());
  EXPECT_TRUE(WaitUntil([] { return IoThreads() == 0; }));
  EXPECT_THAT(last.Send(Order("b")), FailsAs(ErrorKind::kClosed, "closed"));
  EXPECT_THAT(Bodies(), ElementsAre("a"));
}

TEST_F(ConnectionTest, LostRepliesMakeNoDuplicates) {
  Collected<absl::StatusOr<Sent>> sent;
  Collected<absl::StatusOr<Decided>> decided;
  Producer producer = NewProducer({.brokers = {proxy.address()}});
  Prepared first = producer.Prepare(Order("first half")).value();

  proxy.DiscardReplies();
  ASSERT_THAT(first.CommitAsync(decided.Sink()), Succeeds());
  ASSERT_THAT(producer.SendAsync(Order("plain"), sent.Sink()), Succeeds());
  const auto commit = [&](absl::StatusOr<Prepared> half) {
    EXPECT_THAT(half.value().CommitAsync(decided.Sink()), Succeeds());
  };
  ASSERT_THAT(producer.PrepareAsync(Order("second half"), commit), Succeeds());
  ASSERT_TRUE(WaitUntil([&] { return Bodies().size() == 2 && Undecided() == 1; }));
  proxy.Cut();
  proxy.Heal();

  ASSERT_TRUE(decided.WaitFor(2) && sent.WaitFor(1));
  EXPECT_TRUE(decided.values()[0].value().repeated);
  EXPECT_EQ(sent.values()[0].value().placements.at(0).offset, 1);
  EXPECT_THAT(Bodies(), ElementsAre("first half", "plain", "second half"));
  EXPECT_EQ(Undecided(), 0);
}

TEST_F(ConnectionTest, NoAnswerByTheDeadlineIsOutcomeUnknownWithTheId) {
  Producer producer =
      NewProducer({.brokers = {proxy.address()}, .connection = {.request_timeout = 500ms}});
  proxy.HoldReplies();
  const absl::Status status = producer.Prepare(Order("in doubt")).status();
  EXPECT_TRUE(IsOutcomeUnknown(status)) << status;
  EXPECT_FALSE(IsNeverSent(status));
  ASSERT_TRUE(WaitUntil([&] { return Undecided() == 1; }));
  EXPECT_EQ(StateOf(IdOf(status)), v1::TRANSACTION_STATE_PENDING);
}

TEST_F(ConnectionTest, WhatFoundNoBrokerIsNeverSentAndStaysSo) {
  Producer producer =
      NewProducer({.brokers = {proxy.address()}, .connection = {.request_timeout = 200ms}});
  proxy.RefuseConnections();
  proxy.Cut();
  // The first may be written before the producer has noticed the cut.
  absl::Status status;
  ASSERT_TRUE(
      WaitUntil([&] { return !IsOutcomeUnknown(status = producer.Send(Order("lost")).status()); }));
  EXPECT_THAT(status, FailsAs(ErrorKind::kUnavailable, proxy.address()));
  EXPECT_TRUE(IsNeverSent(status));

  proxy.Heal();
  ASSERT_TRUE(WaitUntil([&] { return producer.Send(Order("kept")).ok(); }));
  EXPECT_THAT(Bodies(), Each("kept"));
}

TEST_F(ConnectionTest, CloseTellsUnansweredRequestsThatTheirOutcomeIsUnknown) {
  Collected<absl::StatusOr<Sent>> sent;
  Producer producer = NewProducer({.brokers = {proxy.address()}});
  proxy.HoldReplies();
  ASSERT_THAT(producer.SendAsync(Order("a"), sent.Sink()), Succeeds());
  ASSERT_TRUE(WaitUntil([&] { return Bodies().size() == 1; }));
  EXPECT_THAT(producer.Close(10ms), FailsAs(ErrorKind::kOutcomeUnknown, "1 unanswered"));
  EXPECT_THAT(sent.values(), ElementsAre(FailsAs(ErrorKind::kOutcomeUnknown, "closed")));
}

TEST_F(ConnectionTest, ABrokerThatForgotTheProducerLeavesEarlierTriesUnknown) {
  Collected<absl::StatusOr<Sent>> sent;
  Producer producer = NewProducer({.brokers = {proxy.address()}});
  proxy.DiscardReplies();
  ASSERT_THAT(producer.SendAsync(Order("old"), sent.Sink()), Succeeds());
  ASSERT_TRUE(WaitUntil([&] { return Bodies().size() == 1; }));
  broker.Kill();
  std::filesystem::remove_all(broker.data_dir());
  broker.Start();
  proxy.Cut();
  proxy.Heal();

  ASSERT_TRUE(sent.WaitFor(1));
  EXPECT_THAT(sent.values()[0], FailsAs(ErrorKind::kOutcomeUnknown, "earlier try"));
  EXPECT_THAT(Bodies(), IsEmpty());
  EXPECT_THAT(producer.Send(Order("new")), Succeeds());
}

TEST_F(ConnectionTest, ASilentConnectionIsNoticedAndReplaced) {
  FaultProxy spare(broker.address());
  Producer producer = NewProducer({.brokers = {proxy.address(), spare.address()},
                                   .connection = {.request_timeout = kPatience}});
  proxy.DiscardReplies();
  EXPECT_THAT(producer.Send(Order("once")), Succeeds());
  EXPECT_EQ(spare.connections(), 1);
  EXPECT_THAT(Bodies(), ElementsAre("once"));
}

TEST_F(ConnectionTest, TransactionsRideThroughKillsAndRestarts) {
  Producer producer = NewProducer({.connection = {.request_timeout = kPatience}});
  Collected<std::string> committed;
  const auto transact = [&](const std::stop_token& stop, std::size_t thread) {
    for (int i = 0; !stop.stop_requested(); ++i) {
      const std::string body = std::to_string(thread) + "/" + std::to_string(i);
      const auto work = [i](const std::string&) { return i % 4 == 3 ? Rollback() : Commit(); };
      const absl::StatusOr<Decided> decided = producer.SendInTransaction(Order(body), work);
      ASSERT_THAT(decided, Succeeds());
      if (decided->committed) committed.Add(body);
    }
  };
  std::vector<std::jthread> threads(16);
  for (std::size_t t = 0; t < threads.size(); ++t) threads[t] = std::jthread(transact, t);
  for (int round = 0; round < 4; ++round) {
    ASSERT_TRUE(committed.WaitFor(committed.size() + 200));
    if (round == 1) {
      EXPECT_EQ(broker.Stop(), 0);
    } else {
      broker.Kill();
    }
    broker.Start();
  }
  threads.clear();

  std::vector<std::string> expected = committed.values();
  std::vector<std::string> delivered = Bodies();
  std::ranges::sort(expected);
  std::ranges::sort(delivered);
  EXPECT_EQ(delivered, expected);
  EXPECT_EQ(Undecided(), 0);
}

using StartTest = SdkTest;

TEST_F(StartTest, ClientsStartWhileTheBrokerIsAway) {
  proxy.RefuseConnections();
  Producer producer = Producer::Start({.brokers = {proxy.address()}, .group = "shop"}).value();
  EXPECT_EQ(KindOf(producer.Send(Order("early")).status()), ErrorKind::kUnavailable);
  Collected<std::string> bodies;
  Consumer consumer = Consumer::Start({.brokers = {proxy.address()}, .group = "billing"}).value();
  const auto handle = [&](const Delivery& delivery) {
    bodies.Add(delivery.body());
    return Ack();
  };
  EXPECT_EQ(KindOf(consumer.Subscribe("no topic", {}, handle).status()),
            ErrorKind::kInvalidArgument);
  const Subscription subscription = consumer.Subscribe("orders", {}, handle).value();

  proxy.Heal();
  ASSERT_TRUE(WaitUntil([&] { return producer.Send(Order("late")).ok(); }));
  ASSERT_TRUE(bodies.WaitFor(1));
  EXPECT_THAT(bodies.values(), ::testing::ElementsAre("late"));
}

}  // namespace
}  // namespace escrow::testing
