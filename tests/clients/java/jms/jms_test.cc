// The JMS provider's JUnit suites and its manual's example, each beside the brokers that it needs.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/support/broker_process.h"
#include "tests/support/cluster.h"
#include "tests/support/process.h"
#include "tests/support/temp_dir.h"

namespace escrow::testing {
namespace {

using Words = std::vector<std::string>;

// The options make a short-lived JVM start sooner.
Words Java(const Words& arguments) {
  Words command = {ESCROW_JAVA, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

Words JUnit(const std::string& brokers, const Words& suites, Words options = {}) {
  options.insert(options.end(), {"-Descrow.broker=" + brokers, "-cp", ESCROW_TEST_JAR,
                                 "org.junit.runner.JUnitCore"});
  for (const std::string& suite : suites) options.push_back("escrow.jms." + suite);
  return Java(options);
}

void ExpectToPass(const Process& junit) {
  EXPECT_EQ(junit.Wait(4 * kPatience), 0) << junit.out() << junit.err();
}

// See KillTest.java.
void RunWithKills(const std::string& brokers, const std::function<void()>& kill_and_restart) {
  const TempDir signals;
  const Process junit(
      JUnit(brokers, {"KillTest"}, {"-Descrow.signals=" + signals.path().string()}));
  for (const char* signal : {"kill-1", "kill-2"}) {
    ASSERT_TRUE(junit.WaitForOutput(signal, 2 * kPatience)) << junit.out() << junit.err();
    kill_and_restart();
    WriteFile(signals.path() / signal, "");
  }
  ExpectToPass(junit);
}

// The manual's first block in that language.
std::string Snippet(const std::string& language) {
  const Words parts = absl::StrSplit(ReadFile(SourcePath("docs/jms.md")), "```" + language + "\n");
  return parts.at(1).substr(0, parts.at(1).find("```"));
}

// `api` is the first part of the API's package, and `class_path` a file of the Java build.
void RunTheExample(const std::string& api, const std::string& class_path) {
  const BrokerProcess broker;
  const TempDir dir;
  WriteFile(dir.path() / "Hello.java",
            absl::StrReplaceAll(Snippet("java"),
                                {{"jakarta.", api + "."}, {"localhost:8081", broker.address()}}));
  const std::string jars = ReadFile(SourcePath("build/release/java/" + class_path));
  const Process hello(Java({"-cp", std::string(absl::StripAsciiWhitespace(jars)),
                            (dir.path() / "Hello.java").string()}));
  EXPECT_EQ(hello.Wait(2 * kPatience), 0) << hello.err();
  EXPECT_EQ(hello.out(), Snippet("text"));
}

TEST(Jms, FollowsTheSpecification) {
  const BrokerProcess broker;
  ExpectToPass(
      Process(JUnit(broker.address(), {"MessageTest", "QueueTest", "TopicTest", "LifecycleTest",
                                       "FactoryTest", "XaTest", "CutTest"})));
}

TEST(Jms, RenewsLeasesAndReportsALongOutage) {
  const BrokerProcess broker;
  ExpectToPass(Process(JUnit(broker.address(), {"PatienceTest"})));
}

TEST(Jms, SurvivesARestart) {
  BrokerProcess broker;
  RunWithKills(broker.address(), [&] {
    broker.Kill();
    broker.Start();
  });
}

TEST(Jms, SurvivesAFailover) {
  Cluster cluster;
  RunWithKills(absl::StrJoin(cluster.addresses(), ","), [&] {
    NodeProcess& leader = cluster.AwaitLeader(3);
    leader.Kill();
    cluster.AwaitLeader(2);
    leader.Start();
  });
}

TEST(Jms, UsesAccessKeysOverTls) {
  const TempDir dir;
  WriteFile(dir.path() / "access.toml", R"(
[keys.shop]
secret = "0123456789abcdef"
producer_group = "shop"
produce = ["queue.orders", "prices"]

[keys.billing]
secret = "0123456789abcdef"
consume = { topics = ["queue.orders", "prices"], groups = ["queue.orders"] }
)");
  const BrokerProcess broker({"--access-file=" + (dir.path() / "access.toml").string()});
  const std::string certificate = (broker.data_dir() / "tls/certificate.pem").string();
  ExpectToPass(
      Process(JUnit(broker.address(), {"SecureTest"}, {"-Descrow.certificate=" + certificate})));
}

TEST(Jms, TheManualsExampleRuns) { RunTheExample("jakarta", "classpath"); }

TEST(Jms, TheManualsExampleRunsOnJavax) { RunTheExample("javax", "classpath-javax"); }

}  // namespace
}  // namespace escrow::testing
