#include "tools/escrowctl/lists/id_file.h"

#include "absl/strings/str_replace.h"
#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {
namespace {

constexpr const char* kFirstId = "5f0c2a9e41d7b386-17";
constexpr const char* kSecondId = "00000000000e1234-2";

// $A and $B stand for the two ids.
absl::StatusOr<ctl::IdFile> ParseIds(const std::string& text, const std::string& column = "") {
  return ctl::ParseIdFile(absl::StrReplaceAll(text, {{"$A", kFirstId}, {"$B", kSecondId}}), column);
}

TEST(IdFile, ReadsListsAndTablesAsTheyAreSaved) {
  for (const char* text : {
           "$A\n$B",
           "\xEF\xBB\xBF$A\r\n\r\n  $B\u00a0\r\n",
           "$A\r$B\r",
           "\"a, b\";\"$A\"\n\"c\";\"$B\"\n",
           "5F0C2A9E41D7B386-17\n$B.3\n$A.1\n",
           "# Not 1111111111111111-1\n$A\n#1111111111111111-1\n$B\n",
           "Stuck orders, Monday\n\n#,id,note\n#1,$A,\"a, \"\"b\"\"\nc\"\n,,\n#2,\"$B\",5\" nail\n",
           "sep=;\nBetrag;Id\n1,5;$A\n2;$B\n",
           "id\tnote\n'$A\tcaf\xE9\n=\"$B\"\t\n",
           "id,n\n$A,1\n\xEF\xBB\xBFid,n\n$B,2\n",
           "ID                   STATE\n$A  parked   a, b\n$B   pending\n",
           "ID  WHY\n$A  answered \"roll back\", but\n$B  \"x\"\n",
           "\xEF\xBB\xBF\"a,b\",$A\r\n\"c\r\nd\",$B\r\n",
       }) {
    const auto file = ParseIds(text);
    ASSERT_TRUE(file.ok()) << text << file.status();
    EXPECT_THAT(file->ids, ElementsAre(kFirstId, kSecondId)) << text;
  }
}

TEST(IdFile, RefusesUtf16ByName) {
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : std::string("id\tn\r\n") + kFirstId + "\t1\r\n") {
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& text : {little, big}) {
    EXPECT_THAT(std::string(ParseIds(text).status().message()), HasSubstr("UTF-16"));
  }
}

TEST(IdFile, CountsWhatItPassesOver) {
  const ctl::IdFile file = ParseIds("Title\nid\n$A\n$B\n$A\n").value();
  EXPECT_EQ(file.heading_rows, 2);
  EXPECT_EQ(file.header, "id");
  EXPECT_EQ(file.duplicates, 1);
}

TEST(IdFile, TakesTheColumnThatIsNamed) {
  const std::string text = "id,Resent As\n$A,$B\n";
  EXPECT_THAT(ParseIds(text, "resent as").value().ids, ElementsAre(kSecondId));
  EXPECT_THAT(ParseIds(text, "1").value().ids, ElementsAre(kFirstId));
  EXPECT_THAT(std::string(ParseIds(text, "key").status().message()), HasSubstr("headed 'key'"));
  EXPECT_THAT(std::string(ParseIds(text, "3").status().message()), HasSubstr("has no id"));
}

TEST(IdFile, GuessesNothing) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "no id such as"},
      {"id\n", "no id such as"},
      {"5f0c2a9e41d7b38-17\n$B\n", "line 1: column 1 has '5f0c2a9e41d7b38-17'"},
      {"$A\n\norder-17\n", "line 3"},
      {"$A\n$B keep this one\n", "line 2"},
      {"n,id\n\"1\n\",$A\n2,\n", "line 4"},
      {"id,behind\n$A,\n$B,$A\n", "--column"},
      {"$A,\"open\n$B,x\n", "line 1: a quote is never closed"},
      {"$A,\"5\" nail\n$B,\"x\"\n", "line 1: a quote is never closed"},
      {"$A\r\n\r\n# note\r\norder-17\r\n", "line 4"},
      {"$A\r\rorder-17\r", "line 3"},
      {"\"5\" nail,$A\n\"x\",$B\n", "line 1: a quote is never closed"},
      {"\"5\" nail,$A,\"x\"\n7,$B,y\n", "line 1: a quote is never closed"},
      {std::string("PK\3\4\0\0", 6), "Save it as CSV"},
  };
  for (const auto& [text, complaint] : cases) {
    EXPECT_THAT(std::string(ParseIds(text).status().message()), HasSubstr(complaint)) << text;
  }
}

absl::StatusOr<ctl::ListFile> ParseList(const std::string& text, const std::string& column = "",
                                        bool has_keys = false) {
  return ctl::ParseListFile(absl::StrReplaceAll(text, {{"$A", kFirstId}, {"$B", kSecondId}}),
                            column, has_keys);
}

// Without what may be headings.
std::vector<std::string> KeysOf(const absl::StatusOr<ctl::ListFile>& list) {
  const auto* file = list.ok() ? std::get_if<ctl::KeyFile>(&*list) : nullptr;
  if (file == nullptr) return {"no keys: " + list.status().ToString()};
  return {file->keys.begin() + static_cast<std::ptrdiff_t>(file->maybe_headings), file->keys.end()};
}

TEST(ListFile, ReadsIdsFromJson) {
  for (const char* text : {
           R"([{"id": "$A", "decision": {"by": "$B"}}, {"id": "$B.2", "transaction_id": "$B"}])",
           "\xEF\xBB\xBF{\"id\": \"$A\"}\r\n{\r\n  \"id\": \"$B\"\r\n}\r\n",
           R"({"action": "commit", "dry_run": true, "ids": ["$A", "$B"]})",
           R"([] ["$A"] ["$B"])",
           ("# Stuck, \"Monday\"\r\n[\r\n# {\"id\": \"1111111111111111-1\"},\r\n\"$A\", "
            "\"$B\"]\r\n# End"),
           "[Monday] stuck\n$A\n$B\n",
       }) {
    const auto list = ParseList(text);
    ASSERT_TRUE(list.ok()) << text << list.status();
    EXPECT_THAT(std::get<ctl::IdFile>(*list).ids, ElementsAre(kFirstId, kSecondId)) << text;
  }
  EXPECT_THAT(std::get<ctl::IdFile>(ParseList("[]\n").value()).ids, IsEmpty());
}

TEST(ListFile, ReadsKeysFromAFileWithoutIds) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"#1007\nYQ1=", ""},
      {"\xEF\xBB\xBFStuck orders, 3 May\r\n\r\nOrder\r\n=\"#1007\"\r\n# a note\r\n YQ1= "
       "\r\n#1007\r\n",
       ""},
      {",#1007,\n,YQ1=,\n", ""},
      {"Paid\nAmount;Order\n1,5;#1007\nAmount;Order\n2;\"YQ1=\"\n", "order"},
      {"1,5\t#1007\n2,5\tYQ1=\n", "2"},
      {"order,note,n\n#1007,\"a\nb, c\",1\nYQ1=,5\" nail,2\n", "order"},
      {R"(["#1007", "YQ1="])", ""},
      {R"({"id": "#1007"} {"id": "YQ1="})", "id"},
      {R"({"order": "#1007"} {"order": "YQ1="})", "order"},
  };
  for (const auto& [text, column] : cases) {
    EXPECT_THAT(KeysOf(ParseList(text, column)), ElementsAre("#1007", "YQ1=")) << text;
  }
  EXPECT_THAT(KeysOf(ParseList("[1007, 9007199254740993]")),
              ElementsAre("1007", "9007199254740993"));
  EXPECT_THAT(KeysOf(ParseList("id,order\n$A,7\n", "order", true)), ElementsAre("7"));
  EXPECT_THAT(KeysOf(ParseList(R"([{"id": "$A", "keys": ["7", "8"]}])", "", true)),
              ElementsAre("7", "8"));
}

TEST(ListFile, GuessesNothing) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"", "", "no id and no key"},
      {"order,amount\n1007,5\n", "", "line 2 has several columns"},
      {"order,amount\n1007,5\n,6\n", "order", "line 3: column 1 has no key"},
      {"order,note\n1007,\"open\n1008,x\n", "order", "line 2: a quote is never closed"},
      {"order\n1007\n", "id", "headed 'id'"},
      {"1007\n1008\xE9\n", "", "line 2: '1008"},
      {"n,id\n1,$A\n", "n", "--keys"},
      {"$A\n1007\n", "", "line 2"},
      {"[\n{\"id\": \"$A\"},\n{\"id\": \"$B\"}\n", "", "lacks a ',' or its ']'"},
      {R"([{"name": "orders"}])", "", "no field 'id'"},
      {R"(["$A", "1007"])", "", "'1007' is not one"},
      {R"([{"id": 17, "order": 1007}])", "", "Name the field that has the keys"},
      {"name,count,order\nLee,2,1006\nSmith, J,5,1007\n", "order",
       "line 3 has 4 columns, and line 1 has 3"},
      {"Lee,2,1006\nSmith, J,5,1007\n", "3", "line 2 has 4 columns"},
      {"Smith, J,5,1007\nLee,2,1006\n", "3", "line 1 has 4 columns"},
      {"order\n1,007\n", "order", "line 2 has 2 columns"},
      {"[1007, 1.5]", "", "whole number"},
  };
  for (const auto& [text, column, complaint] : cases) {
    EXPECT_THAT(std::string(ParseList(text, column).status().message()), HasSubstr(complaint))
        << text;
  }
}

}  // namespace
}  // namespace escrow::testing
