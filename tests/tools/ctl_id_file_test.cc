#include "absl/strings/str_replace.h"
#include "tests/tools/ctl_fixture.h"
#include "tools/escrowctl/txn/id_file.h"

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
           "5F0C2A9E41D7B386-17\n$B.3\n$A.1\n",
           "# Not 1111111111111111-1\n$A\n#1111111111111111-1\n$B\n",
           "Stuck orders, Monday\n\n#,id,note\n#1,$A,\"a, \"\"b\"\"\nc\"\n,,\n#2,\"$B\",5\" nail\n",
           "sep=;\nBetrag;Id\n1,5;$A\n2;$B\n",
           "id\tnote\n'$A\tcaf\xE9\n=\"$B\"\t\n",
           "id,n\n$A,1\n\xEF\xBB\xBFid,n\n$B,2\n",
           "ID                   STATE\n$A  parked   a, b\n$B   pending\n",
       }) {
    const auto file = ParseIds(text);
    ASSERT_TRUE(file.ok()) << text << file.status();
    EXPECT_THAT(file->ids, ElementsAre(kFirstId, kSecondId)) << text;
  }
}

TEST(IdFile, ReadsUtf16InBothByteOrders) {
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : std::string("id\tn\r\n") + kFirstId + "\t1\r\n") {
    little += {c, '\0'};
    big += {'\0', c};
  }
  EXPECT_THAT(ParseIds(little).value().ids, ElementsAre(kFirstId));
  EXPECT_THAT(ParseIds(big).value().ids, ElementsAre(kFirstId));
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
      {std::string("PK\3\4\0\0", 6), "Save it as CSV"},
  };
  for (const auto& [text, complaint] : cases) {
    EXPECT_THAT(std::string(ParseIds(text).status().message()), HasSubstr(complaint)) << text;
  }
}

}  // namespace
}  // namespace escrow::testing
