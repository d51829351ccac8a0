// A real broker whose wall clock is wrong for a while.
#include <fstream>

#include "absl/strings/str_cat.h"
#include "tests/broker/host/wire_client.h"
#include "tests/support/broker_process.h"
#include "tests/support/wait.h"

namespace escrow::testing {
namespace {

constexpr int kHoursInAYear = 365 * 24;

class ClockTest : public ::testing::TestWithParam<int> {
 protected:
  void SetClockOff(int hours) const {
    std::ofstream(dir_.path() / "next") << hours;
    std::filesystem::rename(dir_.path() / "next", dir_.path() / "offset");
  }

  // Gives whether it was taken for a duplicate.
  bool SendEvent(const std::string& id) const {
    const auto sent = CallUnary(
        broker_.address(), &v1::Broker::Stub::Send,
        absl::StrCat("messages { topic: 't' event { source: 's' type: 'x' id: '", id, "' } }"));
    return sent.response.placements().at(0).duplicate();
  }

  std::uint64_t FirstOffset() const {
    return CallUnary(broker_.address(), &v1::Admin::Stub::GetTopic, "name: 't'")
        .response.topic()
        .first_offset();
  }

  TempDir dir_;
  BrokerProcess broker_{{},
                        {"env", "LD_PRELOAD=" ESCROW_WRONG_CLOCK,
                         "CLOCK_OFFSET_FILE=" + (dir_.path() / "offset").string(),
                         "ASAN_OPTIONS=verify_asan_link_order=0"}};
};

TEST_P(ClockTest, EventsKeepTheirIdentitiesThroughIt) {
  EXPECT_FALSE(SendEvent("before"));
  SetClockOff(GetParam());
  EXPECT_TRUE(SendEvent("before"));
  EXPECT_FALSE(SendEvent("during"));
  SetClockOff(0);
  for (const char* id : {"before", "during"}) EXPECT_TRUE(SendEvent(id));
  EXPECT_EQ(FirstOffset(), 0);
}

TEST_P(ClockTest, WhatWasWrittenMeanwhileStillExpires) {
  broker_.Stop();
  SetClockOff(GetParam());
  broker_.Start({"--retention", "1s"});
  SendEvent("during");
  broker_.Stop();
  SetClockOff(0);
  broker_.Start();
  int sent = 0;
  EXPECT_TRUE(WaitUntil([&] {
    SendEvent(absl::StrCat(++sent));
    return FirstOffset() > 0;
  }));
}

INSTANTIATE_TEST_SUITE_P(AheadAndBehind, ClockTest,
                         ::testing::Values(kHoursInAYear, -kHoursInAYear));

}  // namespace
}  // namespace escrow::testing
