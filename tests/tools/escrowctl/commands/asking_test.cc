// Every verb that changes something asks first, and takes --yes.
#include <optional>
#include <set>
#include <sstream>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tests/broker/host/wire_client.h"
#include "tests/support/cluster.h"
#include "tests/support/xa_codes.h"
#include "tests/tools/escrowctl/data_fixture.h"
#include "tests/tools/escrowctl/terminal.h"

namespace escrow::testing {
namespace {

// The verbs that only look, make new files, or exist to carry messages.
std::set<std::string> VerbsThatDoNotAsk() {
  return {"audit",          "backup",     "cluster status", "completion bash", "completion fish",
          "completion zsh", "console",    "dlq list",       "group list",      "group show",
          "key generate",   "log dump",   "log verify",     "producer list",   "producer show",
          "receive",        "relay",      "send",           "status",          "top",
          "topic list",     "topic read", "topic show",     "topic tail",      "trace",
          "txn conflicts",  "txn count",  "txn export",     "txn find",        "txn list",
          "txn show",       "xa list",    "xa show"};
}

std::set<std::string> AllVerbs() {
  std::set<std::string> verbs;
  std::vector<Args> commands = {{}};
  for (std::size_t next = 0; next < commands.size(); ++next) {
    Args args = commands[next];
    args.emplace_back("--help");
    const std::string help = RunProcess(CtlCommand("127.0.0.1:1", args)).out;
    const std::size_t list = help.find("\nCommands:\n");
    if (list == std::string::npos) {
      const std::string verb = absl::StrJoin(commands[next], " ");
      // Only a change has a reason for the audit trail.
      const bool changes =
          help.find("--reason") != std::string::npos || help.find("--yes") != std::string::npos;
      EXPECT_NE(changes, VerbsThatDoNotAsk().contains(verb)) << verb;
      verbs.insert(verb);
      continue;
    }
    std::istringstream lines(help.substr(list));
    std::string line;
    for (std::getline(lines >> std::ws, line); std::getline(lines, line) && !line.empty();) {
      args.back() = line.substr(2, line.find(' ', 2) - 2);
      commands.push_back(args);
    }
  }
  return verbs;
}

class Asking : public DataTest {
 protected:
  enum class Script : std::uint8_t { kNeedsYes, kGoesAhead };

  // `verb` is its words, and `rest` must make it succeed. `state` tells whether anything changed.
  template <typename State>
  void ExpectAsks(const std::string& address, Args verb, const Args& rest, Script script,
                  State state) {
    const std::string name = absl::StrJoin(verb, " ");
    SCOPED_TRACE(name);
    asked_.insert(name);
    verb.insert(verb.end(), rest.begin(), rest.end());
    Args command = CtlCommand(address, verb);
    const auto before = state();
    const Terminal declined(command);
    ASSERT_TRUE(declined.WaitFor("? [y/N]")) << declined.output();
    declined.Type("n\n");
    EXPECT_EQ(declined.Wait(), 1);
    if (script == Script::kNeedsYes) {
      EXPECT_THAT(RunProcess(command), FailsWith(1, "--yes"));
    }
    EXPECT_EQ(state(), before);

    command.emplace_back("--yes");
    const Terminal agreed(command);
    EXPECT_EQ(agreed.Wait(), 0) << agreed.output();
    EXPECT_THAT(agreed.output(), Not(HasSubstr("[y/N]")));
    EXPECT_NE(state(), before);
  }

  void ExpectAsks(const Args& verb, const Args& rest, Script script) {
    ExpectAsks(broker_.address(), verb, rest, script, [&] { return CtlJson({"audit"}); });
  }

  std::string PreparedBranch(const std::string& global_id) const {
    const std::string producer =
        CallUnary(broker_.address(), &v1::Broker::Stub::Register, "group: 'shop'")
            .response.producer_id();
    const auto named = [&](int sequence) {
      return absl::Substitute("id: '$0-$1' xid { global_id: '$2' } ", producer, sequence,
                              global_id);
    };
    const auto xa = [&](int sequence, const std::string& request) {
      EXPECT_EQ(CallUnary(broker_.address(), &v1::Broker::Stub::Xa, named(sequence) + request)
                    .response.code(),
                0);
    };
    xa(1, "verb: START timeout_ms: 3600000");
    CallUnary(broker_.address(), &v1::Broker::Stub::XaWork, named(2) + "messages { topic: 'xa' }");
    xa(3, absl::StrCat("verb: END flags: ", kTmSuccess));
    xa(4, "verb: PREPARE");
    return producer + "-1";
  }

  void ExpectTransactionsAsk() {
    const std::string id = SendHalf("halves");
    ExpectAsks({"txn", "check"}, {id}, Script::kGoesAhead);
    ExpectAsks({"txn", "rollback"}, {id}, Script::kNeedsYes);
    CallUnary(broker_.address(), &v1::Broker::Stub::Decide,
              "outcome: OUTCOME_COMMIT id: '" + id + "'");
    ExpectAsks({"txn", "dismiss"}, {id}, Script::kNeedsYes);
    ExpectAsks({"txn", "resend"}, {id}, Script::kNeedsYes);
    ExpectAsks({"txn", "commit"}, {SendHalf("halves")}, Script::kNeedsYes);
    const std::string branch = PreparedBranch("a");
    ExpectAsks({"xa", "commit"}, {branch}, Script::kNeedsYes);
    ExpectAsks({"xa", "forget"}, {branch}, Script::kNeedsYes);
    ExpectAsks({"xa", "rollback"}, {PreparedBranch("b")}, Script::kNeedsYes);
    ExpectAsks({"producer", "set"}, {"shop", "--max-checks", "3"}, Script::kGoesAhead);
    ExpectAsks({"producer", "pause"}, {"shop"}, Script::kGoesAhead);
    ExpectAsks({"producer", "resume"}, {"shop"}, Script::kGoesAhead);
  }

  void ExpectDeliveryAsks() {
    ExpectAsks({"topic", "create"}, {"t"}, Script::kGoesAhead);
    ExpectAsks({"topic", "set"}, {"t", "--queues", "2"}, Script::kGoesAhead);
    ExpectAsks({"group", "create"}, {"g", "--topic", "t"}, Script::kGoesAhead);
    ExpectAsks({"group", "set"}, {"g", "--let-expire"}, Script::kGoesAhead);
    ExpectAsks({"group", "pause"}, {"g"}, Script::kGoesAhead);
    ExpectAsks({"group", "resume"}, {"g"}, Script::kGoesAhead);
    for (const char* tags : {"red", "blue"}) {
      CtlText({"receive", "t", "-g", "g", "--tags", tags, "--skip-others", "--count", "0", "--wait",
               "0"});
    }
    ExpectAsks({"group", "forget-filter"}, {"g", "red", "--topic", "t"}, Script::kNeedsYes);
    ExpectAsks({"group", "seek"}, {"g", "--topic", "t", "--to-end"}, Script::kNeedsYes);
    ExpectAsks({"group", "delete"}, {"g"}, Script::kNeedsYes);
    ExpectAsks({"topic", "delete"}, {"t"}, Script::kNeedsYes);
    CtlText({"send", "orders", "--lines"}, "a\nb\n");
    FailAll("orders", 2);
    ExpectAsks({"dlq", "redrive"}, {"billing", "--offset", "0"}, Script::kNeedsYes);
    ExpectAsks({"dlq", "discard"}, {"billing"}, Script::kNeedsYes);
    const std::string delayed = CtlJson({"send", "later", "a", "--delay", "1h"}).at("id");
    ExpectAsks(broker_.address(), {"recall"}, {delayed}, Script::kGoesAhead,
               [&] { return CtlJson({"txn", "show", delayed}).at("history"); });
    ExpectAsks({"pause"}, {}, Script::kGoesAhead);
    ExpectAsks({"resume"}, {}, Script::kGoesAhead);
  }

  void ExpectRepairAsks() {
    const std::string damaged = Send("damaged");
    Send("later");
    broker_.Stop();
    Spoil(PositionOf("sent", damaged));
    ExpectAsks(broker_.address(), {"log", "repair"}, {"--data-dir", broker_.data_dir()},
               Script::kNeedsYes, [&] { return Fingerprint(broker_.data_dir()); });
  }

  void ExpectClusterAsks() {
    Cluster cluster({.nodes = 0, .flags = {"--replica-timeout=1m", "--min-in-sync=1"}});
    for (int i = 0; i < 2; ++i) cluster.Add().Start();
    const NodeProcess& asked = cluster.node(0);
    const auto needs = [&] {
      std::optional<v1::GetClusterResponse> answer;
      EXPECT_TRUE(WaitUntil([&] { return (answer = asked.Status()).has_value(); }));
      return answer.value_or(v1::GetClusterResponse()).needs();
    };
    ASSERT_TRUE(WaitUntil([&] { return needs() == v1::GetClusterResponse::INIT; }));
    ExpectAsks(asked.address(), {"cluster", "init"}, {"--timeout", "60s"}, Script::kGoesAhead,
               needs);
    NodeProcess& first = cluster.AwaitLeader(2);
    NodeProcess& second = cluster.Besides(first);
    ExpectAsks(second.address(), {"cluster", "transfer"}, {second.name(), "--timeout", "60s"},
               Script::kGoesAhead, [&] { return cluster.AwaitLeader(2).name(); });
    first.Kill();
    cluster.AwaitLeader(1);
    const Args status =
        CtlCommand(second.address(), {"cluster", "status", "--json", "--timeout", "60s"});
    ExpectAsks(second.address(), {"cluster", "remove"}, {first.name(), "--timeout", "60s"},
               Script::kNeedsYes,
               [&] { return Each(Json::parse(RunProcess(status).out).at("nodes"), "name"); });
    ASSERT_EQ(cluster.etcd().Ctl({"del", "--prefix", "/escrow/"}).exit_code, 0);
    const auto is_lost = [&] {
      return Json::parse(RunProcess(status).out).at("needs") == "recovery";
    };
    ASSERT_TRUE(WaitUntil(is_lost));
    ExpectAsks(second.address(), {"cluster", "recover"}, {"--timeout", "60s"}, Script::kGoesAhead,
               is_lost);
  }

  std::set<std::string> asked_;
};

TEST_F(Asking, EveryVerbThatChangesSomethingAsksAndTakesYes) {
  ExpectTransactionsAsk();
  ExpectDeliveryAsks();
  ExpectRepairAsks();
  ExpectClusterAsks();
  asked_.merge(VerbsThatDoNotAsk());
  EXPECT_THAT(AllVerbs(), ::testing::ContainerEq(asked_)) << "A new verb needs its line above";
}

TEST_F(Asking, AScriptKeepsItsInputWhenItCreatesSetsOrPauses) {
  const ProcessResult loop = RunProcess(
      {"sh", "-c", R"(while read -r name; do "$0" --broker "$1" topic create "$name"; done)",
       BinaryPath("escrowctl"), broker_.address()},
      {.input = "first\nn\nlast\n"});
  EXPECT_EQ(loop.exit_code, 0) << loop;
  EXPECT_THAT(Each(CtlJson({"topic", "list"}), "name"), ElementsAre("first", "last", "n"));
}

}  // namespace
}  // namespace escrow::testing
