// CloudEvents in and out, as people save them.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "escrow/producer.h"
#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {
namespace {

std::string CloudEvent(const std::string& id, const std::string& more = "") {
  return absl::StrCat(R"({"specversion":"1.0","id":")", id, R"(","source":"/shop","type":"paid")",
                      more.empty() ? "" : ",", more, "}");
}

std::string AsUtf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\uFEFF" + text) {
    for (const bool high : {big_endian, !big_endian})
      bytes += static_cast<char>(high ? unit >> 8 : unit);
  }
  return bytes;
}

class CtlEvents : public Escrowctl {
 protected:
  Json Import(const std::string& topic, const std::string& input) const {
    return CtlJson({"send", topic, "--cloudevents"}, input);
  }
  std::string Export(const std::string& topic) const {
    return CtlText({"receive", topic, "-g", "export", "-n", "0", "--wait", "0", "--cloudevents"});
  }
  Json Read(const std::string& topic) const {
    return CtlJson({"topic", "read", topic, "--limit", "0"});
  }
};

TEST_F(CtlEvents, AttributesExtensionsAndDataBecomeTheMessage) {
  Import("orders",
         CloudEvent("1", R"("subject":"17","time":"2030-01-31T09:00:00+01:00","dataschema":null,
      "partitionkey":"k","region":"eu","total":120,"gift":true,"unset":null,
      "data":{"price": 1.10, "serial": 123456789012345678901234567890})") +
             CloudEvent("2", R"("datacontenttype":"text/xml","data":"<a b=\"c\"/>")") +
             CloudEvent("3", R"("datacontenttype":"Application/X+JSON; v=1","data":"text")") +
             CloudEvent("4", R"("data_base64":"aGk=")") + CloudEvent("5", R"("data":null)") +
             CloudEvent("6"));
  const Json read = Read("orders");
  EXPECT_THAT(Each(read, "body"),
              ElementsAre(R"({"price": 1.10, "serial": 123456789012345678901234567890})",
                          R"(<a b="c"/>)", R"("text")", "hi", "null", ""));
  EXPECT_EQ(read[0].at("event"), Json({{"source", "/shop"},
                                       {"id", "1"},
                                       {"type", "paid"},
                                       {"subject", "17"},
                                       {"time", "2030-01-31T09:00:00+01:00"}}));
  EXPECT_EQ(read[0].at("properties"), Json({{"region", "eu"}, {"total", "120"}, {"gift", "true"}}));
  EXPECT_EQ(read[0].at("ordering_key"), "k");
}

TEST_F(CtlEvents, EveryWayOfSavingThemGivesTheSameEvents) {
  const std::string a = CloudEvent("a", R"("data":{"note":"Zoë, \"]} 🙂"})");
  const std::string b = CloudEvent("b", R"("data":[1,2])");
  const std::string array = "[" + a + ", " + b + "]";
  const std::string bom = "\xEF\xBB\xBF";
  const std::vector<std::string> files = {
      a + "\n" + b,
      bom + "\r\n" + a + " \r\n\r\n\t\r\n" + b + "\r\n",
      bom + a + "\n" + bom + b + "\n",
      "[]\n" + array,
      absl::StrReplaceAll(Json::parse(array).dump(2), {{"\n", "\r\n"}}),
      Json::parse(a).dump(4) + "\n" + Json::parse(b).dump(1, '\t')};
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::string topic = absl::StrCat("t", i);
    EXPECT_EQ(Import(topic, files[i]).at("sent"), 2) << topic;
    EXPECT_EQ(Export(topic), absl::StrCat(a, "\n", b, "\n")) << topic;
  }
  EXPECT_EQ(Import("nothing", "\n").at("sent"), 0);
}

TEST_F(CtlEvents, Utf16IsRefusedByName) {
  const std::string event = CloudEvent("a");
  for (const bool big_endian : {false, true}) {
    const std::string file = AsUtf16({event.begin(), event.end()}, big_endian);
    for (const std::string& input : {file, file.substr(2)}) {
      EXPECT_THAT(Ctl({"send", "orders", "--cloudevents"}, input),
                  FailsWith(1, "UTF-16 and other encodings must be saved as UTF-8"));
    }
  }
}

TEST_F(CtlEvents, ABadLineIsNamedAndNothingIsSent) {
  const auto nested = [](int depth) {
    return "\"data\":" + std::string(depth, '[') + std::string(depth, ']');
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"specversion":"1.0")", "line 3 to line 4: it is not JSON"},
      {"id,source", "line 3: it is not JSON"},
      {CloudEvent("x", "\"data\":\"caf\xE9\""), "UTF-8"},
      {CloudEvent("x", "\"data\":1e999"), "line 3: it is not JSON"},
      {std::string("1\0", 2), "line 3: it is not JSON in UTF-8"},
      {"17", "line 3: an event must be a JSON object"},
      {"{}", R"(line 3: the event lacks "specversion")"},
      {CloudEvent(""), R"(lacks "id")"},
      {R"({"specversion":"1.0","id":7})", R"("id" must be a string)"},
      {absl::StrReplaceAll(CloudEvent("x"), {{"1.0", "0.3"}}), R"(only "1.0")"},
      {CloudEvent("x", R"("id":"y")"), "twice"},
      {CloudEvent("x", R"("time":"31/01/2030")"), R"("time" is)"},
      {CloudEvent("x", R"("user":{})"), R"(the extension "user")"},
      {CloudEvent("x", R"("escrowkeys":"[1]")"), "array of strings"},
      {CloudEvent("x", R"("data":1,"data_base64":"")"), "both"},
      {CloudEvent("x", R"("data_base64":"?")"), "not Base64"},
      {CloudEvent("x", R"("datacontenttype":"text/plain","data":{})"), "must be a string"},
      {CloudEvent("x", nested(129)), "more than 128 deep"},
      {CloudEvent("x", nested(200'000)), "more than 128 deep"},
      {CloudEvent("x", "\"data\":\"" + std::string(4 << 20, 'a') + "\""), "limit of 4MiB"},
      {CloudEvent(std::string(40'000, 'x')), "event attributes have"},
      {"[" + CloudEvent("x") + ",{}]", "line 3, event 2: "},
      {"[" + CloudEvent("x"), "line 4: the array"}};
  for (const auto& [bad, complaint] : cases) {
    const std::string input =
        CloudEvent("first", nested(128)) + "\r\n\r\n" + bad + "\r\n" + CloudEvent("last");
    EXPECT_THAT(Ctl({"send", "orders", "--cloudevents"}, input),
                AllOf(FailsWith(1, complaint), FailsWith(1, "nothing was sent")));
  }
  EXPECT_THAT(CtlJson({"topic", "list"}), IsEmpty());
}

TEST_F(CtlEvents, DuplicatesAreReportedByLine) {
  Import("orders", CloudEvent("old"));
  const std::string input =
      CloudEvent("new") + "\n" + CloudEvent("old") + "\n\n" + CloudEvent("new");
  const Json result = Import("orders", input);
  EXPECT_EQ(result.at("sent"), 1);
  EXPECT_THAT(Each(result.at("duplicates"), "line"), ElementsAre(2, 4));
  EXPECT_THAT(CtlText({"send", "orders", "--cloudevents"}, input),
              ContainsRegex("Sent 0 of 3 .*\n2 +/shop +old\n"));
  EXPECT_EQ(Read("orders").size(), 2);
}

TEST_F(CtlEvents, AFailurePartWaySaysHowFarItCameAndARepeatFinishes) {
  std::string input;
  for (int i = 0; i < 1030; ++i) input += CloudEvent(std::to_string(i)) + "\n";
  broker_.Stop();
  broker_.Start({"--max-held", "1000"});
  const Args send = {"--json", "send", "orders", "--cloudevents", "--delay", "1h"};
  EXPECT_THAT(Ctl(send, input), FailsWith(1, "stopped at line 1025, after 1024 of 1030 events"));
  broker_.Stop();
  broker_.Start({});
  EXPECT_EQ(Json::parse(CtlText(send, input)).at("sent"), 6);
  EXPECT_EQ(CtlJson({"topic", "show", "orders"}).at("held"), 1030);
}

TEST_F(CtlEvents, WhatReceiveWritesSendReadsBackUnchanged) {
  const std::vector<std::string> bodies = {"",
                                           "plain text\n",
                                           R"({"a": 1.0})",
                                           "{\n}",
                                           " 1",
                                           "null",
                                           "\xEF\xBB\xBF{}",
                                           std::string("1\0", 2),
                                           "\xff\xfe",
                                           std::string(129, '[') + std::string(129, ']')};
  Import("from", CloudEvent("not JSON after all",
                            R"("datacontenttype":"application/json","data_base64":"ew==")"));
  Event careless = Event::Now("/shop", "paid");
  careless.time = "yesterday";
  ASSERT_TRUE(Producer::Connect({.brokers = {broker_.address()}, .group = "shop"})
                  ->Send({.topic = "from", .event = careless})
                  .ok());
  for (const std::string& body : bodies) {
    CtlText({"send", "from", "--tag", "t", "-k", "a,b", "-k", "\"", "--ordering-key", "é", "-p",
             "region=eu", "-p", "Trace-Id=7", "-p", "id=8", "-p", "empty="},
            body);
  }
  const std::string exported = Export("from");
  for (const absl::string_view line : absl::StrSplit(exported, '\n', absl::SkipEmpty())) {
    EXPECT_EQ(Json::parse(line).at("specversion"), "1.0");
  }
  EXPECT_THAT(exported, HasSubstr(R"("data":{"a": 1.0}})"));
  EXPECT_EQ(Import("to", exported).at("sent"), bodies.size() + 2);
  EXPECT_EQ(Export("to"), exported);

  const auto content = [&](const std::string& topic) {
    Json messages = Read(topic);
    for (Json& message : messages) {
      for (const char* field :
           {"id", "transaction_id", "topic", "sent_at_ms", "released_at_ms", "event"})
        message.erase(field);
    }
    return messages;
  };
  EXPECT_EQ(content("to"), content("from"));
}

TEST_F(CtlEvents, CanBeHeldAsOneTransaction) {
  const std::string id =
      CtlJson({"send", "orders", "--cloudevents", "--half", "-g", "shop", "--tag", "t"},
              CloudEvent("a") + CloudEvent("b"))
          .at("id");
  Import("orders", CloudEvent("b"));
  EXPECT_THAT(CtlText({"txn", "commit", id, "--yes"}),
              HasSubstr("orders at offset 1, orders (dropped as a duplicate"));
  EXPECT_THAT(Each(Read("orders"), "tag"), ElementsAre("", "t"));
}

}  // namespace
}  // namespace escrow::testing
