// One story with kills of producer, consumer and broker, which every client has a program for.
//
// The program's arguments end with ADDRESS and ROLE. It has a producer of the topic "orders", and a
// consumer in the group "billing" that prints "received BODY: TAG KEYS COLOR". Once it has made its
// first sends it prints "prepared". All its messages have the tag "new", the key "17" and the
// property color=red.
//
// The *victim* sends "held", which its consumer never finishes, and the halves "paid" and "unpaid",
// which it never decides.
//
// The *survivor* has a checker that commits "paid" and rolls "unpaid" back. It sends "flaky", which
// its consumer fails once, and the halves "committed", "rolled back" and "late". Once it has
// received "restarted", it commits a half "after", and its checker commits "late".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/broker/rocketmq/clients/client_process.h"

namespace escrow::testing {

std::vector<std::string> ShopFlags();
// For each node of a cluster. The programs do not repeat their first sends, so no stall may bring
// an election.
std::vector<std::string> ShopNodeFlags();

// The steps use ASSERT, so call them within ASSERT_NO_FATAL_FAILURE.
class ShopStory {
 public:
  // `command` lacks the address and the role.
  explicit ShopStory(std::vector<std::string> command) : command_(std::move(command)) {}

  // Returns once it has left its work undone, and been killed.
  void KillTheVictim(const std::string& address);
  // Returns once the survivor has finished the victim's work, and the broker knows it.
  // `address` may be several, parted by semicolons, of which it begins with the first.
  void StartTheSurvivor(const std::string& address);
  // For after the survivor's broker has been killed. Judges the whole story.
  void Finish(const std::string& broker);

  const ClientProcess& program() const { return *program_; }

 private:
  void Start(const std::string& address, const std::string& role);
  void AwaitDeliveries(const std::vector<std::string>& bodies) const;

  const std::vector<std::string> command_;
  std::optional<ClientProcess> program_;
  std::size_t printed_before_kill_ = 0;
};

}  // namespace escrow::testing
