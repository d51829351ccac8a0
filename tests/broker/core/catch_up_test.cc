#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

// Each group is owed 20 messages, and a pull of one of them is worth 40 ms.
class CatchUpTest : public BrokerTest {
 protected:
  void SetUp() override {
    options.catch_up = {.distance = 0, .bytes_per_ms = 1000, .busy_per_message = 10ms};
    Restart();
    for (const char* group : {"g", "h"}) Pull(group);
    for (int i = 0; i < 20; ++i) Send(std::string(40'000, 'x'));
    Advance(1s);
  }

  std::uint64_t PullOne(const std::string& group = "g", core::Millis lease = 1s) {
    const std::uint64_t request =
        Post(admin, absl::Substitute("pull { group: '$0' topic: 't' max_messages: 1 lease_ms: $1 }",
                                     group, lease.count()));
    Settle();
    return request;
  }

  bool IsServed(std::uint64_t pull) const {
    return replies.contains(pull) && replies.at(pull).pull().deliveries_size() == 1;
  }

  void KeepBusy() {
    for (int i = 0; i < 10; ++i) Send("x", "live");
  }
};

TEST_F(CatchUpTest, AnIdleBrokerServesABacklogWithoutAPause) {
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(IsServed(PullOne()));
}

TEST_F(CatchUpTest, BesideBusyProducersAPullWaitsUntilTheLastOneHasHadItsTime) {
  KeepBusy();
  EXPECT_TRUE(IsServed(PullOne()));
  const std::uint64_t second = PullOne();
  EXPECT_TRUE(IsServed(PullOne("h")));
  Advance(39ms);
  EXPECT_FALSE(replies.contains(second));
  Advance(1ms);
  EXPECT_TRUE(IsServed(second));
}

TEST_F(CatchUpTest, ALightLoadHoldsAPullUpOnlyBriefly) {
  Send("x", "live");
  PullOne();
  const std::uint64_t second = PullOne();
  EXPECT_FALSE(replies.contains(second));
  Advance(10ms);
  EXPECT_TRUE(IsServed(second));
}

TEST_F(CatchUpTest, EveryGroupMayReadTwiceAsFastAsProducersWrite) {
  for (int i = 0; i < 20; ++i) {
    Send(std::string(20'100, 'x'));
    for (const char* group : {"g", "h"}) EXPECT_TRUE(IsServed(PullOne(group)));
  }
}

TEST_F(CatchUpTest, NoPullWaitsLongerThanTheLimit) {
  KeepBusy();
  std::uint64_t last = 0;
  for (int i = 0; i < 10; ++i) last = PullOne();
  Advance(99ms);
  KeepBusy();
  EXPECT_FALSE(replies.contains(last));
  Advance(1ms);
  EXPECT_TRUE(IsServed(last));
}

TEST_F(CatchUpTest, APullWithAShortLeaseNeverWaits) {
  KeepBusy();
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(IsServed(PullOne("g", 999ms)));
}

// A leader that hands over waits for reads that are under way, and not for any deadline.
TEST_F(CatchUpTest, ADrainEndsEveryWait) {
  KeepBusy();
  std::uint64_t last = 0;
  for (int i = 0; i < 10; ++i) last = PullOne();
  EXPECT_FALSE(replies.contains(last));
  broker->Drain();
  Settle();
  EXPECT_TRUE(IsServed(last));
}

TEST_F(CatchUpTest, PullsNearTheEndOfTheLogNeverWait) {
  options.catch_up.distance = kMiB;
  Restart();
  KeepBusy();
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(IsServed(PullOne()));
}

}  // namespace
}  // namespace escrow::testing
