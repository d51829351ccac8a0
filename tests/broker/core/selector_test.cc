// JMS selectors: the language, and pulls and reads that leave what does not match.
#include <random>
#include <regex>

#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

v1::StoredMessage TypedMessage() {
  v1::StoredMessage stored;
  stored.set_transaction_id("9f3a-17");
  stored.set_part(2);
  stored.set_sent_at_ms(1'800'000'000'000);
  stored.mutable_message()->set_tag("car");
  stored.mutable_message()->mutable_properties()->insert(
      {{"JMS_EscrowTypes", "I:n I:max B:tiny J:big F:f D:d D:nan D:inf Z:yes I:broken I:größe"},
       {"n", "5"},
       {"max", "2147483647"},
       {"tiny", "127"},
       {"big", "9007199254740993"},
       {"f", "0.1"},
       {"d", "1.0E10"},
       {"nan", "NaN"},
       {"inf", "-Infinity"},
       {"yes", "true"},
       {"broken", "five"},
       {"größe", "3"},
       {"text", "5"},
       {"city", "O'Hare"},
       {"sale", "50%_€😀"},
       {"contains", "a"},
       {"JMSCorrelationID", "c-1"}});
  return stored;
}

// "yes", "no", or why it is refused.
std::string Matches(const std::string& selector, const v1::StoredMessage& stored) {
  v1::Filter text;
  text.set_jms(selector);
  std::shared_ptr<const core::Filter> filter;
  if (const core::Refusal refusal = core::Filter::Parse(text, filter)) return refusal->message();
  return filter == nullptr || filter->Matches(stored) ? "yes" : "no";
}

// "true", "false" or "unknown".
std::string TruthOf(const std::string& selector, const v1::StoredMessage& stored = TypedMessage()) {
  std::string verdict = Matches(selector, stored);
  if (verdict == "yes") return "true";
  if (verdict != "no") return verdict;
  return Matches("NOT (" + selector + ")", stored) == "yes" ? "false" : "unknown";
}

void ExpectAll(const std::string& truth, std::initializer_list<const char*> selectors) {
  for (const char* selector : selectors) EXPECT_EQ(TruthOf(selector), truth) << selector;
}

TEST(SelectorLanguageTest, LiteralsAreThoseOfJava) {
  ExpectAll("true", {"0x1F = 31",
                     "017 = 15",
                     "0b101 = n",
                     "1_000L = 1000",
                     "0XFFFFFFFF = -1",
                     "0xFFFFFFFFL = 4294967295",
                     "0xE+1 = 15",
                     "7. = 7",
                     ".5 = 0.5",
                     "7E3 = 7000",
                     "-57.9e+2 = -5790",
                     "2d = 2",
                     "0x1.8p1 = 3",
                     "09.5 = 9.5",
                     "f = 0.1f",
                     "-9223372036854775808 < -9223372036854775807",
                     "city = 'O''Hare'",
                     "yes = true",
                     "n --1 = 6",
                     "n\t=\f5\r\n",
                     "",
                     " "});
}

TEST(SelectorLanguageTest, NumbersArePromotedAndWrapAsInJava) {
  ExpectAll("true", {"n = 5.0",
                     "1 + 2 * 3 = 7",
                     "(1 + 2) * 3 = 9",
                     "10 - 3 - 2 = n",
                     "-n / 2 = -2",
                     "n / 2.0 = 2.5",
                     "- -n = +n",
                     "tiny + tiny = 254",
                     "max + 1 = -2147483648",
                     "max + 1L = 2147483648",
                     "-2147483648 / -1 < 0",
                     "-9223372036854775808 / -1 < 0",
                     "big > 9007199254740992",
                     "big = 9007199254740992.0",
                     "16777217 = 16777216f",
                     "f <> 0.1",
                     "d = 10000000000",
                     "n / 0.0 > 1e308",
                     "inf < -1e308",
                     "nan <> nan"});
  ExpectAll("false", {"nan = nan", "nan <= 1", "nan >= 1", "nan NOT BETWEEN 1 AND 2"});
  ExpectAll("unknown", {"n / 0 = 1", "n / 0L <> 1"});
}

TEST(SelectorLanguageTest, UnlikeTypesCompareAsFalse) {
  ExpectAll("false", {"text = 5", "text <> 5", "text > 1", "n = '5'", "n <> '5'", "yes = 'true'",
                      "text + 1 = 6", "-text < 0", "text >= city", "text <= city", "n IN ('5')",
                      "n LIKE '5'", "text BETWEEN 1 AND 9", "text NOT BETWEEN 6 AND 9"});
  ExpectAll("true", {"text = '5'", "text <> city", "broken = 'five'"});
  ExpectAll("unknown", {"text", "n AND TRUE"});
}

TEST(SelectorLanguageTest, LogicHasThreeValuesAndNotBindsLoosely) {
  ExpectAll("unknown", {"none", "none = 1", "none <> 'a'", "none + 1 > 0", "none NOT IN ('a')",
                        "none NOT LIKE 'a'", "none NOT BETWEEN 1 AND 2", "n BETWEEN 1 AND none",
                        "none AND TRUE", "none OR FALSE", "N = 5"});
  ExpectAll("false", {"none AND FALSE", "n BETWEEN 6 AND none", "none IS NOT NULL",
                      "NOT n = 5 AND n = 6", "city IN ('o''hare')"});
  ExpectAll("true", {"none OR TRUE", "NOT n = 3", "not not yes", "n = 5 OR n = 6 AND n = 7",
                     "none IS NULL", "n between 2 + 3 and 5 AND yes", "n NOT BETWEEN 6 AND none",
                     "city NOT IN ('a', 'b')", "größe = 3", "€_$1 IS NULL", "contains = 'a'"});
}

TEST(SelectorLanguageTest, HeadersComeFromTheMessageOrHaveTheirDefaults) {
  ExpectAll("true", {"JMSType = 'car'", "JMSPriority = 4", "JMSDeliveryMode = 'PERSISTENT'",
                     "JMSMessageID = 'ID:9f3a-17.2'", "JMSTimestamp = 1800000000000",
                     "JMSCorrelationID = 'c-1'", "JMSXGroupID IS NULL"});
  v1::StoredMessage stored;
  v1::Message& message = *stored.mutable_message();
  message.set_ordering_key("k");
  message.mutable_origin()->set_born_at_ms(7);
  message.mutable_properties()->insert(
      {{"JMSPriority", "9"}, {"JMSDeliveryMode", "NON_PERSISTENT"}, {"JMS_EscrowID", "own"}});
  EXPECT_EQ(
      TruthOf("JMSType IS NULL AND JMSCorrelationID IS NULL AND JMSXGroupID = 'k' AND "
              "JMSTimestamp = 7 AND JMSPriority > 8 AND JMSDeliveryMode = 'NON_PERSISTENT' AND "
              "JMSMessageID = 'ID:own'",
              stored),
      "true");
}

TEST(SelectorLanguageTest, LikeCountsCodePointsAndHasAnEscape) {
  ExpectAll("true", {"sale LIKE '______'", "sale LIKE '%€_'", "sale LIKE '%%'", "city LIKE 'O''%e'",
                     R"(sale LIKE '50\%\_%' ESCAPE '\')", "sale LIKE '50€%€_€€_' ESCAPE '€'",
                     "sale LIKE '50%%___' escape '%'", "city NOT LIKE 'o%'"});
  ExpectAll("false", {"sale LIKE '_______'", "sale LIKE ''", "city LIKE '.*'",
                      "city LIKE 'O!%' ESCAPE '!'"});
}

// The patterns are long enough to span the sections that LIKE is matched in.
TEST(SelectorLanguageTest, LikeAgreesWithARegularExpression) {
  std::mt19937 random(1);
  const auto one_in = [&](unsigned count) { return random() % count == 0; };
  std::map<std::string, int> verdicts;
  for (int round = 0; round < 200; ++round) {
    std::string text;
    std::string pattern;
    std::string expression;
    for (auto left = random() % 100; left > 0; --left) {
      const std::string character = one_in(2) ? "a" : "é";
      if (!one_in(100)) text += character;
      const bool is_run = one_in(30);
      const bool is_any = one_in(4);
      if (is_run) text += "éa";
      pattern += (is_run ? "%" : "") + (is_any ? "_" : character);
      expression += (is_run ? ".*" : "") + (is_any ? "(a|é)" : character);
    }
    v1::StoredMessage stored;
    (*stored.mutable_message()->mutable_properties())["s"] = text;
    const std::string verdict = Matches("s LIKE '" + pattern + "'", stored);
    EXPECT_EQ(verdict, std::regex_match(text, std::regex(expression)) ? "yes" : "no")
        << text << " " << pattern;
    ++verdicts[verdict];
  }
  EXPECT_GT(std::min(verdicts["yes"], verdicts["no"]), 30);
}

TEST(SelectorLanguageTest, APatternThatWouldBacktrackForEverEnds) {
  v1::StoredMessage stored;
  (*stored.mutable_message()->mutable_properties())["s"] = std::string(30'000, 'a');
  std::string pattern;
  for (int i = 0; i < 2000; ++i) pattern += "%a_";
  EXPECT_EQ(Matches("s LIKE '" + pattern + "b'", stored), "no");
  EXPECT_EQ(Matches("s LIKE '" + pattern + "'", stored), "yes");
}

TEST(SelectorLanguageTest, AMistakeIsNamedWithItsColumn) {
  std::string nots;
  for (int i = 0; i < 33; ++i) nots += "NOT ";
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"n != 5", "column 3, write <>"},
      {"city = ‘Rome’", "column 8, this character has no meaning"},
      {"n = NULL", "column 5, NULL is no value"},
      {"1st IS NULL", "column 1, this is not a number"},
      {"n = 08", "not a number"},
      {"n = 1_", "not a number"},
      {"n = 0x", "not a number"},
      {"n = 1.5L", "not a number"},
      {"n = 9223372036854775808", "not a number"},
      {"n = 1e999", "not a number"},
      {"n = 1e39f", "not a number"},
      {"n > 'a'", "not a number"},
      {"TRUE > 0", "not a number"},
      {"'a' + 1 = 2", "not a number"},
      {"1 = 'a'", "not a number"},
      {"JMSDeliveryMode = 2", "not a string"},
      {"JMSPriority LIKE '4'", "not a string"},
      {"JMSRedelivered", "cannot use JMSRedelivered"},
      {"n + 1", "not a condition"},
      {"NOT 5", "not a condition"},
      {"escape = 1", "a property or a value"},
      {"n IN (1)", "a string in single quotes"},
      {"n IN ()", "a string in single quotes"},
      {"city LIKE text", "a string in single quotes"},
      {"city NOT = 'a'", "BETWEEN, IN or LIKE"},
      {"city LIKE 'a' ESCAPE 'ab'", "column 22, ESCAPE takes one character"},
      {"city LIKE 'a!' ESCAPE '!'", "column 11, _, % or itself must follow"},
      {"city CONTAINS 'a'", "AND, OR or the end"},
      {"yes /* comment */", "a property or a value"},
      {"city = '\xFF'", "not UTF-8"},
      {nots + "yes", "nested more than 32"},
      {std::string(8000, '-'), "nested more than 32"},
      {std::string(8000, '('), "nested more than 32"},
      {std::string(9000, 'a'), "over 8KiB"}};
  for (const auto& [selector, cause] : mistakes) {
    EXPECT_THAT(Matches(selector, TypedMessage()), HasSubstr(cause));
  }
}

class SelectorTest : public BrokerTest {
 protected:
  // Its body is its correlation id.
  void SendReply(const std::string& id, const std::string& more = "") {
    Post(admin, absl::Substitute("send { messages { topic: 't' body: '$0' $1 properties { key: "
                                 "'JMSCorrelationID' value: '$0' } } }",
                                 id, more));
  }
  static std::string PullFor(const std::string& id, const std::string& more = "") {
    return absl::Substitute(R"(pull { group: 'g' topic: 't' leave_unmatched: true $1
                                      filter { jms: "JMSCorrelationID = '$0'" } })",
                            id, more);
  }
  std::vector<std::string> Take(const std::string& id) {
    const v1::PullResponse pulled = Call(PullFor(id)).pull();
    for (const v1::Delivery& delivery : pulled.deliveries()) Ack(delivery);
    return BodiesOf(pulled.deliveries());
  }
  v1::GroupInfo Group() { return Call("list_groups { group: 'g' }").list_groups().groups(0); }
};

TEST_F(SelectorTest, WhatItPassesOverStaysForOthersAcrossRestarts) {
  for (const char* id : {"a", "b", "c", "d"}) SendReply(id);
  EXPECT_THAT(Take("c"), ElementsAre("c"));
  OutliveTheLog();
  EXPECT_THAT(Take("b"), ElementsAre("b"));
  Restart();
  EXPECT_THAT(Call("pull { group: 'g' topic: 't' filter { tags: 'x' } }").pull().deliveries(),
              IsEmpty());
  EXPECT_EQ(Group().skipped(), 0);
  const std::vector<v1::Delivery> rest = Pull();
  EXPECT_THAT(BodiesOf(rest), ElementsAre("a", "d"));
  EXPECT_EQ(rest.at(0).attempt(), 1);
}

TEST_F(SelectorTest, ManyWaitingSelectorsEachGetTheirOwnAndAreRememberedAsNoFilter) {
  constexpr int kRequests = 200;
  std::vector<std::uint64_t> pulls;
  pulls.reserve(kRequests);
  for (int i = 0; i < kRequests; ++i) {
    pulls.push_back(Post(admin, PullFor(std::to_string(i), "wait_ms: 9000")));
  }
  EXPECT_THAT(Call("forget_filter { group: 'g' topic: 't' filter: '*' }"),
              IsRefused(v1::Error::IN_USE, ""));
  for (int i = kRequests - 1; i >= 0; --i) {
    SendReply(std::to_string(i));
    if (i % 50 == 0) Settle();
  }
  for (int i = 0; i < kRequests; ++i) {
    EXPECT_THAT(BodiesOf(replies[pulls[i]].pull().deliveries()), ElementsAre(std::to_string(i)));
  }
  ASSERT_THAT(Group().filters(), SizeIs(1));
  EXPECT_EQ(Group().filters(0).filter().tags(), "*");
}

// A message that it tried again would be reported as damaged.
TEST_F(SelectorTest, ItTriesNoMessageTwice) {
  SendReply("passed over");
  EXPECT_THAT(Take("mine"), IsEmpty());
  DamageText("passed over");
  EXPECT_THAT(Call(PullFor("mine")).pull().damaged(), IsEmpty());
  EXPECT_THAT(Call(PullFor("new")).pull().damaged(), SizeIs(1));
}

TEST_F(SelectorTest, WhatStaysHoldsBackOnlyItsOrderingKey) {
  SendReply("first", "ordering_key: 'k'");
  SendReply("second", "ordering_key: 'k'");
  SendReply("other", "ordering_key: 'l'");
  EXPECT_THAT(Take("second"), IsEmpty());
  EXPECT_THAT(Take("other"), ElementsAre("other"));
  EXPECT_THAT(Take("first"), ElementsAre("first"));
  EXPECT_THAT(Take("second"), ElementsAre("second"));
}

TEST_F(SelectorTest, WithoutLeavingItSkipsAndIsRememberedLikeAnyFilter) {
  SendReply("a");
  SendReply("b");
  const v1::Reply reply =
      Call(R"(pull { group: 'g' topic: 't' filter { jms: " JMSCorrelationID LIKE 'b' " } })");
  EXPECT_THAT(BodiesOf(reply.pull().deliveries()), ElementsAre("b"));
  Restart();
  EXPECT_EQ(Group().filters(0).filter().jms(), "JMSCorrelationID LIKE 'b'");
  EXPECT_EQ(Group().filters(0).skipped(), 1);
  EXPECT_THAT(
      Call(R"(forget_filter { group: 'g' topic: 't' filter: "JMSCorrelationID LIKE 'b'" })"),
      IsAccepted());
}

TEST_F(SelectorTest, AReadLooksAtOnePageAndChecksItsFilterFirst) {
  const std::string read = R"(read { topic: 't' max_messages: 2 start { offset: $0 }
                                     filter { jms: "JMSCorrelationID $1" } })";
  EXPECT_THAT(Call(read, 0, "> 1"), IsRefused(v1::Error::INVALID_FILTER, "not a number"));
  EXPECT_THAT(Call(read, 0, "= 'd'"), IsRefused(v1::Error::TOPIC_NOT_FOUND, ""));
  for (const char* id : {"a", "b", "c", "d"}) SendReply(id);
  const v1::ReadResponse first = Call(read, 0, "= 'd'").read();
  EXPECT_THAT(first.deliveries(), IsEmpty());
  EXPECT_EQ(first.next_offset(), 2);
  EXPECT_THAT(BodiesOf(Call(read, 2, "= 'd'").read().deliveries()), ElementsAre("d"));
}

}  // namespace
}  // namespace escrow::testing
