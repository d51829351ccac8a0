#include "tests/broker/cluster/faults/history.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum History::Fate;

class PlantedHistory : public ::testing::Test {
 protected:
  PlantedHistory() {
    history_.Wrote({"a1", "a2"}, kAcknowledged);
    history_.Wrote({"u1", "u2"}, kUnknown);
    history_.Wrote({"refused"}, kRefused);
    history_.Wrote({"undone"}, kRolledBack);
  }

  std::vector<std::string> Consumed(const std::vector<std::string>& topic) {
    for (std::size_t i = 0; i < topic.size(); ++i) history_.Delivered(i, topic[i]);
    return history_.Judge(topic);
  }

  History history_;
};

TEST_F(PlantedHistory, TakesAllOrNothingOfAnUnknownWrite) {
  EXPECT_THAT(Consumed({"a1", "a2"}), IsEmpty());
  EXPECT_THAT(Consumed({"a1", "a2", "u1"}), ElementsAre("present in part: u1"));
  EXPECT_THAT(Consumed({"a1", "a2", "u1", "u2"}), IsEmpty());
}

TEST_F(PlantedHistory, ShowsALoss) {
  EXPECT_THAT(Consumed({"a1"}), ElementsAre("acknowledged but lost: a1"));
}

TEST_F(PlantedHistory, ShowsWhatShouldBeAbsent) {
  EXPECT_THAT(Consumed({"a1", "a2", "a2", "refused", "undone", "stray"}),
              ElementsAre("present twice: a2", "refused but present: refused",
                          "rolled back but present: undone", "never written: stray"));
}

TEST_F(PlantedHistory, ShowsAnOffsetThatChanged) {
  history_.Saw(1, "u1");
  history_.Saw(2, "u2");
  const std::vector<std::string> violations = Consumed({"a1", "a2"});
  EXPECT_THAT(violations, Contains("offset 1 changed from u1 to a2"));
  EXPECT_THAT(violations, Contains("offset 2 changed from u2 to nothing"));
}

TEST_F(PlantedHistory, ShowsAStaleRead) {
  history_.Saw(1, "a2");
  history_.SawEnd(1, history_.known_end());
  EXPECT_THAT(Consumed({"a1", "a2"}), ElementsAre("the end went back from 2 to 1"));
}

TEST_F(PlantedHistory, ShowsADeliveryTooManyOrTooFew) {
  history_.Acked("a1");
  history_.Delivered(0, "a1");
  EXPECT_THAT(history_.Judge({"a1", "a2"}),
              ElementsAre("delivered after its ack: a1", "never delivered to acker: a2"));
}

TEST(PlantedGroup, MayGetAMessageAgainButHasToGetEach) {
  History history({"pusher"});
  history.Wrote({"a", "b"}, kAcknowledged);
  history.Delivered(0, "a");
  history.Delivered(1, "b");
  history.Acked("a");
  history.Delivered(0, "a", "pusher");
  history.Delivered(0, "a", "pusher");
  EXPECT_FALSE(history.HasDelivered({"a", "b"}));
  EXPECT_THAT(history.Judge({"a", "b"}), ElementsAre("never delivered to pusher: b"));
}

}  // namespace
}  // namespace escrow::testing
