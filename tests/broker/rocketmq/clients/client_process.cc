#include "tests/broker/rocketmq/clients/client_process.h"

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

ProcessOptions ClientOptions(const std::string& home, const std::string& name_server) {
  const std::string java_options =
      absl::StrCat("-Duser.home=", home, " -Djava.io.tmpdir=", home,
                   " -Drocketmq.namesrv.addr=", name_server, " -Drocketmq.namesrv.domain=127.0.0.1",
                   " -Dcom.rocketmq.remoting.client.connect.timeout=30000"
                   " -Drocketmq.log.level=WARN -Drocketmq.client.logLevel=WARN");
  return {.environment = {{"HOME", home},
                          {"JAVA_TOOL_OPTIONS", java_options},
                          {"LC_ALL", "C.UTF-8"},
                          {"NAMESRV_ADDR", name_server},
                          {"PYTHONDONTWRITEBYTECODE", "1"},
                          {"ROCKETMQ_GO_LOG_LEVEL", "warn"},
                          {"ROCKETMQ_HOME", home},
                          {"rocketmq.client.logRoot", home},
                          {"no_grpc_proxy", "127.0.0.1"}}};
}

void PrintEnd(const std::string& name, const std::string& text) {
  constexpr std::size_t kShown = 20'000;
  if (text.empty()) return;
  std::cerr << "The client's " << name << ":\n"
            << text.substr(text.size() - std::min(text.size(), kShown)) << "\n";
}

}  // namespace

std::vector<std::string> QuickCheckFlags() {
  return {"--check-after=500ms", "--check-interval=500ms", "--check-interval-max=500ms",
          "--max-checks=1000"};
}

std::string BuiltPath(const std::string& name) { return ESCROW_CLIENT_PROGRAMS "/" + name; }

std::string InstalledPath(const std::string& name) { return ESCROW_INSTALLED_CLIENTS "/" + name; }

std::vector<std::string> Java(const std::string& client, const std::vector<std::string>& args) {
  std::vector<std::string> command = {
      ESCROW_JAVA,
      "-XX:TieredStopAtLevel=1",
      "-XX:+UseSerialGC",
      "-XX:-UsePerfData",
      "-cp",
      absl::StrCat(BuiltPath(client + ".jar"), ":", InstalledPath("jars/" + client),
                   "/*:", ESCROW_TEST_JARS)};
  command.insert(command.end(), args.begin(), args.end());
  return command;
}

ClientProcess::ClientProcess(const std::vector<std::string>& command,
                             const std::string& name_server)
    : process_(command, ClientOptions(home_.path(), name_server)) {}

ClientProcess::~ClientProcess() {
  if (!::testing::Test::HasFailure()) return;
  PrintEnd("output", process_.out());
  PrintEnd("errors", process_.err());
  for (const auto& file : std::filesystem::recursive_directory_iterator(home_.path())) {
    if (file.path().extension() == ".log") PrintEnd(file.path().filename(), ReadFile(file));
  }
}

}  // namespace escrow::testing
