#include "absl/strings/str_split.h"
#include "escrow/xa_switch.h"
#include "tests/sdk/xa/fixture.h"

namespace escrow::testing {
namespace {

class XaSwitchTest : public XaTest {
 protected:
  std::string Info() const { return "brokers=" + broker.address() + " group=billing"; }

  // Runs a scenario of driver.c, and gives its output.
  std::string Drive(const std::string& scenario, const std::string& settings = "") const {
    const ProcessResult result = RunProcess({BinaryPath("xa-driver"), scenario, Info() + settings});
    EXPECT_EQ(result.exit_code, 0) << result;
    return result.out;
  }

  static int Open(std::string info) {
    return escrow_xa_switch.xa_open_entry(info.data(), 0, TMNOFLAGS);
  }
};

TEST_F(XaSwitchTest, ACProgramForwardsAMessageWithAllItsParts) {
  const Message input = {.topic = "in",
                         .body = std::string("a\0\xff", 3),
                         .tag = "red",
                         .keys = {"k1", "k2"},
                         .properties = {{"region", "eu"}, {"tier", ""}},
                         .ordering_key = "customer"};
  const std::string id = NewProducer().Send(input).value().id;
  EXPECT_EQ(Drive("forward"), id + "\n");
  const Page page = NewConsumer().Read("orders").value();
  ASSERT_THAT(page.deliveries, SizeIs(1));
  const StoredMessage& output = page.deliveries[0].message();
  EXPECT_EQ(output.body, input.body);
  EXPECT_EQ(output.tag, input.tag);
  EXPECT_EQ(output.keys, input.keys);
  EXPECT_EQ(output.properties, input.properties);
  EXPECT_EQ(output.ordering_key, input.ordering_key);
  EXPECT_EQ(Unacknowledged(), 0);
}

TEST_F(XaSwitchTest, ACProgramRecoversWithASmallArrayAfterBothSidesCrashed) {
  Drive("prepare");
  broker.Kill();
  broker.Start();
  const std::vector<Xid> prepared = NewManager().Recover().value();
  ASSERT_THAT(prepared, SizeIs(5));
  Force(std::ranges::max(prepared), v1::ForceBranchRequest::ROLLBACK);
  Drive("recover");
  EXPECT_THAT(Bodies(), UnorderedElementsAre("0", "2"));
}

TEST_F(XaSwitchTest, EachThreadAndRmidHasItsOwnBranch) {
  Drive("threads");
  EXPECT_THAT(Bodies(), ElementsAre("first", "joined"));
  EXPECT_TRUE(WaitUntil([&] { return Undecided() == 0; }));
}

TEST_F(XaSwitchTest, BadCallsAndMessagesAreRefusedAndSpoilNothing) {
  Drive("bad-calls");
  Drive("bad-messages");
  EXPECT_THAT(Bodies(), ElementsAre("good"));
}

TEST_F(XaSwitchTest, TheInfoStringSetsTheTimeout) {
  Drive("time-out", ";timeout=50ms; client_name=tm connect_timeout=1m request_timeout=1m");
  EXPECT_THAT(Bodies(), IsEmpty());
}

TEST_F(XaSwitchTest, ABadInfoStringIsRefusedWithItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "lacks brokers"},
      {"brokers=" + broker.address(), "lacks group"},
      {"brokers=nonsense group=billing", "HOST:PORT"},
      {"brokers=" + broker.address() + " group=a/b", "a/b"},
      {Info() + " group=again", "sets group twice"},
      {Info() + " timeout", "no value for \"timeout\""},
      {Info() + " timeout=30", "timeout in the xa_open string"},
      {Info() + " timeout=25h", "the branch's timeout"},
      {Info() + " \x1b=1", R"(unknown setting "\x1b")"},
      {Info() + std::string(MAXINFOSIZE, ' '), "longer than 255"},
  };
  for (const auto& [info, cause] : cases) {
    EXPECT_EQ(Open(info), XAER_INVAL) << info;
    EXPECT_THAT(escrow_xa_last_error(), HasSubstr(cause));
  }
  EXPECT_EQ(escrow_xa_switch.xa_open_entry(nullptr, 0, TMNOFLAGS), XAER_INVAL);
}

TEST_F(XaSwitchTest, TheInfoStringGivesAnAccessKeyAndTls) {
  const TempDir dir;
  WriteFile(dir.path() / "s", "the secret of billing");
  WriteFile(dir.path() / "keys",
            "[keys.b]\nsecret = 'the secret of billing'\nproducer_group = 'billing'");
  broker.Kill();
  broker.Start({"--require-tls", "--access-file", dir.path() / "keys"});
  const std::string info =
      Info() + " tls_ca=" + (broker.data_dir() / "tls/certificate.pem").string();
  EXPECT_EQ(Open(info), XAER_RMFAIL);
  EXPECT_THAT(escrow_xa_last_error(), HasSubstr("needs an access key"));
  ASSERT_EQ(Open(info + " access_key=b secret_file=" + (dir.path() / "s").string()), XA_OK)
      << escrow_xa_last_error();
  XID branch{};
  EXPECT_EQ(escrow_xa_switch.xa_recover_entry(&branch, 1, 0, TMSTARTRSCAN), 0);
  EXPECT_EQ(escrow_xa_switch.xa_close_entry(nullptr, 0, TMNOFLAGS), XA_OK);
}

TEST_F(XaSwitchTest, ABrokerThatIsDownIsRmFail) {
  ASSERT_EQ(Open(Info() + " request_timeout=200ms"), XA_OK);
  broker.Kill();
  XID branch = {.formatID = 1, .gtrid_length = 1};
  EXPECT_EQ(escrow_xa_switch.xa_commit_entry(&branch, 0, TMNOFLAGS), XAER_RMFAIL);
  EXPECT_EQ(escrow_xa_switch.xa_recover_entry(&branch, 1, 0, TMSTARTRSCAN), XAER_RMFAIL);
  EXPECT_EQ(escrow_xa_switch.xa_close_entry(nullptr, 0, TMNOFLAGS), XA_OK);
  EXPECT_EQ(Open(Info()), XAER_RMFAIL);
  EXPECT_THAT(escrow_xa_last_error(), HasSubstr(broker.address()));
}

TEST_F(XaSwitchTest, AManagerWithItsOwnHeaderLoadsTheLibraryTwice) {
  const ProcessResult result = RunProcess({BinaryPath("xa-loader"), ESCROW_XA_LIBRARY, Info()});
  EXPECT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(Bodies(), ElementsAre("loaded", "loaded"));
}

TEST(XaLibraryTest, ExportsOnlyItsCSymbols) {
  const ProcessResult listed =
      RunProcess({"nm", "--dynamic", "--defined-only", "--just-symbols", ESCROW_XA_LIBRARY});
  const std::vector<std::string> symbols = absl::StrSplit(listed.out, '\n', absl::SkipEmpty());
  EXPECT_THAT(symbols, UnorderedElementsAre("escrow_xa_switch", "escrow_xa_send",
                                            "escrow_xa_receive", "escrow_xa_last_error"))
      << listed;
}

}  // namespace
}  // namespace escrow::testing
