// The access file, the certificates and the flags: at the start, and at a reload.
#include "broker/api/auth/keyring.h"
#include "tests/broker/access/fixture.h"

namespace escrow::testing {
namespace {

TEST(AccessFile, AMistakeIsNamedByLineAndNeverQuotesTheSecret) {
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"", "there is no key"},
      {"[key.a]", "line 1: begin each key with [keys.NAME]"},
      {"[keys.a]\nsecret = " + SecretOf("a"), "line 2: not valid TOML"},
      {"[keys.a]\nsecret = 'short'", "secret of 16 to 256 bytes"},
      {"[keys.a]\nsecret = 12345678901234567", "line 2: write secret as a text"},
      {"[keys.'a/b']", "name a key with"},
      {KeyEntry("a", "") + KeyEntry("a", ""), "line 4: not valid TOML"},
      {KeyEntry("a", "admin = true"), "line 3: a key has no such setting"},
      {KeyEntry("a", "produce = ['orders']"), "needs a producer_group"},
      {KeyEntry("a", "producer_group = 'a'\nproduce = 'orders'"),
       "line 4: write produce as a list"},
      {KeyEntry("a", "producer_group = 'a'\nproduce = ['*.eu']"), "'*.eu' is neither a name"},
      {KeyEntry("a", "producer_group = '*'"), "illegal producer group"},
      {KeyEntry("a", "producer_group = 'rmq|b|orders'"), "the broker makes the groups"},
      {KeyEntry("a", "producer_group = 'a|b'"), "needs a rocketmq_name"},
      {KeyEntry("a", "consume = { topics = ['orders'] }"), "write consume as { topics"},
      {KeyEntry("a", "max_clock_skew = '25h'"), "max_clock_skew as a duration"},
      {KeyEntry("a", "producer_group = 'a'") +
           KeyEntry("b", "producer_group = 'b'\nrocketmq_name = 'a'"),
       "two producer groups have the rocketmq_name 'a'"}};
  for (const auto& [toml, error] : mistakes) {
    const std::string message(api::ParseKeyring(toml).status().message());
    EXPECT_THAT(message, HasSubstr(error)) << toml;
    EXPECT_THAT(message, Not(HasSubstr(SecretOf(""))));
  }
}

TEST(AccessFile, DotsCountAgainstTheDepthOnlyOutsideTextsAndComments) {
  const std::string dots(40, '.');
  const std::string valid = absl::StrCat("# it's ", dots, "\n[keys.a]\nsecret = \"\\\"#", dots,
                                         "\"\n[keys.b]\nsecret = '", dots,
                                         "\\'\n[keys.c]\nsecret = '''it's\n", dots, "''''\n");
  EXPECT_EQ(api::ParseKeyring(valid).status(), absl::OkStatus());
  for (const std::string part : {"a.", "'=' . ", R"("\",".)"}) {
    std::string deep;
    while (deep.size() < 2'000'000) deep += part;
    for (const std::string& last : {deep + "a = 1", "[" + deep + "a]", "b = {" + deep + "a = 1}"}) {
      EXPECT_THAT(std::string(api::ParseKeyring(valid + last).status().message()),
                  HasSubstr("line 9: a dotted name has over 16 parts"));
    }
  }
}

TEST(AccessFile, TheManualsExampleIsValid) {
  const Words parts = absl::StrSplit(ReadFile(SourcePath("docs/security.md")), "```toml\n");
  ASSERT_EQ(parts.size(), 2);
  EXPECT_EQ(api::ParseKeyring(parts[1].substr(0, parts[1].find("```"))).status(), absl::OkStatus());
}

class Files : public AccessTest {
 protected:
  std::string FailureOf(Words flags, int exit_code = 2) const {
    flags.insert(flags.begin(), {BinaryPath("escrow-broker"), "--data-dir", dir.path() / "data"});
    const ProcessResult result = RunProcess(flags);
    EXPECT_EQ(result.exit_code, exit_code) << result;
    return result.err;
  }
};

TEST_F(Files, ABadOneStopsTheStartAndTheCheck) {
  const Certificates made;
  made.MakeAuthority("ca");
  made.Issue("old", "ca", /*days=*/-1);
  WriteFile(made.Path("cut.pem"),
            ReadFile(made.Path("ca.pem")) + ReadFile(made.Path("ca.pem")).substr(0, 99));
  const std::vector<std::pair<Words, std::string>> mistakes = {
      {{"--access-file", made.Path("none")}, "none: No such file"},
      {{"--access-file", dir.path()}, "not a regular file"},
      {{"--access-file", made.Path("ca.key")}, "ca.key, line 1: not valid TOML"},
      {{"--tls-cert", made.Path("old.pem"), "--tls-key", made.Path("old.key")}, "expired on"},
      {{"--tls-cert", made.Path("ca.pem"), "--tls-key", made.Path("old.key")}, "is not the key"},
      {{"--tls-cert", made.Path("cut.pem"), "--tls-key", made.Path("ca.key")}, "cut short"},
      {{"--tls-client-ca", made.Path("ca.key")}, "holds no PEM certificate"},
      {{"--tls-client-ca", made.Path("old.pem")}, "expired on"},
      {{"--tls-client-ca", made.Path("ca.pem"), "--allow-anonymous"}, "contradicts"},
      {{"--tls-client-ca", made.Path("ca.pem"), "--allow-plaintext"}, "contradicts"},
      {{"--require-tls", "--allow-plaintext"}, "contradicts"}};
  for (auto [flags, error] : mistakes) {
    flags.insert(flags.end(), {"--listen", "127.0.0.1:0"});
    EXPECT_THAT(FailureOf(flags), HasSubstr(error));
    flags.emplace_back("--check-config");
    EXPECT_THAT(FailureOf(flags), HasSubstr(error));
  }
}

// The port is that of the test's broker, so nothing is ever opened to the network.
TEST_F(Files, BeyondLoopbackTakesCredentialsOrConsent) {
  const std::string everywhere = "0.0.0.0" + broker.address().substr(broker.address().find(':'));
  EXPECT_THAT(FailureOf({"--listen", everywhere}), HasSubstr("add --allow-anonymous"));
  EXPECT_THAT(FailureOf({"--listen", everywhere, "--require-tls"}),
              HasSubstr("add --allow-anonymous"));
  EXPECT_THAT(FailureOf({"--listen", everywhere, "--allow-plaintext"}),
              HasSubstr("add --allow-anonymous"));
  EXPECT_THAT(FailureOf({"--listen", "[::]:0", "--check-config"}),
              HasSubstr("add --allow-anonymous"));
  EXPECT_THAT(FailureOf({"--listen", everywhere, "--allow-anonymous"}, /*exit_code=*/1),
              HasSubstr("port is in use"));
  EXPECT_THAT(
      FailureOf({"--listen", everywhere, "--access-file", WriteKeys(UsualKeys())}, /*exit_code=*/1),
      HasSubstr("port is in use"));
}

TEST_F(Files, ABadReloadKeepsTheOldKeysAndTheirStreams) {
  Stream shop(channel, As("shop"));
  ASSERT_THAT(shop.Ask("cancel {}"), IsServed());
  WriteKeys("");
  Reload("Keeping the old access keys");
  WriteKeys("[keys.shop]\nsecret = " + SecretOf("shop"));
  Reload("access.toml, line 2");
  EXPECT_THAT(shop.Ask("send { messages { topic: 'orders' } }"), IsServed());
  Do("root", "get_status {}");
}

}  // namespace
}  // namespace escrow::testing
