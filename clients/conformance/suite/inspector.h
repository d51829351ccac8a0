// The suite's own connection to the broker, past every proxy. A refusal throws.
#pragma once

#include <string>
#include <vector>

#include "clients/conformance/suite/messages.h"
#include "escrow/v1/broker.pb.h"
#include "sdk-common/src/session/session.h"

namespace escrow::conformance {

class Inspector {
 public:
  explicit Inspector(Texts addresses, ConnectionOptions options = {});

  // All that the topic holds, in order.
  std::vector<v1::StoredMessage> Read(const std::string& topic);
  v1::GetTransactionResponse Show(const std::string& id);
  // Unspecified if the broker does not know it.
  v1::TransactionState StateOf(const std::string& id);
  Texts Undecided(const std::string& topic);
  v1::GroupInfo Group(const std::string& group, const std::string& topic);
  bool HasGroup(const std::string& group, const std::string& topic);
  // Of the group's dead letters, in order.
  std::vector<v1::Death> Deaths(const std::string& group);

  // These two give the id.
  std::string Send(const std::vector<v1::Message>& messages);
  std::string Prepare(const v1::Message& message, const std::string& group,
                      const std::string& guard);
  v1::PullResponse Pull(const std::string& group, const std::string& topic, std::int64_t wait_ms);
  void Nack(const v1::PullResponse& pulled, bool untried = false);

  // Does nothing if it is decided.
  void CheckNow(const std::string& id);
  void PauseChecks(const std::string& group, bool paused);
  void ForceRollback(const std::string& id);
  void CreateTopic(const std::string& topic);
  // Without `max_attempts`, no message becomes a dead letter by its attempts.
  void SetBackOff(const std::string& group, std::int64_t delay_ms, std::uint32_t max_attempts = 0);
  // Sends such messages, which a group is owed, until the broker has no room for another.
  void Fill(const v1::Message& message);

 private:
  absl::StatusOr<v1::Reply> Ask(v1::Command::RequestCase type,
                                const google::protobuf::MessageLite& request);

  sdk::Session session_;
};

}  // namespace escrow::conformance
