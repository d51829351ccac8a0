// A producer is asked only about the databases on which it has a guard.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class CheckScopeTest : public BrokerTest {
 protected:
  v1::Reply Offer(const Producer& producer, const std::string& scope, int checks = 4) {
    return Call(producer.session,
                "register_producer { group: 'shop' producer_id: '$0' max_checks_in_flight: $1 "
                "scope { $2 } }",
                producer.id, checks, scope);
  }

  Producer RegisterWith(const std::string& scope) {
    Producer producer{Connect()};
    producer.id = Offer(producer, scope).register_producer().producer_id();
    return producer;
  }

  v1::Reply PrepareOn(Producer& producer, const std::string& guard) {
    return Call(producer.session, "prepare { id: '$0' guard: '$1' messages { topic: 't' } }",
                producer.NextId(), guard);
  }
};

TEST_F(CheckScopeTest, NoCheckIsSpentOnAProducerThatCannotAnswerAlsoAfterACheckpoint) {
  Producer sender = Register("shop", 0);
  const std::string east = PrepareOn(sender, "east").prepare().id();
  const std::string unguarded = Prepare(sender, "a");
  OutliveTheLog();
  const Producer west = RegisterWith("guards: 'west'");
  Advance(1h);
  EXPECT_THAT(TakeChecks(west), IsEmpty());
  EXPECT_EQ(Info(east).checks() + Info(unguarded).checks(), 0);
  EXPECT_EQ(Info(east).wait_reason(), v1::WAIT_REASON_NO_CHECKER);
  EXPECT_THAT(Info(east).why(), HasSubstr("a guard on its database east"));
  EXPECT_FALSE(Call("count_transactions {}").count_transactions().counts(0).has_checker());

  const auto only_check_of = [&](const std::string& scope) {
    const std::vector<v1::Check> checks = TakeChecks(RegisterWith(scope));
    return checks.size() == 1 ? checks[0].id() : "";
  };
  EXPECT_EQ(only_check_of("unguarded: true"), unguarded);
  EXPECT_EQ(only_check_of("guards: ['north', 'east']"), east);
}

TEST_F(CheckScopeTest, OneDatabasesBacklogHoldsUpNoOther) {
  Producer east = RegisterWith("guards: 'east'");
  Producer west = RegisterWith("guards: 'west'");
  for (int i = 0; i < 50; ++i) PrepareOn(east, "east");
  PrepareOn(west, "west");
  Advance(6s);
  EXPECT_THAT(TakeChecks(east), SizeIs(4));
  EXPECT_THAT(TakeChecks(west), SizeIs(1));
}

TEST_F(CheckScopeTest, ChangingTheScopeLeavesOpenTransactionsAlone) {
  Producer producer = Register("shop", 0);
  const std::string guarded = PrepareOn(producer, "east").prepare().id();
  const std::string open = producer.NextId();
  Call(producer.session, "stage { id: '$0' messages { topic: 't' body: 'open' } }", open);
  Advance(6s);
  EXPECT_THAT(Offer(producer, "guards: 'east'"), IsAccepted());
  EXPECT_THAT(TakeChecks(producer), SizeIs(1));
  EXPECT_THAT(Offer(producer, "", 0), IsAccepted());
  EXPECT_EQ(Info(guarded).wait_reason(), v1::WAIT_REASON_NO_CHECKER);
  EXPECT_THAT(Call("decide { id: '$0' outcome: OUTCOME_COMMIT operations: 1 }", open),
              IsAccepted());
  EXPECT_THAT(Drain(), ElementsAre("open"));
  EXPECT_THAT(Offer({producer.session, Register("shop").id}, ""),
              IsRefused(v1::Error::INVALID_ARGUMENT, "has a producer already"));
}

TEST_F(CheckScopeTest, GuardsAreLimited) {
  Producer producer = Register("shop", 0);
  std::string scope;
  for (int i = 0; i <= 1024; ++i) scope += "guards: 'g' ";
  EXPECT_THAT(Offer(producer, scope), IsRefused(v1::Error::INVALID_ARGUMENT, "1024"));
  for (int i = 0; i < 4096; ++i) {
    Post(producer.session,
         absl::Substitute("prepare { id: '$0' guard: '$1' messages { topic: 't' } }",
                          producer.NextId(), i));
  }
  Settle();
  EXPECT_THAT(PrepareOn(producer, "one more"), IsRefused(v1::Error::LIMIT_REACHED, "4096"));
  EXPECT_THAT(PrepareOn(producer, "0"), IsAccepted());
}

}  // namespace
}  // namespace escrow::testing
