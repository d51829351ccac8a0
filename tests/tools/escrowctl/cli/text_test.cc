#include "tools/escrowctl/cli/text.h"

#include "gtest/gtest.h"

namespace escrow::ctl {
namespace {

TEST(EscrowctlText, OrdinaryTextOfAnyScriptIsKept) {
  const std::string text = "naïve 注文 שלום 🫖 {\"a\": 1}";
  EXPECT_TRUE(IsUtf8(text));
  EXPECT_EQ(Printable(text), text);
}

TEST(EscrowctlText, ControlsAndReorderingCharactersAreSpelledOut) {
  EXPECT_EQ(Printable("a\r\n\tb\x1b[2J\x7f"), R"(a\r\n\tb\x1b[2J\x7f)");
  EXPECT_EQ(Printable(std::string(1, '\0')), R"(\x00)");
  EXPECT_EQ(Printable("\u009b\u0085\u061c\u200f\u2028\u202e\u202c\u2066\u2069"),
            R"(\u009b\u0085\u061c\u200f\u2028\u202e\u202c\u2066\u2069)");
}

TEST(EscrowctlText, MalformedUtf8IsSpelledOutByteByByte) {
  const std::pair<std::string, std::string> cases[] = {
      {"\x9b", R"(\x9b)"},                          // A stray continuation.
      {"\xc0\x9b", R"(\xc0\x9b)"},                  // An overlong escape.
      {"\xe2\x80", R"(\xe2\x80)"},                  // Cut short.
      {"\xe2(x", R"(\xe2(x)"},                      // Interrupted.
      {"\xed\xa0\x80", R"(\xed\xa0\x80)"},          // A surrogate.
      {"\xf4\x90\x80\x80", R"(\xf4\x90\x80\x80)"},  // Past the last code point.
      {"\xff", R"(\xff)"},
  };
  for (const auto& [bytes, shown] : cases) {
    EXPECT_FALSE(IsUtf8(bytes)) << shown;
    EXPECT_EQ(Printable(bytes), shown);
  }
}

TEST(EscrowctlText, ShorteningNeverSplitsACharacter) {
  EXPECT_EQ(Shortened("注文する", 2), "注文...");
  EXPECT_EQ(Shortened("注文", 2), "注文");
  EXPECT_EQ(CountCharacters("a注🫖"), 3);
}

}  // namespace
}  // namespace escrow::ctl
