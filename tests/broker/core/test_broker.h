// The real runtime and core on a simulated disk, with a clock that the test moves.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "test-kit/src/inline_host.h"

namespace escrow::testing {

using core::SessionId;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using std::chrono_literals::operator""h;
using std::chrono_literals::operator""min;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// Commands are written in Protobuf's text format, with $0, $1... for the arguments that follow.
class BrokerTest : public ::testing::Test, public InlineHost {
 protected:
  struct Producer {
    SessionId session{};
    std::string id;
    std::uint64_t sequence = 0;

    std::string NextId() { return id + "-" + std::to_string(++sequence); }
  };

  void SetUp() override { Restart(); }

  // Cuts the power, so that all that was not synced is lost, and recovers with `options`.
  absl::Status TryRestart();
  void Restart() { ASSERT_EQ(TryRestart(), absl::OkStatus()); }
  // Lets time pass, stopping at each deadline.
  void Advance(core::Millis duration);

  // With the rights of a v1::Principal, if one is given.
  SessionId Connect(const std::string& principal = "");
  void Disconnect(SessionId session);
  Producer Register(const std::string& group, int checks = 16, const std::string& id = "");

  // Executes the command, without letting anything reach the disk. Gives its request id.
  std::uint64_t Post(SessionId session, const std::string& command);
  template <typename... Args>
  v1::Reply Call(SessionId session, absl::string_view command, const Args&... args) {
    const std::uint64_t request = Post(session, absl::Substitute(command, args...));
    Settle();
    EXPECT_TRUE(replies.contains(request)) << "no reply to " << command;
    return replies[request];
  }
  template <typename... Args>
  v1::Reply Call(absl::string_view command, const Args&... args) {
    return Call(admin, command, args...);
  }

  // These expect success.
  std::string Prepare(Producer& producer, const std::string& body, const std::string& topic = "t");
  void Send(const std::string& body, const std::string& topic = "t");
  void Ack(const v1::Delivery& delivery);
  std::vector<v1::Delivery> Pull(const std::string& group = "g", const std::string& topic = "t");
  // Pulls and acknowledges until nothing is left, and gives the bodies.
  std::vector<std::string> Drain(const std::string& group = "g", const std::string& topic = "t");
  v1::TransactionInfo Info(const std::string& id);

  v1::Reply Commit(const std::string& id);
  v1::Reply Rollback(const std::string& id);
  v1::Reply Answer(const Producer& producer, const std::string& id, v1::Outcome outcome,
                   const std::string& detail = "");
  std::vector<v1::Check> TakeChecks(const Producer& producer);

  // Has retention replace the log, and restarts from a checkpoint and without the index.
  void OutliveTheLog();

  std::uint64_t LogBytes() const { return disk.used_bytes(); }
  // Flips a bit in each place where the log holds this text.
  void DamageText(const std::string& text);

  SessionId admin{};
  std::map<std::uint64_t, v1::Reply> replies;
  // Sessions whose client reads nothing.
  std::set<SessionId> stalled;
  std::function<void()> before_each_step = [] {};

 private:
  void OnEffect(core::Effect effect) override;
  void BeforeStep() override { before_each_step(); }

  std::set<SessionId> open_;
  std::map<SessionId, std::vector<v1::Check>> checks_;
  std::uint64_t counter_ = 0;
};

std::vector<std::string> BodiesOf(const auto& deliveries) {
  std::vector<std::string> bodies;
  bodies.reserve(std::size(deliveries));
  for (const v1::Delivery& delivery : deliveries)
    bodies.push_back(delivery.stored().message().body());
  return bodies;
}

MATCHER(IsAccepted, "is no error") {
  *result_listener << arg.error().ShortDebugString();
  return !arg.has_error();
}

MATCHER_P2(IsRefused, code, text, "is an error with this code and text") {
  *result_listener << arg.ShortDebugString();
  return arg.error().code() == code && arg.error().message().find(text) != std::string::npos;
}

}  // namespace escrow::testing
