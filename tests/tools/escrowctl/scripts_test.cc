#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {
namespace {

void WriteScript(const std::filesystem::path& path, const std::string& body) {
  WriteFile(path, "#!/bin/sh\n" + body + "\n");
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
}

// The quick start's story, with this build's programs and with spaces in its paths.
class Quickstart : public ::testing::Test {
 protected:
  Quickstart() {
    std::filesystem::create_directory(bin_);
    std::filesystem::create_directory(scratch_);
    for (const char* name : {"escrow-broker", "escrowctl", "order-producer", "order-consumer"}) {
      std::filesystem::create_symlink(BinaryPath(name), bin_ / name);
    }
  }

  // With one that prints `output` and stays. It forks no child, which could outlive it.
  void ReplaceConsumer(const std::string& output) const {
    const std::filesystem::path program = bin_ / "order-consumer";
    std::filesystem::remove(program);
    WriteScript(program, "printf '" + output + R"('; exec tail -n 0 -f "$0")");
  }

  Process Launch() const {
    return Process({SourcePath("tools/quickstart.sh"), "--bin-dir", bin_},
                   {.environment = {{"TMPDIR", scratch_}}});
  }

  void ExpectNothingLeft() const {
    EXPECT_TRUE(std::filesystem::is_empty(scratch_));
    for (const auto& process : std::filesystem::directory_iterator("/proc")) {
      std::string command;
      std::getline(std::ifstream(process.path() / "cmdline"), command);
      EXPECT_THAT(command, Not(HasSubstr(dir_.path())));
    }
  }

  TempDir dir_;
  std::filesystem::path bin_ = dir_.path() / "my programs";
  std::filesystem::path scratch_ = dir_.path() / "my scratch";
};

TEST_F(Quickstart, TellsTheStoryOfThreeOrdersAndCleansUp) {
  const Process story = Launch();
  ASSERT_EQ(story.Wait(), 0) << story.out() << story.err();
  EXPECT_THAT(story.out(), AllOf(ContainsRegex("pending +order-service +orders"),
                                 HasSubstr("ok: the check-back committed it"),
                                 HasSubstr("ok: orders 1001 and 1003 were each delivered once"),
                                 HasSubstr("escrow-broker --data-dir")));
  EXPECT_EQ(story.err(), "");
  ExpectNothingLeft();
}

TEST_F(Quickstart, CleansUpWhenInterrupted) {
  ReplaceConsumer("waiting\n");
  const Process story = Launch();
  ASSERT_TRUE(story.WaitForOutput("released the message")) << story.err();
  story.Signal(SIGINT);
  EXPECT_EQ(story.Wait(), 130);
  ExpectNothingLeft();
}

TEST_F(Quickstart, FailsAndCleansUpWhenAClaimDoesNotHold) {
  ReplaceConsumer("waiting\nreceived order 1001\nreceived order 1001\n");
  const Process story = Launch();
  EXPECT_EQ(story.Wait(), 1);
  EXPECT_THAT(story.err(), HasSubstr("does not: the consumer got it"));
  ExpectNothingLeft();
}

TEST(OrderProducer, LeavesAHalfThatNoGuardSentUndecided) {
  const BrokerProcess broker;
  const TempDir dir;
  const ProcessResult sent =
      RunProcess(CtlCommand(broker.address(), {"--json", "send", "orders", "x", "--half", "-g",
                                               "order-service", "--check-after", "1ms"}));
  const std::string id = Json::parse(sent.out).at("id");
  const Process service(
      {BinaryPath("order-producer"), "serve", dir.path() / "db", broker.address()});
  ASSERT_TRUE(service.WaitForOutput("the guard is answering")) << service.err();
  Json shown;
  EXPECT_TRUE(WaitUntil([&] {
    shown =
        Json::parse(RunProcess(CtlCommand(broker.address(), {"--json", "txn", "show", id})).out);
    return shown.at("wait_reason") == "no_checker";
  })) << shown;
  EXPECT_EQ(shown.at("checks"), 0);
}

TEST(Scripts, NoInstallNamesOnlyWhatIsMissingAndNeeded) {
  const TempDir stubs;
  WriteScript(stubs.path() / "dpkg-query",
              "case $3 in libleveldb-dev | libgtest-dev) exit 1 ;; esac; echo installed");
  WriteScript(stubs.path() / "apt-get", "echo apt-get ran >&2");
  const auto run = [&](const std::string& script) {
    return RunProcess({SourcePath(script), "--no-install"},
                      {.environment = {{"PATH", stubs.path().string() + ":/usr/bin:/bin"}}});
  };
  for (const auto& [script, packages] :
       {std::pair("tools/build.sh", "libleveldb-dev"),
        std::pair("tools/quickstart.sh", "libleveldb-dev"),
        std::pair("tools/test.sh", "libleveldb-dev libgtest-dev")}) {
    const ProcessResult result = run(script);
    EXPECT_EQ(result.exit_code, 1) << result;
    EXPECT_THAT(result.out, HasSubstr(std::string("--no-install-recommends ") + packages + "\n"));
    EXPECT_EQ(result.err, "");
  }
}

TEST(Scripts, SayWhatToDoOnAnotherSystem) {
  const TempDir stubs;
  WriteScript(stubs.path() / "dpkg-query", "exit 1");
  WriteFile(stubs.path() / "os-release", "ID=ubuntu\nVERSION_ID=\"24.04\"\n");
  const auto run = [&](const std::string& script) {
    return RunProcess({SourcePath(script), "--no-install"},
                      {.environment = {{"PATH", stubs.path().string() + ":/usr/bin:/bin"},
                                       {"OS_RELEASE", stubs.path() / "os-release"}}});
  };
  EXPECT_THAT(run("tools/quickstart.sh").out, HasSubstr("add --conda"));
  EXPECT_THAT(run("tools/test.sh").out, HasSubstr("use a container of Debian 12"));
  EXPECT_THAT(run("tools/package.sh"), FailsWith(1, "run it in a container"));
}

TEST(Scripts, ExplainThemselvesAndRefuseUnknownOptions) {
  for (const char* script :
       {"tools/build.sh", "tools/quickstart.sh", "tools/lint.sh", "tools/package.sh"}) {
    EXPECT_THAT(RunProcess({SourcePath(script), "--help"}).out,
                HasSubstr(std::string("Usage: ") + script));
    EXPECT_THAT(RunProcess({SourcePath(script), "--bogus"}), FailsWith(2, "--bogus"));
  }
}

}  // namespace
}  // namespace escrow::testing
