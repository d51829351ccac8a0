#include "common/units.h"

#include <gtest/gtest.h>

namespace escrow {
namespace {

using namespace std::chrono_literals;

TEST(UnitsTest, ReadsDurations) {
  EXPECT_EQ(ParseDuration("250ms").value(), 250ms);
  EXPECT_EQ(ParseDuration("1.5s").value(), 1500ms);
  EXPECT_EQ(ParseDuration("1h 30m").value(), 90min);
  EXPECT_EQ(ParseDuration("3d").value(), 72h);
  EXPECT_EQ(ParseDuration("0").value(), 0ms);
  for (const char* bad : {"", "5", "-1s", "s", "1x", "1..2s", "1e9s", "999999d"}) {
    EXPECT_FALSE(ParseDuration(bad).ok()) << bad;
  }
}

TEST(UnitsTest, ReadsSizes) {
  EXPECT_EQ(ParseByteSize("4096").value(), 4096);
  EXPECT_EQ(ParseByteSize("1.5 gib").value(), 3 * kGiB / 2);
  EXPECT_EQ(ParseByteSize("10MB").value(), 10'000'000);
  EXPECT_EQ(ParseByteSize("64k").value(), 64 * kKiB);
  for (const char* bad : {"", "-1", "MiB", "1XB", "1 2", "99999TiB"}) {
    EXPECT_FALSE(ParseByteSize(bad).ok()) << bad;
  }
}

TEST(UnitsTest, WritesBoth) {
  EXPECT_EQ(FormatDuration(3h + 5min + 7s), "3h5m");
  EXPECT_EQ(FormatDuration(6s), "6s");
  EXPECT_EQ(FormatDuration(0ms), "0s");
  EXPECT_EQ(FormatByteSize(512), "512B");
  EXPECT_EQ(FormatByteSize(3 * kGiB / 2), "1.5GiB");
}

}  // namespace
}  // namespace escrow
