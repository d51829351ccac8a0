// escrowctl send --lines.
#include "tests/tools/escrowctl/ctl_fixture.h"
#include "tests/tools/escrowctl/terminal.h"

namespace escrow::testing {
namespace {

class SendLines : public Escrowctl {
 protected:
  ProcessResult SendFile(const std::string& text, Args flags = {}) const {
    WriteFile(dir_.path() / "lines", text);
    flags.insert(flags.begin(), {"send", "orders", "--lines", "--file", dir_.path() / "lines"});
    return Ctl(flags);
  }

  ProcessResult SendThroughPipe(const std::string& text) const {
    return RunProcess({"sh", "-c", R"(cat | "$0" --broker "$1" send orders --lines)",
                       BinaryPath("escrowctl"), broker_.address()},
                      {.input = text});
  }

  TempDir dir_;
};

TEST_F(SendLines, AFileOrAPipeGivesTheSameMessagesHoweverItWasSaved) {
  for (const char* text : {"a, 1\n b\xC3\xA9 \n",
                           "\xEF\xBB\xBF"
                           "a, 1\r\n\r\n \r\n b\xC3\xA9 ",
                           "a, 1\r b\xC3\xA9 \r"}) {
    EXPECT_EQ(SendFile(text).out, "Sent 2 messages to orders.\n");
    EXPECT_EQ(SendThroughPipe(text).out, "Sent 2 messages to orders.\n");
    EXPECT_THAT(Each(ReceiveAll(), "body"),
                ElementsAre("a, 1", " b\xC3\xA9 ", "a, 1", " b\xC3\xA9 "));
  }
}

TEST_F(SendLines, ManyLinesKeepTheirOrderAndShareTheFlags) {
  std::string text;
  std::vector<Json> bodies;
  for (int line = 0; line < 1100; ++line) {
    bodies.emplace_back(std::to_string(line));
    text += std::to_string(line) + "\n";
  }
  EXPECT_EQ(Json::parse(SendFile(text, {"--tag", "t", "--json"}).out).at("sent"), 1100);
  const Json received = ReceiveAll();
  EXPECT_EQ(Each(received, "body"), bodies);
  EXPECT_EQ(received.back().at("tag"), "t");
  EXPECT_THAT(SendFile(text, {"--half", "-g", "shop"}), FailsWith(1, "at most 1024 lines"));
  EXPECT_EQ(SendFile("a\nb\n", {"--half", "-g", "shop"}).exit_code, 0);
  EXPECT_THAT(Each(CtlJson({"txn", "list"}), "message_count"), ElementsAre(2));
}

TEST_F(SendLines, EachLineGetsTheTimeToLive) {
  EXPECT_EQ(SendFile("a\n", {"--ttl", "1h"}).exit_code, 0);
  EXPECT_EQ(SendFile("b\n", {"--ttl", "1h", "--half", "-g", "shop"}).exit_code, 0);
  CtlText({"txn", "commit", "--all", "--yes"});
  const Json received = ReceiveAll();
  ASSERT_EQ(received.size(), 2);
  for (const Json& message : received) {
    EXPECT_GT(message.at("expires_at_ms"), message.at("sent_at_ms"));
  }
}

TEST_F(SendLines, ABadLineStopsAFileBeforeItBeginsAndAPipeWhereItIs) {
  const std::string too_long = "a\r\n" + std::string((4 << 20) + 1, 'x') + "\nc\n";
  EXPECT_THAT(SendFile(too_long), FailsWith(1, "nothing was sent: line 2: it is over the limit"));
  EXPECT_THAT(SendFile("a\n\ncaf\xE9\n"), FailsWith(1, "line 3: it is not UTF-8"));
  EXPECT_THAT(SendFile(std::string("a\0\n\0", 4)), FailsWith(1, "UTF-16"));
  EXPECT_THAT(CtlJson({"topic", "list"}), IsEmpty());
  EXPECT_THAT(SendThroughPipe(too_long), FailsWith(1, "stopped after 1 message: line 2"));
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("a"));
}

TEST_F(SendLines, ALineIsSentBeforeTheInputEnds) {
  CtlText({"topic", "create", "orders"});
  const Terminal terminal(CtlCommand(broker_.address(), {"send", "orders", "--lines"}));
  terminal.Type("first\n");
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"topic", "show", "orders"}).at("messages") == 1; }));
  terminal.Type("second\n\x04");
  EXPECT_EQ(terminal.Wait(), 0);
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("first", "second"));
}

}  // namespace
}  // namespace escrow::testing
