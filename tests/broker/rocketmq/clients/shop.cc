#include "tests/broker/rocketmq/clients/shop.h"

#include <nlohmann/json.hpp>
#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::Not;

nlohmann::json Escrowctl(const std::string& broker, std::vector<std::string> args) {
  args.insert(args.begin(),
              {BinaryPath("escrowctl"), "--broker", broker, "--timeout", "60s", "--json"});
  const ProcessResult result = RunProcess(args);
  EXPECT_EQ(result.exit_code, 0) << result;
  return nlohmann::json::parse(result.out);
}

// Each look starts a process, and a consumer may take seconds to commit its offsets.
template <typename Condition>
bool PollSlowly(Condition condition) {
  return WaitUntil([&] {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    return false;
  });
}

void ExpectNoLag(const std::string& broker) {
  const auto group = [&] { return Escrowctl(broker, {"group", "show", "billing"}); };
  EXPECT_TRUE(PollSlowly([&] { return group()["lag"] == 0; })) << group();
}

}  // namespace

std::vector<std::string> ShopFlags() {
  std::vector<std::string> flags = QuickCheckFlags();
  // Without access keys, only this makes the survivor's "roll back" of the victim's half final.
  flags.emplace_back("--rollback-grace=0s");
  return flags;
}

std::vector<std::string> ShopNodeFlags() {
  std::vector<std::string> flags = ShopFlags();
  flags.insert(flags.end(), {"--leader-lease=10s", "--replica-timeout=5s"});
  return flags;
}

void ShopStory::KillTheVictim(const std::string& address) {
  ASSERT_NO_FATAL_FAILURE(Start(address, "victim"));
  ASSERT_NO_FATAL_FAILURE(AwaitDeliveries({"held"}));
  program_.reset();
}

void ShopStory::StartTheSurvivor(const std::string& address) {
  ASSERT_NO_FATAL_FAILURE(Start(address, "survivor"));
  ASSERT_NO_FATAL_FAILURE(AwaitDeliveries({"held", "paid", "committed", "flaky"}));
  ExpectNoLag(address.substr(0, address.find(';')));
  printed_before_kill_ = program_->out().size();
}

void ShopStory::Finish(const std::string& broker) {
  Escrowctl(broker, {"send", "orders", "restarted", "--tag=new", "--key=17", "-p", "color=red"});
  ASSERT_NO_FATAL_FAILURE(AwaitDeliveries({"restarted", "after", "late"}));
  EXPECT_TRUE(PollSlowly([&] { return Escrowctl(broker, {"txn", "list"}).empty(); }));
  ExpectNoLag(broker);
  EXPECT_EQ(Escrowctl(broker, {"txn", "conflicts"}), nlohmann::json::array());

  std::vector<std::string> stored;
  for (const nlohmann::json& message : Escrowctl(broker, {"topic", "read", "orders"})) {
    stored.push_back(message["body"]);
    EXPECT_EQ(message["tag"], "new") << message;
    EXPECT_EQ(message["keys"], nlohmann::json::array({"17"})) << message;
    EXPECT_EQ(message["properties"]["color"], "red") << message;
  }
  EXPECT_THAT(stored, ::testing::UnorderedElementsAre("held", "paid", "flaky", "committed",
                                                      "restarted", "after", "late"));

  // What was finished before the broker's death must not have come again.
  const std::string output = program_->out();
  EXPECT_THAT(output.substr(printed_before_kill_),
              Not(ContainsRegex("received (held|paid|flaky|committed)")));
  EXPECT_THAT(output, Not(ContainsRegex("received (unpaid|rolled back)")));
}

void ShopStory::Start(const std::string& address, const std::string& role) {
  std::vector<std::string> command = command_;
  command.insert(command.end(), {address, role});
  ASSERT_TRUE(program_.emplace(command, address).Prints("prepared")) << role;
}

void ShopStory::AwaitDeliveries(const std::vector<std::string>& bodies) const {
  for (const std::string& body : bodies) {
    ASSERT_TRUE(program_->Prints("received " + body + ": new 17 red")) << body;
  }
}

}  // namespace escrow::testing
