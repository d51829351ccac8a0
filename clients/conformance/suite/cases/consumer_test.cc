// Subscriptions: what a handler gets, and what becomes of its answer.
#include "clients/conformance/suite/fixture.h"
#include "escrow/message.h"

namespace escrow::conformance {
namespace {

using ConsumerTest = Conformance;

TEST_F(ConsumerTest, RunsHandlersSideBySideWithEveryField) {
  const std::vector<Json> sent = OddMessages();
  const std::string id = Publish(sent);
  const Call billing = Subscribe();
  std::map<std::string, Hold> held;
  while (held.size() < sent.size()) {
    const Hold hold = billing.NextHold();
    held.emplace(hold.event.at("id"), hold);
  }
  for (std::size_t part = 0; part < sent.size(); ++part) {
    const Hold& hold = held.at(part == 0 ? id : absl::StrCat(id, ".", part));
    EXPECT_EQ(JsonOf(hold.message()), sent[part]);
    EXPECT_EQ(hold.event.at("attempt"), 1);
    hold.Resume();
  }
  AwaitAcks();
}

TEST_F(ConsumerTest, TheLargestBodyGoesThereAndBack) {
  const std::string body = BinaryBody(kMaxBodyBytes);
  OpenWithoutGuard().Send({Order(body)}).OrThrow();
  EXPECT_TRUE(Subscribe().NextHold().message().body() == body);
}

TEST_F(ConsumerTest, FiltersByTagOrByProperty) {
  Publish({With(Order("red"), {{"tag", "red"}, {"properties", {{"total", "5"}}}}),
           With(Order("blue"), {{"tag", "blue"}, {"properties", {{"total", "500"}}}}),
           With(Order("green"), {{"tag", "green"}})});
  const Call by_tag = Subscribe({{"tags", "green || black"}, {"concurrency", 1}});
  EXPECT_EQ(by_tag.NextHold().message().body(), "green");
  const Call by_sql = Subscribe({{"sql", "total > 100"}, {"concurrency", 1}, {"group", "audit"}});
  EXPECT_EQ(by_sql.NextHold().message().body(), "blue");
}

TEST_F(ConsumerTest, ASelectorCanLeaveTheRestToOthers) {
  Publish({With(Order("left"), {{"tag", "placed"}}), With(Order("taken"), {{"tag", "paid"}})});
  const Call billing = Subscribe({{"jms", "JMSType LIKE 'pa%'"}, {"leave_unmatched", true}});
  EXPECT_EQ(billing.NextHold().message().body(), "taken");
  EXPECT_EQ(Subscribe().NextHold().message().body(), "left");
}

TEST_F(ConsumerTest, TheDeliveryCountLeavesOutWhatWasGivenBackUntried) {
  Publish({Order("a")});
  inspector->Nack(inspector->Pull(group, topic, 0), /*untried=*/true);
  const Hold hold = Subscribe().NextHold();
  EXPECT_EQ(hold.event.at("attempt"), 2);
  EXPECT_EQ(hold.event.at("delivery_count"), 1);
}

TEST_F(ConsumerTest, ANackSaysWhyTheHandlerFailed) {
  inspector->SetBackOff(group, kHourMs, /*max_attempts=*/1);
  Publish({Order("a"), Order("b"), Order("c")});
  const Call billing = Subscribe({{"concurrency", 1}});
  billing.NextHold().Resume("reject", 0, "no such customer");
  // Whatever a library puts before them, the limit falls within a character of one of these.
  std::string accents;
  while (accents.size() < 1000) accents += "é";
  billing.NextHold().Resume("throw", 0, "no ink: " + accents);
  billing.NextHold().Resume("throw", 0, "no ink:  " + accents);

  Await("the dead letters", [&] { return inspector->Deaths(group).size() == 3; });
  Texts reasons;
  for (const v1::Death& death : inspector->Deaths(group)) reasons.push_back(death.reason());
  const auto is_cut = ::testing::AllOf(HasSubstr("no ink: "), ::testing::EndsWith("é"));
  EXPECT_THAT(reasons, UnorderedElementsAre("no such customer", is_cut, is_cut));
}

TEST_F(ConsumerTest, GivesTheHandlerTheTraceContext) {
  Publish({With(Order("native"),
                {{"properties", {{"traceparent", kTraceParent}, {"tracestate", kTraceState}}}})});
  v1::Message foreign = MessageOf(Order("foreign"));
  foreign.mutable_origin()->set_trace_context(kTraceParent);
  inspector->Send({foreign, MessageOf(Order("untraced"))});

  const Call billing = Subscribe({{"concurrency", 1}});
  std::map<std::string, Json> traces;
  while (traces.size() < 3) {
    const Hold hold = billing.NextHold();
    traces[hold.message().body()] = hold.event.value("trace", Json::object());
    hold.Resume();
  }
  EXPECT_THAT(traces["native"].value("traceparent", ""), HasSubstr(kTraceId));
  EXPECT_EQ(traces["native"].value("tracestate", ""), kTraceState);
  EXPECT_THAT(traces["foreign"].value("traceparent", ""), HasSubstr(kTraceId));
  EXPECT_THAT(traces["untraced"].dump(), Not(HasSubstr(kTraceId)));
}

TEST_F(ConsumerTest, RetriesAndRejects) {
  inspector->SetBackOff(group, kHourMs);
  Publish({Order("a")});
  const Call billing = Subscribe();
  billing.NextHold().Resume("retry", 0);
  const Hold again = billing.NextHold();
  EXPECT_EQ(again.event.at("attempt"), 2);
  again.Resume("reject");
  Await("a dead letter", [&] { return inspector->Read("%DLQ%" + group).size() == 1; });

  Publish({Order("b")});
  billing.NextHold().Resume("throw");
  Await("the nack of a handler that failed",
        [&] { return inspector->Group(group, topic).retrying() == 1; });

  inspector->SetBackOff(group, 1);
  Publish({Order("c")});
  billing.NextHold().Resume("retry", kHourMs);
  Await("a nack with a delay", [&] { return inspector->Group(group, topic).retrying() == 2; });
  Publish({Order("d")});
  EXPECT_EQ(billing.NextHold().message().body(), "d");
  EXPECT_EQ(inspector->Group(group, topic).retrying(), 2);
}

TEST_F(ConsumerTest, RenewsTheLeaseWhileAHandlerRuns) {
  Publish({Order("slow")});
  EXPECT_TRUE(AtSomePace([&](std::int64_t lease_ms) {
    group = absl::StrCat("billing-", lease_ms);
    const Call billing = Subscribe({{"lease_ms", lease_ms}});
    const Hold hold = billing.NextHold();
    inspector->SetBackOff(group, 1);
    if (inspector->Pull(group, topic, 3 * lease_ms).deliveries_size() > 0) return false;
    hold.Resume();
    bool came_again = false;
    Await("the ack", [&] {
      came_again = billing.TryNextHold().has_value();
      return came_again || inspector->Group(group, topic).lag() == 0;
    });
    return !came_again;
  }));
}

TEST_F(ConsumerTest, ClosingLetsHandlersFinishAndGivesTheRestBackUntried) {
  constexpr int kMessages = 50;
  Publish(std::vector(kMessages, Order("a")));
  Instance& instance = NewInstance();
  const Call billing = instance.BeginSubscribe(topic, {{"concurrency", 1}});
  billing.Wait().OrThrow();
  // Quick handlers make a subscription fetch ahead.
  int handled = 0;
  for (; handled < 5; ++handled) billing.NextHold().Resume();
  std::optional<Hold> running = billing.NextHold();

  const Call closing = instance.Do("close");
  EXPECT_FALSE(
      testing::WaitUntil([&] { return closing.answered(); }, std::chrono::milliseconds(300)));
  Await("the close", [&] {
    for (; running; running = billing.TryNextHold(), ++handled) running->Resume();
    running = billing.TryNextHold();
    return !running && closing.answered();
  });
  EXPECT_THAT(closing.Wait(), IsOk());
  EXPECT_EQ(inspector->Group(group, topic).lag(), kMessages - handled);
  Await("the rest to be given back", [&] { return inspector->Group(group, topic).leased() == 0; });
  const v1::PullResponse rest = inspector->Pull(group, topic, 0);
  EXPECT_EQ(rest.deliveries_size(), kMessages - handled);
  // If the close had counted as an attempt, this would be their last.
  inspector->SetBackOff(group, kHourMs, /*max_attempts=*/2);
  inspector->Nack(rest);
  EXPECT_THAT(inspector->Read("%DLQ%" + group), IsEmpty());
}

TEST_F(ConsumerTest, RepeatsAnAckThatIsLostOrUnconfirmed) {
  Publish({Order("a"), Order("b")});
  Instance& instance = NewInstance();
  const Call billing = instance.BeginSubscribe(topic);
  billing.Wait().OrThrow();
  const Hold first = billing.NextHold();
  const Hold second = billing.NextHold();

  instance.broker_link.DiscardReplies();
  first.Resume();
  Await("the first ack", [&] { return inspector->Group(group, topic).lag() == 1; });
  instance.broker_link.HoldRequests();
  second.Resume();
  // A library may keep its next ack back until the last is confirmed.
  std::ignore = testing::WaitUntil([&] { return instance.broker_link.held_bytes() > 0; },
                                   std::chrono::milliseconds(500));
  instance.broker_link.Break();
  AwaitAcks();
  EXPECT_THAT(instance.Do("close").Wait(), IsOk());
}

TEST_F(ConsumerTest, GoesOnAfterTheBrokerRestarts) {
  Publish({Order("before")});
  const Call billing = Subscribe();
  const Hold before = billing.NextHold();
  RestartBroker();
  before.Resume();
  Publish({Order("after")});
  const Hold after = billing.NextHold();
  EXPECT_EQ(after.message().body(), "after");
  after.Resume();
  AwaitAcks();
}

}  // namespace
}  // namespace escrow::conformance
