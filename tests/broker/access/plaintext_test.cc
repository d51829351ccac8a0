// Whether a broker that listens beyond loopback takes calls without TLS.
#include "tests/broker/access/fixture.h"

namespace escrow::testing {
namespace {

class Plaintext : public ::testing::Test {
 protected:
  // On every address of a network namespace of its own, which has no route out.
  void Start(const Words& flags) {
    Words command = {"unshare",
                     "--map-root-user",
                     "--net",
                     "sh",
                     "-c",
                     R"(PATH=$PATH:/usr/sbin ip link set lo up && exec "$0" "$@")",
                     BinaryPath("escrow-broker"),
                     "--data-dir",
                     dir_.path() / "data",
                     "--listen",
                     "0.0.0.0:8081"};
    command.insert(command.end(), flags.begin(), flags.end());
    ASSERT_TRUE(broker_.emplace(command).WaitForOutput("ready on")) << broker_->err();
  }

  void TearDown() override {
    broker_->Signal(SIGTERM);
    EXPECT_EQ(broker_->Wait(), 0) << broker_->err();
  }

  std::string AccessFile() const {
    WriteFile(dir_.path() / "access.toml", UsualKeys());
    return "--access-file=" + (dir_.path() / "access.toml").string();
  }

  ProcessResult Send(bool over_tls) const {
    Headers environment = {{"ESCROW_ACCESS_KEY", "shop"}, {"ESCROW_SECRET", SecretOf("shop")}};
    if (over_tls) environment["ESCROW_TLS_CA"] = dir_.path() / "data/tls/certificate.pem";
    return RunProcess({"nsenter", "--target", std::to_string(broker_->pid()), "--user", "--net",
                       "--preserve-credentials", BinaryPath("escrowctl"), "--broker",
                       "127.0.0.1:8081", "--timeout", "60s", "send", "orders", "hello"},
                      {.environment = environment});
  }

  // Gives the body, and then the status.
  std::string Get(const std::string& url, const Words& options = {}) const {
    Words command = {"nsenter",
                     "--target",
                     std::to_string(broker_->pid()),
                     "--user",
                     "--net",
                     "--preserve-credentials",
                     "curl",
                     "--silent",
                     "--noproxy",
                     "*",
                     "--write-out",
                     "status %{http_code}",
                     "--cacert",
                     dir_.path() / "data/tls/certificate.pem",
                     url};
    command.insert(command.end(), options.begin(), options.end());
    return RunProcess(command).out;
  }

 private:
  TempDir dir_;
  std::optional<Process> broker_;
};

TEST_F(Plaintext, IsRefusedWithKeysAndTheRefusalNamesTheWayOut) {
  ASSERT_NO_FATAL_FAILURE(Start({AccessFile()}));
  const ProcessResult refused = Send(/*over_tls=*/false);
  EXPECT_EQ(refused.exit_code, 1) << refused;
  EXPECT_THAT(refused.err, ::testing::AllOf(HasSubstr("TLS only"), HasSubstr("--allow-plaintext")));
  EXPECT_EQ(Send(/*over_tls=*/true).exit_code, 0);
}

TEST_F(Plaintext, MetricsBeyondLoopbackTakeTlsAndAKeyThatMayMonitorEverything) {
  ASSERT_NO_FATAL_FAILURE(Start({AccessFile(), "--metrics-listen=0.0.0.0:9464"}));
  const Words probe = {"--user", "probe:" + SecretOf("probe")};
  EXPECT_THAT(Get("https://127.0.0.1:9464/metrics", probe),
              ::testing::AllOf(HasSubstr("escrow_build_info"), HasSubstr("status 200")));
  for (const std::string& user :
       {"depot:" + SecretOf("depot"), "probe:" + SecretOf("other"), std::string(":")}) {
    EXPECT_THAT(Get("https://127.0.0.1:9464/metrics", {"--user", user}),
                ::testing::AllOf(HasSubstr("may monitor everything"), HasSubstr("status 401")));
  }
  EXPECT_THAT(
      Get("http://127.0.0.1:9464/metrics", {probe[0], probe[1], "--header", "x-over-tls: 1"}),
      ::testing::AllOf(HasSubstr("--allow-plaintext"), HasSubstr("status 403")));
  EXPECT_EQ(Get("http://127.0.0.1:9464/healthz"), "ok\nstatus 200");
}

TEST_F(Plaintext, MetricsOnLoopbackTakeNoKey) {
  ASSERT_NO_FATAL_FAILURE(Start({AccessFile(), "--metrics-listen=127.0.0.1:9464"}));
  EXPECT_THAT(Get("http://127.0.0.1:9464/metrics"), HasSubstr("status 200"));
}

TEST_F(Plaintext, IsTakenBesideTlsIfItIsAllowed) {
  ASSERT_NO_FATAL_FAILURE(
      Start({AccessFile(), "--allow-plaintext", "--metrics-listen=0.0.0.0:9464"}));
  EXPECT_THAT(Get("http://127.0.0.1:9464/metrics"), HasSubstr("status 200"));
  EXPECT_EQ(Send(/*over_tls=*/false).exit_code, 0);
  EXPECT_EQ(Send(/*over_tls=*/true).exit_code, 0);
}

TEST_F(Plaintext, IsTakenByABrokerThatAsksForNoKey) {
  ASSERT_NO_FATAL_FAILURE(Start({"--allow-anonymous"}));
  EXPECT_EQ(Send(/*over_tls=*/false).exit_code, 0);
}

}  // namespace
}  // namespace escrow::testing
