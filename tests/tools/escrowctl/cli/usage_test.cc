// What every command has in common: flags, exit codes, and safety on a terminal.
#include <algorithm>
#include <sstream>

#include "tests/support/loopback.h"
#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {
namespace {

ProcessResult CtlWithoutBroker(Args args) {
  const ReservedPort nobody;
  return RunProcess(CtlCommand(nobody.address(), std::move(args)));
}

// Holds for output about text that is ASCII apart from its mischief.
bool IsPlainAscii(const std::string& text) {
  return std::ranges::all_of(text, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

const char* const kMischief = "a\x1b[2J\u009b31m\u202eb\u202c\x7f\rc";

TEST(EscrowctlUsage, EveryCommandHasHelpWithAnExample) {
  std::vector<Args> commands = {{}};
  for (std::size_t next = 0; next < commands.size(); ++next) {
    Args args = commands[next];
    std::string path = "escrowctl";
    for (const std::string& word : args) path += " " + word;
    args.emplace_back("--help");
    const ProcessResult help = CtlWithoutBroker(args);
    EXPECT_EQ(help.exit_code, 0) << help;
    EXPECT_THAT(help.out, AllOf(HasSubstr("Usage: " + path + " ["), HasSubstr("Example")));

    std::istringstream list(
        help.out.substr(std::min(help.out.find("\nCommands:\n"), help.out.size())));
    std::string line;
    for (std::getline(list >> std::ws, line); std::getline(list, line) && !line.empty();) {
      args.back() = line.substr(2, line.find(' ', 2) - 2);
      commands.push_back(args);
    }
  }
  EXPECT_THAT(commands, ::testing::IsSupersetOf({Args{"status"}, Args{"log", "repair"}}));
}

TEST(EscrowctlUsage, PrintsItsVersion) {
  EXPECT_EQ(CtlWithoutBroker({"--version"}).out, "escrowctl " ESCROW_VERSION "\n");
}

TEST(EscrowctlUsage, BadUsageExitsWithTwoBeforeAnyBrokerIsAsked) {
  const std::vector<std::pair<Args, std::string>> cases = {
      {{}, "txn, topic, group, send, receive"},
      {{"txn"}, "list, show, commit, rollback, check"},
      {{"txn", "frobnicate"}, "frobnicate"},
      {{"txn", "show"}, "ID is required. See 'escrowctl txn show --help'"},
      {{"txn", "list", "--state", "done"}, "pending, parked"},
      {{"txn", "list", "--limit", "-1"}, "whole number"},
      {{"txn", "list", "--limit", "99999999999999999999"}, "whole number"},
      {{"txn", "list", "--older-than", "5"}, "--older-than"},
      {{"txn", "list", "--topic", ""}, "must not be empty"},
      {{"txn", "list", "--timeout", "0"}, "at least 1ms"},
      {{"topic", "read", "t", "--since", "noon"}, "--since"},
      {{"topic", "read", "t", "--since", "1h", "--offset", "1"}, "excludes"},
      {{"topic", "read", "RMQ_SYS_TRANS_HALF_TOPIC", "--since", "1h"}, "--offset"},
      {{"send", "t", "x", "--half"}, "--group"},
      {{"send", "t", "x", "--group", "g"}, "--half"},
      {{"send", "t", "x", "--half", "-g", "g", "--check-after", "50d"}, "at most"},
      {{"send", "t", "x", "--file", "f"}, "excludes"},
      {{"send", "t", "--file", "/no/such/file"}, "cannot open /no/such/file"},
      {{"send", "t", "--file", "/"}, "cannot read /"},
      {{"send", "t", "x", "--property", "novalue"}, "NAME=VALUE"},
      {{"send", "t", "x", "-p", "a=1", "-p", "a=2"}, "twice"},
      {{"send", "t", "x", "--tag", "\xff"}, "not UTF-8"},
      {{"send", "t", "--tag=", "x"}, "--tag= lacks a value"},
      {{"send", "t", "++"}, "after --"},
      {{"group", "set", "g"}, "name a setting"},
      {{"group", "set", "g", "--keep", "--let-expire"}, "excludes"},
      {{"group", "set", "g", "--max-attempts", "4294967296"}, "whole number"},
      {{"group", "set", "g", "--back-off", "1s,,1m"}, "--back-off"},
      {{"group", "set", "g", "--back-off", "1s,50d"}, "at most 12h"},
      {{"send", "t", "x", "--deliver-at", "15m"}, "not a time"},
      {{"send", "t", "x", "--delay", "367d"}, "at most"},
      {{"receive", "t", "-g", "g", "--tags", "a", "--sql", "b = 1"}, "excludes"},
      {{"dlq", "redrive", "g", "--offset", "1", "--topic", "t"}, "excludes"},
      {{"backup"}, "DIR is required"},
      {{"log", "verify"}, "--data-dir is required"},
      {{"receive", "t"}, "--group"},
      {{"receive", "t", "-g", "g", "--raw", "--json"}, "excludes"},
  };
  for (const auto& [args, complaint] : cases) {
    EXPECT_THAT(CtlWithoutBroker(args), FailsWith(2, complaint));
  }
}

TEST(EscrowctlUsage, MalformedAddressIsBadUsage) {
  for (const char* address :
       {"127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536", "http://127.0.0.1:0"}) {
    EXPECT_THAT(RunProcess(CtlCommand(address, {"txn", "list"})), FailsWith(2, "HOST:PORT"));
  }
}

TEST(EscrowctlUsage, NoBrokerExitsWithThreeAndNamesTheAddress) {
  const ReservedPort nobody;
  // A time-out longer than the test's patience: a refused connection must not be waited out.
  EXPECT_THAT(
      RunProcess(CtlCommand(nobody.address(), {"--json", "--timeout", "1h", "txn", "list"})),
      FailsWith(3, "no broker answers at " + nobody.address()));
}

TEST(EscrowctlUsage, SilentServerIsGivenUpOnAfterTheTimeout) {
  const ReservedPort silent;
  silent.Listen();
  EXPECT_THAT(RunProcess(CtlCommand(silent.address(), {"txn", "list", "--timeout", "200ms"})),
              FailsWith(3, "within 200ms"));
}

TEST(EscrowctlUsage, EndlessInputIsRefusedAtTheLimit) {
  EXPECT_THAT(CtlWithoutBroker({"send", "t", "--file", "/dev/zero"}), FailsWith(1, "4MiB"));
}

TEST_F(Escrowctl, GlobalFlagsStandBeforeOrAfterTheNoun) {
  const std::string program = BinaryPath("escrowctl");
  const std::string& address = broker_.address();
  EXPECT_EQ(RunProcess({program, "--json", "--broker", address, "txn", "list"}).out, "[]\n");
  EXPECT_EQ(RunProcess({program, "txn", "--broker=" + address, "list", "--json"}).out, "[]\n");
  EXPECT_EQ(RunProcess({program, "txn", "list", "--json", "--broker", address}).out, "[]\n");
}

TEST_F(Escrowctl, AddressComesFromTheFlagAndThenFromTheEnvironment) {
  const ReservedPort nobody;
  EXPECT_EQ(RunProcess({BinaryPath("escrowctl"), "txn", "list", "--json"},
                       {.environment = {{"ESCROW_BROKER", broker_.address()}}})
                .out,
            "[]\n");
  EXPECT_EQ(RunProcess(CtlCommand(broker_.address(), {"txn", "list", "--json"}),
                       {.environment = {{"ESCROW_BROKER", nobody.address()}}})
                .out,
            "[]\n");
}

TEST_F(Escrowctl, IgnoresHttpProxySettings) {
  const ReservedPort nobody;
  const std::string proxy = "http://" + nobody.address();
  const ProcessResult listed =
      RunProcess(CtlCommand(broker_.address(), {"txn", "list"}),
                 {.environment = {{"http_proxy", proxy}, {"grpc_proxy", proxy}, {"no_proxy", ""}}});
  EXPECT_EQ(listed.exit_code, 0) << listed;
}

TEST_F(Escrowctl, UsersTextNeverReachesTheTerminalAsControlCodes) {
  const std::string text = kMischief;
  const std::string id = CtlJson({"send", "orders", text, "--tag", text, "--key", text,
                                  "--property", text + "=" + text, "--half", "--group", "shop"})
                             .at("id");
  CtlText({"txn", "commit", id, "--yes", "--reason", text});

  const std::vector<Args> commands = {{"txn", "show", id},
                                      {"txn", "find", text},
                                      {"audit"},
                                      {"topic", "tail", "orders", "--limit", "1"},
                                      {"topic", "read", "orders"},
                                      {"topic", "read", "RMQ_SYS_TRANS_HALF_TOPIC"},
                                      {"topic", "read", "RMQ_SYS_TRANS_OP_HALF_TOPIC"},
                                      {"receive", "orders", "--group", "billing", "--no-ack"}};
  for (Args args : commands) {
    const std::string table = CtlText(args);
    EXPECT_PRED1(IsPlainAscii, table);
    EXPECT_THAT(table, HasSubstr(R"(a\x1b[2J\u009b31m\u202eb\u202c\x7f\rc)"));
    args.emplace_back("--json");
    EXPECT_PRED1(IsPlainAscii, CtlText(args));
  }
  EXPECT_EQ(ReceiveAll().at(0).at("body"), text);
}

TEST_F(Escrowctl, ErrorsNeverReachTheTerminalAsControlCodes) {
  const std::string id = SendHalf();
  CtlText({"txn", "commit", id, "--yes", "--reason", kMischief});
  const std::vector<Args> commands = {{kMischief},
                                      {"txn", "list", "--limit", kMischief},
                                      {"txn", "show", kMischief},
                                      {"txn", "rollback", id, "--yes"},
                                      {"topic", "create", kMischief},
                                      {"send", "orders", "--file", kMischief}};
  for (const Args& args : commands) {
    const ProcessResult result = Ctl(args);
    EXPECT_NE(result.exit_code, 0);
    EXPECT_PRED1(IsPlainAscii, result.err);
  }
}

}  // namespace
}  // namespace escrow::testing
