#include "tests/support/broker_process.h"

#include <csignal>
#include <exception>
#include <iostream>
#include <utility>

#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

launcher::Command BrokerBehind(launcher::Command wrapper) {
  wrapper.push_back(BinaryPath("escrow-broker"));
  return wrapper;
}

}  // namespace

BrokerProcess::BrokerProcess(Unstarted /*unused*/, std::string title,
                             std::vector<std::string> wrapper)
    : launcher::Broker(BrokerBehind(std::move(wrapper))), title_(std::move(title)) {}

BrokerProcess::BrokerProcess(std::vector<std::string> flags, std::vector<std::string> wrapper)
    : BrokerProcess(Unstarted(), "The broker", std::move(wrapper)) {
  Start(std::move(flags));
}

BrokerProcess::~BrokerProcess() {
  if (started()) {
    EXPECT_TRUE(running()) << title_ << " ended by itself.";
    EXPECT_EQ(Stop(), 0) << title_ << " did not shut down cleanly.";
  }
  ExpectNoSanitizerReport("escrow-broker", log());
  if (::testing::Test::HasFailure() || std::uncaught_exceptions() > 0) {
    std::cerr << title_ << "'s log:\n" << log();
  }
}

void BrokerProcess::Kill() {
  Signal(SIGKILL);
  EXPECT_EQ(Wait(), 128 + SIGKILL) << title_ << " had ended by itself.";
}

int BrokerProcess::Stop() {
  Signal(SIGTERM);
  Signal(SIGCONT);
  return Wait();
}

int BrokerProcess::Wait() {
  EXPECT_TRUE(EndsWithin(kPatience)) << title_ << " did not end in time.";
  return launcher::Broker::Wait({});
}

}  // namespace escrow::testing
