// Transactions that reach the broker late, from a guard's outbox.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class FromOutboxTest : public BrokerTest {
 protected:
  static constexpr const char* kMadeUp = "00000000000000ab-1";

  std::uint64_t OpOffset() { return Call("find_undecided {}").find_undecided().op_offset(); }

  static std::string Request(const std::string& id, std::uint64_t op_offset,
                             const std::string& follows = "", const std::string& group = "shop") {
    return absl::Substitute(
        "prepare { id: '$0' group: '$1' guard: 'db' from_outbox { op_offset: $2 $3 } "
        "messages { topic: 't' body: '$0' ordering_key: 'k' } }",
        id, group, op_offset, follows.empty() ? "" : "follows: '" + follows + "'");
  }

  v1::Reply Drained(const std::string& id, const std::string& follows = "") {
    return Call(Request(id, OpOffset(), follows));
  }
};

TEST_F(FromOutboxTest, AnIdThatTheBrokerNeverIssuedIsKeptAcrossRestarts) {
  EXPECT_THAT(Drained(kMadeUp), IsAccepted());
  OutliveTheLog();
  EXPECT_EQ(Info(kMadeUp).group(), "shop");
  EXPECT_EQ(Drained(kMadeUp).prepare().state(), v1::TRANSACTION_STATE_PENDING);
  EXPECT_THAT(Commit(kMadeUp), IsAccepted());
  EXPECT_EQ(Drained(kMadeUp).prepare().state(), v1::TRANSACTION_STATE_COMMITTED);
  const std::vector<v1::Delivery> deliveries = Pull();
  ASSERT_THAT(deliveries, SizeIs(1));
  EXPECT_EQ(deliveries[0].stored().transaction_id(), kMadeUp);
}

TEST_F(FromOutboxTest, APrepareWhoseReplyWasLostIsRecognized) {
  Producer shop = Register("shop");
  const std::string id = Prepare(shop, "first try");
  EXPECT_THAT(Drained(id), IsAccepted());
  Commit(id);
  EXPECT_THAT(Drain(), ElementsAre("first try"));
}

TEST_F(FromOutboxTest, AnExpiredProducerStaysExpiredForEverythingElse) {
  Producer shop = Register("shop", 0);
  const std::string waiting = shop.NextId();
  Disconnect(shop.session);
  Advance(2h);
  EXPECT_THAT(Drained(waiting), IsAccepted());
  EXPECT_THAT(Call("send { id: '$0' messages { topic: 't' } }", shop.NextId()),
              IsRefused(v1::Error::STALE_ID, ""));
  EXPECT_NE(Register("shop", 0, shop.id).id, shop.id);
}

TEST_F(FromOutboxTest, AnIdBelowItsProducersFloorIsTaken) {
  Producer shop = Register("shop", 0);
  const std::string waiting = shop.NextId();
  for (std::size_t gap = 0; gap <= core::limits::kSequenceGaps; ++gap) {
    Post(admin, "decide { id: '" + shop.NextId() + "' outcome: OUTCOME_ROLLBACK }");
    shop.NextId();
  }
  EXPECT_THAT(Call("prepare { id: '$0' messages { topic: 't' } }", waiting),
              IsRefused(v1::Error::STALE_ID, "too old"));
  EXPECT_THAT(Drained(waiting), IsAccepted());
}

TEST_F(FromOutboxTest, ItWaitsForTheTransactionThatItFollows) {
  const std::string second = "00000000000000ab-2";
  EXPECT_THAT(Drained(second, kMadeUp), IsRefused(v1::Error::INCOMPLETE, kMadeUp));
  EXPECT_THAT(Drained(kMadeUp), IsAccepted());
  EXPECT_THAT(Drained(second, kMadeUp), IsAccepted());
  Commit(second);
  Commit(kMadeUp);
  EXPECT_THAT(Drain(), ElementsAre(kMadeUp, second));
}

TEST_F(FromOutboxTest, AStalledDrainerMakesNoDuplicateAfterTheDecisionIsForgotten) {
  const std::string late_copy = Request(kMadeUp, OpOffset());
  EXPECT_THAT(Drained(kMadeUp), IsAccepted());
  Commit(kMadeUp);
  EXPECT_THAT(Drain(), ElementsAre(kMadeUp));
  OutliveTheLog();
  Advance(2h);
  EXPECT_THAT(Call(late_copy), IsRefused(v1::Error::INCOMPLETE, "read it again"));
  EXPECT_THAT(Drained("00000000000000ab-2"), IsAccepted());
}

TEST_F(FromOutboxTest, OneThatWasRolledBackIsRefusedAndCanBeResent) {
  EXPECT_THAT(Drained(kMadeUp), IsAccepted());
  EXPECT_THAT(Call("force_decision { id: '$0' outcome: OUTCOME_ROLLBACK }", kMadeUp), IsAccepted());
  EXPECT_THAT(Drained(kMadeUp), IsRefused(v1::Error::CONFLICT, "rolled back"));
  EXPECT_THAT(Call("resend { id: '$0' }", kMadeUp), IsAccepted());
  EXPECT_THAT(Drained(kMadeUp), IsRefused(v1::Error::CONFLICT, "rolled back"));
  EXPECT_THAT(Drain(), ElementsAre(kMadeUp));
}

// A drainer that has heard of the rollback sends it again only if an operator clears its mark.
TEST_F(FromOutboxTest, OneWhoseRollbackIsForgottenCannotBeToldFromANewOne) {
  EXPECT_THAT(Drained(kMadeUp), IsAccepted());
  EXPECT_THAT(Call("force_decision { id: '$0' outcome: OUTCOME_ROLLBACK }", kMadeUp), IsAccepted());
  EXPECT_THAT(Drained(kMadeUp), IsRefused(v1::Error::CONFLICT, "rolled back"));
  OutliveTheLog();
  Advance(2h);
  EXPECT_EQ(Drained(kMadeUp).prepare().state(), v1::TRANSACTION_STATE_PENDING);
  EXPECT_THAT(Commit(kMadeUp), IsAccepted());
  EXPECT_THAT(Drain(), ElementsAre(kMadeUp));
}

TEST_F(FromOutboxTest, AnotherGroupsIdIsRefused) {
  Producer shop = Register("shop");
  EXPECT_THAT(Call(Request(shop.NextId(), 0, "", "rival")),
              IsRefused(v1::Error::INVALID_ARGUMENT, "not of group rival"));
  EXPECT_THAT(Drained(kMadeUp), IsAccepted());
  EXPECT_THAT(Call(Request(kMadeUp, 0, "", "rival")),
              IsRefused(v1::Error::INVALID_ARGUMENT, "not of group rival"));
  const std::string own = Call("send { messages { topic: 't' } }").send().id();
  EXPECT_THAT(Drained(own + "000"), IsRefused(v1::Error::INVALID_ARGUMENT, "another kind"));
}

TEST_F(FromOutboxTest, AKeyMayDrainOnlyForItsOwnGroup) {
  const SessionId shop = Connect(
      "access_key: 'shop' producer_group: 'shop' owned_groups: 'shop' "
      "grants { right: PRODUCE topics: 't' }");
  EXPECT_THAT(Call(shop, Request(kMadeUp, 0, "", "rival")),
              IsRefused(v1::Error::PERMISSION_DENIED, "rival"));
  EXPECT_THAT(Call(shop, Request(kMadeUp, 0)), IsAccepted());
  EXPECT_THAT(Call(shop, "decide { id: '$0' outcome: OUTCOME_COMMIT }", kMadeUp), IsAccepted());
}

}  // namespace
}  // namespace escrow::testing
