// Flags, variables and the file, through the real program.
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <fstream>

#include "tests/support/broker_process.h"

namespace escrow::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Configuration : public ::testing::Test {
 protected:
  std::string Save(const std::string& text) const {
    std::ofstream(file_, std::ios::binary) << text;
    return file_;
  }
  ProcessResult Check(const std::string& text, std::vector<std::string> flags = {},
                      const std::map<std::string, std::string>& environment = {}) const {
    flags.insert(flags.begin(),
                 {BinaryPath("escrow-broker"), "--check-config", "--config", Save(text)});
    return RunProcess(flags, {.environment = environment});
  }
  std::string Fault(const std::string& text, const std::vector<std::string>& flags = {},
                    const std::map<std::string, std::string>& environment = {}) const {
    const ProcessResult result = Check("data-dir = 'd'\n" + text, flags, environment);
    EXPECT_EQ(result.exit_code, 2) << result;
    return result.err;
  }

  TempDir dir_;
  std::string file_ = dir_.path() / "escrow.toml";
};

TEST_F(Configuration, AFlagOverridesAVariableWhichOverridesTheFile) {
  const std::string data = dir_.path() / "data";
  const ProcessResult checked =
      Check("data-dir = '" + data +
                "'\nretention = '1h'\nmax-checks = 3\ncheck-after = '1s'\nno-auto-create = true\n",
            {"--retention", "3h"},
            {{"ESCROW_RETENTION", "2h"},
             {"ESCROW_MAX_CHECKS", "4"},
             {"ESCROW_PORT", "tcp://x"},
             {"ESCROW_BROKER", "x:1"}});
  EXPECT_EQ(checked.exit_code, 0) << checked;
  EXPECT_THAT(checked.out, AllOf(HasSubstr("retention = \"3h\"  # the command line"),
                                 HasSubstr("max-checks = \"4\"  # ESCROW_MAX_CHECKS"),
                                 HasSubstr("check-after = \"1s\"  # " + file_ + ":4")));
  EXPECT_FALSE(std::filesystem::exists(data));
  EXPECT_EQ(Check(checked.out).exit_code, 0);
}

TEST_F(Configuration, TheBrokerRunsByItsFileAndItsVariables) {
  for (const bool strict : {false, true}) {
    const BrokerProcess broker(
        {}, {"env", "ESCROW_CONFIG=" + Save("retention = '5h'\nno-auto-create = true"),
             strict ? "ESCROW_RETENTION_SIZE=1GiB" : "ESCROW_NO_AUTO_CREATE=false"});
    const std::string ctl = BinaryPath("escrowctl");
    EXPECT_THAT(RunProcess({ctl, "--broker", broker.address(), "status"}).out, HasSubstr("5h"));
    EXPECT_EQ(RunProcess({ctl, "--broker", broker.address(), "send", "new", "x"}).exit_code,
              strict ? 1 : 0);
  }
}

TEST_F(Configuration, AnUnknownNameIsAnErrorThatSuggestsTheNearest) {
  EXPECT_THAT(Fault("retension = '1h'"),
              AllOf(HasSubstr("escrow.toml:2"), HasSubstr("did you mean 'retention'?")));
  EXPECT_THAT(Fault("check_after = '1s'"), HasSubstr("'check-after'?"));
  EXPECT_THAT(Fault("", {"--max-chekcs=3"}), HasSubstr("did you mean --max-checks?"));
  EXPECT_THAT(Fault("", {}, {{"ESCROW_LISTN", "x"}}), HasSubstr("did you mean ESCROW_LISTEN?"));
}

TEST_F(Configuration, ABadValueNamesWhereItCameFrom) {
  EXPECT_THAT(Fault("\nretention = 72"),
              AllOf(HasSubstr("--retention"), HasSubstr("escrow.toml:3")));
  EXPECT_THAT(Fault("retention = 72h"), AllOf(HasSubstr("escrow.toml:2"), HasSubstr("in quotes")));
  EXPECT_THAT(Fault("max-checks = 1.5"), HasSubstr("whole number"));
  EXPECT_THAT(Fault("[storage]\nretention = '1h'"), HasSubstr("no [sections]"));
  std::string deep;
  while (deep.size() < 800'000) deep += "a.";
  EXPECT_THAT(Fault(deep + "a = 1"), HasSubstr("escrow.toml:2: a dotted name has over 16 parts"));
  EXPECT_THAT(Fault("advertise = ''"), HasSubstr("is empty"));
  for (const std::string address : {"0.0.0.0:8081", "[::]:8081", "a:8081;b:8081", "a:0"}) {
    EXPECT_THAT(Fault("client-address = '" + address + "'"), HasSubstr("--client-address"));
  }
  EXPECT_THAT(Fault("no-auto-create = 'maybe'"), HasSubstr("no-auto-create"));
  EXPECT_THAT(Fault("", {}, {{"ESCROW_METRICS_LISTEN", "9464"}}),
              AllOf(HasSubstr("HOST:PORT"), HasSubstr("ESCROW_METRICS_LISTEN")));
  EXPECT_THAT(Check("data-dir = 'd'\ntls-cert = 'gone.pem'", {"--tls-key", "k.pem"}).err,
              HasSubstr("gone.pem"));
}

TEST_F(Configuration, AFileFromWindowsAndTheSampleAreValid) {
  EXPECT_EQ(Check("\xEF\xBB\xBF# Comment\r\ndata-dir = \"d\"\r\nretention = \"1h\"\r\n").exit_code,
            0);
  std::ifstream sample(SourcePath("tools/packaging/escrow.toml"));
  std::string uncommented;
  for (std::string line; std::getline(sample, line);) {
    uncommented +=
        (line.starts_with("# ") && line.find(" = ") != std::string::npos ? line.substr(2) : line) +
        "\n";
  }
  EXPECT_THAT(Check(uncommented).out, HasSubstr("max-checks"));
}

TEST_F(Configuration, AnEmptyListIsNoSetting) {
  EXPECT_THAT(Check("data-dir = 'd'\netcd = []").out,
              AllOf(HasSubstr("data-dir"), ::testing::Not(HasSubstr("etcd"))));
}

TEST_F(Configuration, SystemdIsToldWhenTheBrokerIsReady) {
  const std::string path = dir_.path() / "notify";
  const Descriptor manager(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(::bind(manager.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  BrokerProcess broker({}, {"env", "NOTIFY_SOCKET=" + path});
  broker.Stop();
  for (const std::string state : {"READY=1", "STOPPING=1"}) {
    std::array<char, 64> told{};
    ::recv(manager.get(), told.data(), told.size() - 1, MSG_DONTWAIT);
    EXPECT_EQ(told.data(), state);
  }
}

}  // namespace
}  // namespace escrow::testing
