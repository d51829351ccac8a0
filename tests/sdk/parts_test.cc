// The small pure parts of the SDKs and the benchmark.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/utf8.h"
#include "consumer-sdk/src/consuming/prefetch_buffer.h"
#include "sdk-common/src/validate.h"
#include "tools/bench/measure/histogram.h"
#include "tools/bench/txn/lag.h"
#include "tools/bench/txn/ledger.h"

namespace escrow {
namespace {

using namespace std::chrono_literals;

TEST(TextTest, OnlyWellFormedUtf8Passes) {
  for (const char* text : {"", "plain", "\xc2\x80", "\xed\x9f\xbf", "\xf4\x8f\xbf\xbf"}) {
    EXPECT_TRUE(IsUtf8(text)) << text;
  }
  for (const char* text :
       {"\x80", "\xc1\xbf", "\xe0\x9f\xbf", "\xed\xa0\x80", "\xe2\x82", "\xe2\x82z",
        "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xf8\x88\x80\x80\x80"}) {
    EXPECT_FALSE(IsUtf8(text)) << text;
    EXPECT_TRUE(IsUtf8(TruncateUtf8(text, 100))) << text;
  }
  EXPECT_EQ(TruncateUtf8("a\xff€€", 7), "a?€");
}

TEST(AddressTest, OnlyHostAndPortPass) {
  const auto passes = [](const std::string& address) {
    return sdk::ValidateConnection({&address, 1}, {}).ok();
  };
  for (const char* good : {"localhost:8081", "127.0.0.1:1", "[::1]:65535", "a-b.c_d:80"}) {
    EXPECT_TRUE(passes(good)) << good;
  }
  for (const char* bad : {"", "localhost", ":80", "a:", "a:0", "a:65536", "a:+1", "::1", "a/b:80",
                          "a:1,b:2", "::1:80", "[::1]", "[[a]]:1", "a b:1"}) {
    EXPECT_FALSE(passes(bad)) << bad;
  }
}

Pulled Deliveries(std::size_t count, std::size_t body_bytes) {
  Delivery::Fields fields;
  fields.message.body.resize(body_bytes);
  return {.deliveries = std::vector(count, Delivery(fields))};
}

TEST(PrefetchBufferTest, FetchesAheadOnlyWhatTheHandlersGetThroughSoon) {
  const auto pull_size_after = [](std::chrono::nanoseconds took) {
    sdk::PrefetchBuffer buffer({.concurrency = 2, .max_prefetch = 500});
    EXPECT_EQ(buffer.PullSize(), 2);
    buffer.Add(Deliveries(1, 1));
    buffer.Begin(0);
    buffer.Finish(0, took);
    return buffer.PullSize();
  };
  EXPECT_EQ(pull_size_after(10s), 2);
  EXPECT_EQ(pull_size_after(10ms), 2 + 20);
  EXPECT_EQ(pull_size_after(0ns), 2 + 500);
}

TEST(PrefetchBufferTest, DropsWhatHasExpiredWhileItWaited) {
  const auto at = [](int second) {
    return std::chrono::system_clock::time_point(std::chrono::seconds(second));
  };
  Pulled pulled;
  for (const int expiry : {20, 10, 20}) {
    pulled.deliveries.emplace_back(
        Delivery::Fields{.receipt = {std::to_string(expiry)}, .expires_at = at(expiry)});
  }
  sdk::PrefetchBuffer buffer({});
  buffer.Add(std::move(pulled), at(10));
  EXPECT_TRUE(buffer.DropExpired(at(19)).empty());
  EXPECT_EQ(buffer.DropExpired(at(20)).size(), 1);
  EXPECT_EQ(std::get<Delivery>(buffer.Begin(0)).receipt().token, "10");
  EXPECT_EQ(buffer.DropExpired(at(20)).size(), 1);
  EXPECT_FALSE(buffer.has_waiting());
}

TEST(PrefetchBufferTest, StopsFetchingAtItsByteLimit) {
  sdk::PrefetchBuffer buffer({.concurrency = 8, .max_prefetch_bytes = 100});
  buffer.Add(Deliveries(2, 50));
  EXPECT_EQ(buffer.PullSize(), 0);
  buffer.Begin(0);
  EXPECT_EQ(buffer.PullSize(), 6);
}

TEST(HistogramTest, PercentilesAreWithinOnePercent) {
  bench::Histogram odd;
  bench::Histogram even;
  EXPECT_EQ(odd.Percentile(0.5), 0ns);
  for (int i = 1; i <= 1000; ++i) (i % 2 == 1 ? odd : even).Record(i * 1ms);
  odd.Merge(even);
  for (const int rank : {1, 500, 990}) {
    EXPECT_GE(odd.Percentile(rank / 1000.0), rank * 1ms);
    EXPECT_LE(odd.Percentile(rank / 1000.0), rank * 1010us);
  }
  EXPECT_EQ(odd.Percentile(1), 1s);
}

TEST(LedgerTest, FindsEachWayOfNotComingExactlyOnce) {
  bench::Ledger ledger;
  for (const char* id : {"p-1", "p-2", "p-3"}) ledger.Prepared(id);
  ledger.Delivered("p-1");
  ledger.Committed("p-1");
  ledger.Delivered("stranger-1");
  EXPECT_TRUE(ledger.balance().exact());

  ledger.Delivered("p-1");
  ledger.Committed("p-2");
  ledger.Delivered("p-3");
  const bench::Ledger::Balance balance = ledger.balance();
  EXPECT_FALSE(balance.exact());
  EXPECT_EQ(balance.delivered, 1);
  EXPECT_EQ(balance.duplicates, 1);
  EXPECT_EQ(balance.missing, 1);
  EXPECT_EQ(balance.uncommitted, 1);
}

TEST(LagTest, ASlowConsumerGrowsItAndAStallDoesNot) {
  std::vector<bench::Ledger::Balance> slow;
  std::vector<bench::Ledger::Balance> stalled;
  for (std::uint64_t i = 0; i < 100; ++i) {
    slow.push_back({.delivered = 970 * i, .missing = 30 * i});
    stalled.push_back({.delivered = 1000 * i, .missing = i < 95 ? 200U : 5000U});
  }
  EXPECT_EQ(bench::Lag::Of(slow).by_quarter, (std::array<std::uint64_t, 4>{360, 1110, 1860, 2610}));
  EXPECT_TRUE(bench::Lag::Of(slow).growing);
  EXPECT_FALSE(bench::Lag::Of(slow, /*batch=*/1500).growing);
  EXPECT_FALSE(bench::Lag::Of(stalled).growing);
  EXPECT_EQ(bench::Lag::Of(stalled).at_end, 5000);
  EXPECT_FALSE(bench::Lag::Of({&slow.back(), 1}).growing);
}

}  // namespace
}  // namespace escrow
