#include "broker/runtime/index/retry_filter.h"

#include "absl/strings/str_cat.h"
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

using runtime::RetryFilter;

constexpr core::Millis kWindow = 10min;
constexpr RetryFilter::Limits kSmall{.keys_per_generation = 1024, .generations = 4};

int CountSuspects(const RetryFilter& filter, const char* prefix, int keys, core::Millis now) {
  int suspects = 0;
  for (int i = 0; i < keys; ++i) {
    if (filter.MayContain(absl::StrCat(prefix, i), kWindow, now)) ++suspects;
  }
  return suspects;
}

void AddKeys(RetryFilter& filter, const char* prefix, int keys, core::Millis now) {
  for (int i = 0; i < keys; ++i) filter.Add(absl::StrCat(prefix, i), now);
}

TEST(RetryFilterTest, SuspectsEveryKeyThatWasAddedAndFewOthers) {
  RetryFilter filter(kWindow, /*has_past=*/false, kSmall);
  AddKeys(filter, "old", 4096, 0ms);
  EXPECT_EQ(CountSuspects(filter, "old", 4096, kWindow), 4096);
  EXPECT_LT(CountSuspects(filter, "new", 4096, kWindow), 41);
}

TEST(RetryFilterTest, ProvesNothingWhileAnEarlierRunIsWithinTheWindow) {
  const RetryFilter filter(kWindow, /*has_past=*/true, kSmall);
  EXPECT_TRUE(filter.MayContain("k", kWindow, kWindow));
  EXPECT_FALSE(filter.MayContain("k", kWindow, kWindow + 1ms));
  EXPECT_TRUE(filter.MayContain("k", core::Millis::max(), 1000h));
}

TEST(RetryFilterTest, ProvesNothingWhileKeysThatDidNotFitAreWithinTheWindow) {
  RetryFilter filter(kWindow, /*has_past=*/false, kSmall);
  AddKeys(filter, "first", 1024, 1min);
  AddKeys(filter, "more", 4096, 2min);
  EXPECT_EQ(filter.generations(), 4);
  EXPECT_EQ(CountSuspects(filter, "first", 1024, 11min), 1024);
  EXPECT_LT(CountSuspects(filter, "first", 1024, 11min + 1ms), 20);
  EXPECT_EQ(CountSuspects(filter, "more", 4096, 12min), 4096);
}

TEST(RetryFilterTest, FreesWhatHasLeftTheWindowAndKnowsThatItDid) {
  RetryFilter filter(kWindow, /*has_past=*/false, kSmall);
  AddKeys(filter, "old", 3000, 1min);
  filter.Add("k", 11min + 1ms);
  EXPECT_EQ(filter.generations(), 1);
  EXPECT_FALSE(filter.MayContain("old0", kWindow, 11min + 1ms));
  // A longer window, or a clock that has been set back a little.
  EXPECT_TRUE(filter.MayContain("old0", 1h, 11min + 1ms));
  EXPECT_TRUE(filter.MayContain("old0", kWindow, 11min));
}

class RetryKeyTest : public BrokerTest {
 protected:
  std::string SendWithKey(const std::string& key) {
    const v1::Reply reply = Call("send { retry_key: '$0' messages { topic: 't' } }", key);
    EXPECT_THAT(reply, IsAccepted());
    return reply.send().id();
  }

  bool ReadsTheIndex(const std::string& key) {
    const std::uint64_t before = store.gets;
    SendWithKey(key);
    return store.gets > before;
  }
};

TEST_F(RetryKeyTest, ANewKeyNeedsTheIndexOnlyForAWindowAfterARestart) {
  EXPECT_FALSE(ReadsTheIndex("first"));
  const std::string before = SendWithKey("before");
  Restart();
  Advance(kWindow);
  EXPECT_EQ(SendWithKey("before"), before);
  EXPECT_TRUE(ReadsTheIndex("early"));
  const std::string after = SendWithKey("after");
  Advance(1ms);
  EXPECT_FALSE(ReadsTheIndex("late"));
  Advance(kWindow - 1ms);
  EXPECT_EQ(SendWithKey("after"), after);
}

}  // namespace
}  // namespace escrow::testing
