#pragma once

#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"
#include "tests/support/broker_process.h"
#include "tests/support/process.h"

namespace escrow::testing {

using Json = nlohmann::json;
using Args = std::vector<std::string>;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// A failure is explained on standard error, and prints no result.
MATCHER_P2(FailsWith, exit_code, text, "") {
  return arg.exit_code == exit_code && arg.err.find(text) != std::string::npos && arg.out.empty();
}

inline Args CtlCommand(const std::string& broker, Args args) {
  args.insert(args.begin(), {BinaryPath("escrowctl"), "--broker", broker});
  return args;
}

// One field of each object of an array.
inline std::vector<Json> Each(const Json& rows, const std::string& field) {
  std::vector<Json> values;
  for (const Json& row : rows) values.push_back(row.at(field));
  return values;
}

// The real escrowctl against a real broker, which makes no check of its own accord.
class Escrowctl : public ::testing::Test {
 protected:
  ProcessResult Ctl(Args args, std::string input = "") const {
    return RunProcess(CtlCommand(broker_.address(), std::move(args)), {.input = std::move(input)});
  }

  // Both expect success.
  std::string CtlText(Args args, std::string input = "") const {
    const ProcessResult result = Ctl(std::move(args), std::move(input));
    EXPECT_EQ(result.exit_code, 0) << result;
    return result.out;
  }
  Json CtlJson(Args args, std::string input = "") const {
    args.insert(args.begin(), "--json");
    return Json::parse(CtlText(std::move(args), std::move(input)));
  }

  std::string SendHalf(const std::string& topic = "orders",
                       const std::string& group = "shop") const {
    return CtlJson({"send", topic, "held", "--half", "--group", group}).at("id");
  }

  Json ReceiveAll(const std::string& topic = "orders") const {
    return CtlJson({"receive", topic, "--group", "billing", "--count", "0", "--wait", "0"});
  }

  // Has "billing" fail all that it is owed of the topic, and waits until it has so many dead
  // letters.
  void FailAll(const std::string& topic, std::size_t dead_letters) const {
    CtlText({"group", "set", "billing", "--max-attempts", "1"});
    ASSERT_TRUE(WaitUntil([&] {
      CtlText({"receive", topic, "--group", "billing", "--count", "0", "--wait", "0", "--no-ack"});
      return CtlJson({"dlq", "list", "billing", "--limit", "0"}).size() == dead_letters;
    }));
  }

  BrokerProcess broker_{{"--check-after", "1h"}};
};

}  // namespace escrow::testing
