#include <csignal>
#include <iostream>
#include <map>

#include "absl/strings/numbers.h"
#include "clients/conformance/suite/fixture.h"

namespace escrow::conformance {
namespace {

constexpr const char* kSuiteUsage = R"(Usage:
  escrow-conformance --adapter COMMAND [--peer COMMAND]   Tests a client library.
  escrow-conformance --payer COMMAND --receiver COMMAND   Tests two bank examples together.
Options:
  --peer COMMAND       The adapter of the library that shares the tables. Default: the C++ one.
  --patience SECONDS   How long a case waits for something before it fails. Default: 60.
  --gtest_filter=PATTERN, --gtest_list_tests and GoogleTest's other flags
)";

class SharedServers : public ::testing::Environment {
  void TearDown() override {
    try {
      StopShared();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
  }
};

bool ReadSettings(const Texts& args) {
  std::string patience = absl::StrCat(settings.patience.count());
  const std::map<std::string, std::string*> options = {{"--adapter", &settings.adapter},
                                                       {"--peer", &settings.peer},
                                                       {"--payer", &settings.payer},
                                                       {"--receiver", &settings.receiver},
                                                       {"--patience", &patience}};
  for (std::size_t i = 0; i < args.size(); ++i) {
    if (args[i].starts_with("--gtest_")) continue;
    const auto option = options.find(args[i]);
    if (option == options.end() || ++i == args.size()) return false;
    *option->second = args[i];
  }
  int seconds = 0;
  if (!absl::SimpleAtoi(patience, &seconds) || seconds < 1) return false;
  settings.patience = std::chrono::seconds(seconds);
  return settings.payer.empty() == settings.receiver.empty() &&
         settings.payer.empty() != settings.adapter.empty();
}

int RunSuite(int argc, char** argv) {
  // A variable, so that the shell takes the path as it is.
  ::setenv("CPP_ADAPTER", testing::BinaryPath("escrow-conformance-adapter").c_str(), 1);
  for (std::string* command : {&settings.adapter, &settings.peer}) {
    if (command->empty()) *command = R"("$CPP_ADAPTER")";
  }
  // Which cases there are depends on the databases that they support.
  Subject().Start();
  Peer().Start();
  ::testing::InitGoogleTest(&argc, argv);
  const std::string filter = GTEST_FLAG_GET(filter);
  const char* without = absl::StrContains(filter, '-') ? ":" : "-";
  GTEST_FLAG_SET(filter, settings.payer.empty() ? filter + without + "BankTest.*" : "BankTest.*");
  ::testing::AddGlobalTestEnvironment(new SharedServers);
  return RUN_ALL_TESTS();
}

}  // namespace
}  // namespace escrow::conformance

int main(int argc, char** argv) {
  if (!escrow::conformance::ReadSettings({argv + 1, argv + argc})) {
    std::cerr << escrow::conformance::kSuiteUsage;
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return escrow::conformance::RunSuite(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "escrow-conformance: " << error.what() << '\n';
    return 1;
  }
}
