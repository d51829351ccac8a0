#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

constexpr core::Millis kDecades = std::chrono::years(40);

// The clock is wrong by the first parameter for an hour. The second is whether it is put right
// while the broker is down.
class WrongClockTest : public BrokerTest,
                       public ::testing::WithParamInterface<std::tuple<core::Millis, bool>> {
 protected:
  void WhileTheClockIsWrong(const std::function<void()>& work) {
    const auto [error, restarts] = GetParam();
    Advance(1h);
    now.wall_ms += error.count();
    Advance(1h);
    work();
    now.wall_ms -= error.count();
    restarts ? Restart() : Settle();
  }

  std::uint64_t FirstOffset() {
    return Call("get_topic { name: 't' }").get_topic().topic().first_offset();
  }

  bool IsDuplicate(const std::string& id) {
    return Call("send { messages { topic: 't' event { source: 's' id: '$0' type: 'x' } } }", id)
        .send()
        .placements(0)
        .duplicate();
  }
};

TEST_P(WrongClockTest, MessagesLastForTheRetentionTime) {
  Send("before");
  WhileTheClockIsWrong([this] { Send("during"); });
  Send("after");
  Advance(69h);
  EXPECT_EQ(FirstOffset(), 0);
  Advance(13h);
  EXPECT_EQ(FirstOffset(), 3);
}

TEST_P(WrongClockTest, IdentitiesLastForTheirWindow) {
  IsDuplicate("before");
  WhileTheClockIsWrong([this] {
    EXPECT_TRUE(IsDuplicate("before"));
    IsDuplicate("during");
  });
  Advance(21h);
  EXPECT_TRUE(IsDuplicate("before"));
  EXPECT_TRUE(IsDuplicate("during"));
  Advance(4h);
  EXPECT_FALSE(IsDuplicate("before"));
  EXPECT_FALSE(IsDuplicate("during"));
}

TEST_P(WrongClockTest, RetryKeysLastForTheirWindow) {
  const auto send = [this] { Call("send { retry_key: 'once' messages { topic: 't' } }"); };
  WhileTheClockIsWrong(send);
  Advance(9min);
  send();
  EXPECT_THAT(Drain(), SizeIs(1));
  Advance(2min);
  send();
  EXPECT_THAT(Drain(), SizeIs(1));
}

TEST_P(WrongClockTest, ASeekByTimeFindsItsPlace) {
  Send("0");
  const std::int64_t between_ms = now.wall_ms + 1000;
  Advance(1min);
  Send("1");
  WhileTheClockIsWrong([this] {
    for (const char* body : {"2", "3", "4"}) Send(body);
  });
  Advance(1min);
  const std::int64_t after_ms = now.wall_ms;
  Send("5");
  const auto first_since = [this](std::int64_t at_ms) {
    const v1::Reply reply = Call("read { topic: 't' start { released_at_ms: $0 } }", at_ms);
    return BodiesOf(reply.read().deliveries()).at(0);
  };
  EXPECT_EQ(first_since(between_ms), "1");
  EXPECT_EQ(first_since(after_ms), "5");
}

TEST_P(WrongClockTest, TheAuditTrailKeepsLaterActionsApart) {
  WhileTheClockIsWrong([this] { Call("create_topic { name: 'a' }"); });
  Advance(1h);
  Call("create_topic { name: 'b' }");
  EXPECT_THAT(Call("list_audit {}").list_audit().entries(), SizeIs(2));
}

INSTANTIATE_TEST_SUITE_P(AheadAndBehind, WrongClockTest,
                         ::testing::Combine(::testing::Values(kDecades, -kDecades),
                                            ::testing::Bool()));

}  // namespace
}  // namespace escrow::testing
