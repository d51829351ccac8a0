// escrow-compare and tools/compare.sh, with the real servers.
#include <algorithm>
#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace escrow::testing {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;
using Json = nlohmann::json;
namespace fs = std::filesystem;

// Empty if the process has gone.
std::string ProcessFact(const fs::path& process, const char* name) {
  std::string text;
  std::ifstream file(process / name);
  for (std::string part; std::getline(file, part, '\0');) text += part;
  return text;
}

class CompareProgram : public ::testing::Test {
 protected:
  CompareProgram() {
    fs::create_directory(scratch_);
    fs::copy_file(SourcePath("docs/performance.md"), page_);
    for (const fs::path& path : {dir_.path(), scratch_}) {
      fs::permissions(path, fs::perms::others_exec | fs::perms::others_read, fs::perm_options::add);
    }
  }

  std::vector<std::string> Command(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {BinaryPath("escrow-compare"), "--dir", scratch_});
    return flags;
  }

  // The names of the processes that were given a directory in the scratch.
  std::vector<std::string> Servers() const {
    std::vector<std::string> names;
    for (const auto& process : fs::directory_iterator("/proc")) {
      const std::string facts = ProcessFact(process, "cmdline") + ProcessFact(process, "environ");
      std::error_code gone;
      if ((facts + fs::read_symlink(process.path() / "cwd", gone).string()).find(scratch_ / "") !=
          std::string::npos) {
        names.push_back(ProcessFact(process, "comm"));
      }
    }
    return names;
  }

  void ExpectNothingLeft() const {
    EXPECT_THAT(Servers(),
                Each(Not(AnyOf("beam.smp\n", "epmd\n", "escrow-broker\n", "postgres\n"))));
    // Erlang's helper programs end once they notice that their server has.
    EXPECT_TRUE(WaitUntil([&] { return Servers().empty(); }))
        << ::testing::PrintToString(Servers());
    EXPECT_TRUE(fs::is_empty(scratch_));
  }

  TempDir dir_;
  fs::path scratch_ = dir_.path() / "scratch";
  fs::path page_ = dir_.path() / "performance.md";
};

void ExpectCounted(const Json& row, const std::string& contender, const char* count) {
  const Json& round = row.at("contenders").at(contender).at("rounds").at(0);
  EXPECT_GT(round.at("committed"), 0) << contender;
  EXPECT_EQ(round.at(count), round.at("committed")) << contender;
}

TEST_F(CompareProgram, MeasuresEveryContenderAndWritesThePage) {
  // These are for a system's own servers, and must not reach ours.
  const ProcessOptions environment{
      .environment = {{"PGDATABASE", "absent"}, {"RABBITMQ_MNESIA_DIR", "/dev/null/absent"}}};
  const Process compare(
      Command({"--rows=1,consume", "--rounds=1", "--duration=60ms", "--json", "--page", page_}),
      environment);
  ASSERT_EQ(compare.Wait(4 * kPatience), 0) << compare.err();
  ExpectNothingLeft();

  const Json rows = Json::parse(compare.out()).at("rows");
  for (const char* contender :
       {"escrow", "unawaited", "rocketmq", "rabbitmq", "postgres", "grpc"}) {
    ExpectCounted(rows.at("1"), contender, "stored");
  }
  for (const char* contender : {"escrow", "rocketmq", "rabbitmq"}) {
    ExpectCounted(rows.at("consume"), contender, "delivered");
  }
  const auto rate = [&](const char* contender) -> double {
    return rows.at("1").at("contenders").at(contender).at("per_second").at("median");
  };
  EXPECT_GT(rate("disk"), 0);
  EXPECT_DOUBLE_EQ(rows.at("1").at("times_rabbitmq"), rate("escrow") / rate("rabbitmq"));
  EXPECT_EQ(rows.at("consume").at("contenders").at("rabbitmq").at("trials").size(), 3);

  std::string page = ReadFile(page_);
  std::ranges::replace(page, '\n', ' ');
  EXPECT_THAT(page,
              AllOf(HasSubstr("| 256 in flight, with a consumer |"), HasSubstr("1 round of 60ms"),
                    HasSubstr("RabbitMQ 3."), Not(HasSubstr(dir_.path()))));
  EXPECT_THAT(ReadFile(dir_.path() / "comparison.svg"),
              AllOf(HasSubstr(">PostgreSQL outbox</text>"), ::testing::EndsWith("</svg>\n")));
}

TEST_F(CompareProgram, MeasuresTheRemotingRowAndWritesItsTable) {
  const ProcessResult result =
      RunProcess(Command({"--rows=remoting", "--contenders=remoting", "--rounds=1",
                          "--duration=60ms", "--json", "--page", page_}));
  ASSERT_EQ(result.exit_code, 0) << result;
  ExpectNothingLeft();
  ExpectCounted(Json::parse(result.out).at("rows").at("remoting"), "remoting", "stored");
  EXPECT_THAT(ReadFile(page_), HasSubstr("| `remoting` | 64 connections, 1 in flight each |"));
}

TEST_F(CompareProgram, MeasuresOrdersThroughTheGuardAndTheOutboxes) {
  const Process compare(
      Command({"--rows=orders-16", "--rounds=1", "--duration=30ms", "--json", "--page", page_}),
      {.environment = {{"PGDATABASE", "absent"}}});
  ASSERT_EQ(compare.Wait(4 * kPatience), 0) << compare.err();
  ExpectNothingLeft();

  const Json row = Json::parse(compare.out()).at("rows").at("orders-16");
  const auto figure = [&](const char* contender, const char* name) -> double {
    return row.at("contenders").at(contender).at("rounds").at(0).at(name);
  };
  for (const char* contender : {"guard", "guard-unawaited", "outbox-rate", "outbox-latency"}) {
    ExpectCounted(row, contender, "stored");
    ExpectCounted(row, contender, "delivered");
    EXPECT_GT(figure(contender, "wal_bytes_per_order"), 0) << contender;
    EXPECT_GT(figure(contender, "delivery_p50_ms"), 0) << contender;
    EXPECT_GE(figure(contender, "from_begin_p50_ms"), figure(contender, "delivery_p50_ms"))
        << contender;
  }
  EXPECT_GT(figure("outbox-rate", "wal_bytes_per_order"), 1024);
  EXPECT_TRUE(row.at("contenders").at("outbox-latency").at("trials").contains("LISTEN"));
  EXPECT_GT(row.at("times_best_outbox").at("per_second"), 0);
  EXPECT_THAT(ReadFile(page_), AllOf(HasSubstr("| `orders-16` | Orders per second "),
                                     Not(HasSubstr("| `orders-1` "))));
}

TEST_F(CompareProgram, RecyclesSegmentsKeepsARateAndSoaks) {
  const Process compare(
      Command({"--rows=connections,rate,large,soak", "--contenders=escrow,grpc", "--rounds=1",
               "--duration=50ms", "--retention-size=128MiB", "--soak=1s", "--json"}));
  ASSERT_EQ(compare.Wait(4 * kPatience), 0) << compare.err();
  ExpectNothingLeft();

  const Json results = Json::parse(compare.out());
  const auto escrow = [&](const char* row) {
    return results.at("rows").at(row).at("contenders").at("escrow").at("rounds").at(0);
  };
  EXPECT_GT(escrow("large").at("recycled_percent"), 0);
  EXPECT_EQ(escrow("rate").at("delivered"), 1000);
  EXPECT_EQ(escrow("connections").at("connections"), 64);
  ExpectCounted(results.at("rows").at("connections"), "grpc", "stored");
  ExpectCounted(results.at("rows").at("large"), "grpc", "stored");
  EXPECT_EQ(results.at("soak").at("parts").size(), 10);
  EXPECT_GT(results.at("soak").at("peak_resident_mb"), 1);
}

TEST_F(CompareProgram, AnInterruptEndsEveryServerAndLeavesThePageAlone) {
  const Process compare(Command({"--rows=1", "--rounds=100", "--duration=500ms", "--page", page_}));
  ASSERT_TRUE(WaitUntil(
      [&] { return !compare.running() || compare.err().find("Round 1") != std::string::npos; },
      3 * kPatience));
  EXPECT_THAT(Servers(), AllOf(Contains("beam.smp\n"), Contains("epmd\n"), Contains("postgres\n")));
  compare.Signal(SIGINT);
  EXPECT_EQ(compare.Wait(), 1);
  EXPECT_THAT(compare.err(), HasSubstr("escrow-compare: interrupted"));
  ExpectNothingLeft();
  EXPECT_EQ(ReadFile(page_), ReadFile(SourcePath("docs/performance.md")));
}

TEST_F(CompareProgram, AClosedTerminalLeavesNothingEither) {
  std::vector<std::string> command = Command({"--rows=1", "--contenders=escrow", "--rounds=100"});
  command.insert(command.begin(), {"env", "--default-signal=HUP"});
  const Process compare(command);
  ASSERT_TRUE(WaitUntil(
      [&] { return !compare.running() || compare.err().find("Round 2") != std::string::npos; }));
  compare.Signal(SIGHUP);
  EXPECT_EQ(compare.Wait(), 1);
  ExpectNothingLeft();
}

TEST_F(CompareProgram, TheBrokerTakesNoSettingFromTheEnvironment) {
  std::vector<std::string> command =
      Command({"--rows=1", "--contenders=escrow", "--rounds=1", "--duration=200ms"});
  command.insert(command.begin(), {"env", "ESCROW_SEGMENT_SIZE=nonsense"});
  const ProcessResult result = RunProcess(command);
  EXPECT_EQ(result.exit_code, 0) << result;
}

TEST_F(CompareProgram, AFailureSaysWhyAndEndsEveryServer) {
  const ProcessResult result =
      RunProcess(Command({"--rows=1", "--contenders=escrow,grpc", "--broker-flag=--no-such-flag"}));
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.err, AllOf(HasSubstr("Escrow, 1 in flight"), HasSubstr("--no-such-flag")));
  ExpectNothingLeft();
}

TEST_F(CompareProgram, RocketMqIsNotStartedWhereItCouldBeReached) {
  std::vector<std::string> command = Command({"--rows=java-1", "--rocketmq-jars", dir_.path()});
  command.insert(command.begin(),
                 {"unshare", "--net", "--map-root-user", "sh", "-c",
                  R"(ip link add wire type veth && ip link set wire up && exec "$@")", "-"});
  const ProcessResult result = RunProcess(command);
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err,
              AllOf(HasSubstr("would listen on the interface wire"), Not(HasSubstr("Starting"))));
  ExpectNothingLeft();
}

TEST_F(CompareProgram, BadUsageIsRefusedBeforeAnythingStarts) {
  WriteFile(page_, "<!-- comparison: begin -->\n<!-- comparison: end -->\n");
  const std::vector<std::pair<std::vector<std::string>, std::string>> mistakes = {
      {{"--rows=1,2"}, "--rows"},
      {{"--contenders=kafka"}, "--contenders"},
      {{"--rounds=0"}, "--rounds"},
      {{"--duration=2m"}, "--duration"},
      {{"--soak=10ms"}, "--soak"},
      {{"--retention-size=1MiB"}, "--retention-size"},
      {{"--rows=soak", "--soak=0"}, "--soak"},
      {{"--rows=java-1"}, "--rocketmq-jars"},
      {{"--rows=rate", "--contenders=postgres"}, "--contenders"},
      {{"--page", page_, "--broker-flag=--segment-size=1MiB"}, "--broker-flag"},
      {{"--page", page_}, "<!-- soak: begin -->"}};
  for (const auto& [flags, complaint] : mistakes) {
    const ProcessResult result = RunProcess(Command(flags));
    EXPECT_EQ(result.exit_code, 2) << result;
    EXPECT_THAT(result.err, AllOf(HasSubstr(complaint), Not(HasSubstr("Starting"))));
  }
}

TEST(CompareScript, ExplainsItselfAndRefusesBadUsageBeforeItBuilds) {
  const std::string script = SourcePath("tools/compare.sh");
  EXPECT_THAT(RunProcess({script, "--help"}).out, HasSubstr("Usage: tools/compare.sh"));
  for (const char* flag : {"--bogus", "--rows"}) {
    const ProcessResult result = RunProcess({script, "--no-install", flag});
    EXPECT_EQ(result.exit_code, 2);
    EXPECT_THAT(result.err, HasSubstr(flag));
  }
  EXPECT_THAT(RunProcess({script, "--no-install", "--write-docs", "--broker-flag=--a=b"}).err,
              HasSubstr("--write-docs excludes --broker-flag"));
}

}  // namespace
}  // namespace escrow::testing
