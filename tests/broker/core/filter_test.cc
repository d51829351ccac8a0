#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

// "yes", "no", or why it is refused.
std::string TrySql(const std::string& sql) {
  v1::StoredMessage stored;
  v1::Message& message = *stored.mutable_message();
  message.set_tag("paid");
  message.mutable_properties()->insert({{"n", "5"},
                                        {"real", "1.5"},
                                        {"city", "O'Hare"},
                                        {"flag", "True"},
                                        {"big", "9007199254740993"}});
  v1::Filter text;
  text.set_sql(sql);
  std::shared_ptr<const core::Filter> filter;
  if (const core::Refusal refusal = core::Filter::Parse(text, filter)) return refusal->message();
  return filter->Matches(stored) ? "yes" : "no";
}

TEST(SqlFilterTest, TheseAreTrue) {
  for (const char* sql : {"n = 5",
                          "5L = n",
                          "n = 5.0",
                          "n <> '5.0'",
                          "real > .5 and real < 2e0",
                          "n >= 5 AND n <= +5",
                          "-n < -4",
                          "n > real",
                          "n BETWEEN 5 AND 5 AND TRUE",
                          "n not between 6 and 9",
                          "TAGS IN ('a', 'paid')",
                          "city = 'O''Hare'",
                          "city NOT IN ('x')",
                          "city CONTAINS 'Ha'",
                          "city STARTSWITH 'O'",
                          "city NOT ENDSWITH 'x'",
                          "absent IS NULL",
                          "n IS NOT NULL",
                          "NOT (n = 6)",
                          "flag",
                          "flag = TRUE",
                          "absent = 1 OR n = 5",
                          "NOT (absent = 1 AND n = 6)",
                          "n = 5 OR city > 1",
                          "n = 5 OR n = 6 AND n = 7",
                          "big > 9007199254740992",
                          "n /* five */ = 5 -- and no more"}) {
    EXPECT_EQ(TrySql(sql), "yes") << sql;
  }
}

TEST(SqlFilterTest, TheseAreFalseNullOrFailed) {
  for (const char* sql :
       {"n = 6", "N = 5", "absent = 1", "absent <> 1", "NOT (absent = 1)", "absent NOT IN ('a')",
        "absent NOT BETWEEN 1 AND 2", "absent >= 1", "n = NULL", "city > 1", "NOT (city > 1)",
        "city > 1 OR n = 5", "city", "NULL", "TAGS = 'PAID'"}) {
    EXPECT_EQ(TrySql(sql), "no") << sql;
  }
}

TEST(SqlFilterTest, AMistakeIsNamedWithItsColumn) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"", "column 1, a property or a value"},
      {"n != 5", "column 3, write <>"},
      {"n = \"5\"", "single quotes"},
      {"n = 'open", "column 5, this string does not end"},
      {"n = 5 /* open", "comment does not end"},
      {"n LIKE 'a'", "column 3, AND, OR or the end"},
      {"n > 'a'", "not a number"},
      {"n = 1.2.3", "not a number"},
      {"n IN (1)", "a string"},
      {"(n = 5", ") is expected"},
      {"5", "not a condition"},
      {std::string(33, '(') + "TRUE" + std::string(33, ')'), "nested more than 32"},
      {std::string(8000, '('), "nested more than 32"},
      {std::string(9000, ' '), "over 8KiB"}};
  for (const auto& [sql, cause] : mistakes) EXPECT_THAT(TrySql(sql), HasSubstr(cause));
  EXPECT_EQ(TrySql(std::string(32, '(') + "TRUE" + std::string(32, ')')), "yes");
}

class FilterTest : public BrokerTest {
 protected:
  void SendTagged(const std::string& tag) {
    Post(admin, absl::Substitute("send { messages { topic: 't' tag: '$0' body: '$0' } }", tag));
  }
  v1::PullResponse PullTags(const std::string& tags) {
    return Call("pull { group: 'g' topic: 't' filter { tags: '$0' } }", tags).pull();
  }
};

TEST_F(FilterTest, WhatNoFilterWantsIsSkippedForGoodAndIsNoLag) {
  for (const char* tag : {"red", "green", "", "blue", "redder", "RED"}) SendTagged(tag);
  EXPECT_THAT(BodiesOf(PullTags(" red || blue ").deliveries()), ElementsAre("red", "blue"));
  Restart();
  EXPECT_THAT(PullTags("*").deliveries(), IsEmpty());
  EXPECT_EQ(Call("list_groups {}").list_groups().groups(0).lag(), 2);
  EXPECT_THAT(Drain("other"), SizeIs(6));
}

TEST_F(FilterTest, APullThatDoesNotWaitStillLooksThroughTheBacklog) {
  for (int i = 0; i < 5000; ++i) SendTagged("hay");
  SendTagged("needle");
  EXPECT_THAT(BodiesOf(PullTags("needle").deliveries()), ElementsAre("needle"));
  SendTagged("hay");
  EXPECT_THAT(PullTags("needle").deliveries(), IsEmpty());
}

TEST_F(FilterTest, AWaitingPullWakesOnlyForAMatch) {
  const std::uint64_t waiting = Post(
      admin, "pull { group: 'g' topic: 't' wait_ms: 9000 filter { sql: 'TAGS = \\'red\\'' } }");
  SendTagged("green");
  Advance(1s);
  EXPECT_FALSE(replies.contains(waiting));
  SendTagged("red");
  Settle();
  EXPECT_THAT(BodiesOf(replies[waiting].pull().deliveries()), ElementsAre("red"));
}

TEST_F(FilterTest, ADamagedMessageIsReportedAndNotSkipped) {
  Send("rotten");
  DamageText("rotten");
  EXPECT_THAT(PullTags("red").damaged(), SizeIs(1));
}

}  // namespace
}  // namespace escrow::testing
