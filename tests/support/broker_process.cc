#include "tests/support/broker_process.h"

#include <csignal>
#include <iostream>
#include <stdexcept>
#include <utility>

#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

// The address in a complete "ready on HOST:PORT" line, or nothing.
std::string AnnouncedAddress(const std::string& output) {
  constexpr std::string_view kReady = "ready on ";
  const std::size_t line = output.find(kReady);
  if (line == std::string::npos) return {};
  const std::size_t begin = line + kReady.size();
  const std::size_t end = output.find_first_of(" \n", begin);
  return end == std::string::npos ? "" : output.substr(begin, end - begin);
}

}  // namespace

BrokerProcess::BrokerProcess(std::vector<std::string> flags, std::vector<std::string> launcher)
    : launcher_(std::move(launcher)) {
  Start(std::move(flags));
}

BrokerProcess::~BrokerProcess() {
  if (process_) {
    EXPECT_TRUE(running()) << "The broker ended by itself.";
    EXPECT_EQ(Stop(), 0) << "The broker did not shut down cleanly.";
  }
  if (::testing::Test::HasFailure()) std::cerr << "The broker's log:\n" << log();
}

void BrokerProcess::Start(std::vector<std::string> flags) {
  flags_ = std::move(flags);
  Start();
}

void BrokerProcess::Start() {
  if (process_) throw std::logic_error("The broker is started already.");
  std::vector<std::string> args = {BinaryPath("escrow-broker"), "--data-dir", data_dir(),
                                   "--listen", address_};
  args.insert(args.begin(), launcher_.begin(), launcher_.end());
  args.insert(args.end(), flags_.begin(), flags_.end());
  reservation_.reset();
  const Process& process = process_.emplace(std::move(args));

  std::string address;
  std::ignore = WaitUntil([&] {
    address = AnnouncedAddress(process.out());
    return !address.empty() || !process.running();
  });
  if (address.empty()) {
    earlier_log_ += process.err();
    process_.reset();
    throw std::runtime_error("The broker did not start:\n" + log());
  }
  address_ = address;
}

void BrokerProcess::Kill() {
  Signal(SIGKILL);
  EXPECT_EQ(Wait(), 128 + SIGKILL) << "The broker had ended by itself.";
}

int BrokerProcess::Stop() {
  Signal(SIGTERM);
  Signal(SIGCONT);
  return Wait();
}

int BrokerProcess::Wait() {
  if (!process_) throw std::logic_error("The broker is not started.");
  const int exit_code = process_->Wait();
  earlier_log_ += process_->err();
  process_.reset();
  try {
    reservation_.emplace(address_);
  } catch (const std::system_error& error) {
    // That matters only to a restart, which will fail in its own words.
    earlier_log_.append("The test could not keep the port: ").append(error.what()).append("\n");
  }
  return exit_code;
}

void BrokerProcess::Signal(int signal) const {
  if (process_) process_->Signal(signal);
}

std::string BrokerProcess::log() const { return earlier_log_ + (process_ ? process_->err() : ""); }

}  // namespace escrow::testing
