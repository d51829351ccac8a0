// What ties one client's separate calls together. A restart forgets it, and their next calls
// bring back what matters.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "broker/api/rocketmq/common/checker.h"
#include "broker/core/base/refusal.h"

namespace escrow::api::rocketmq {

// A client's lasting connection, over which the broker can ask it about halves.
class ClientChannel {
 public:
  virtual ~ClientChannel() = default;
  // Makes a producer one of those who are asked about the topic's halves. Null for a consumer.
  virtual Checker* EnsureChecker(const Resource& topic) = 0;
  virtual Checker* FindChecker(const std::string& native_topic) = 0;
};

struct Client {
  // The messages of one pull.
  struct Batch {
    std::string attempt_id;
    std::vector<std::string> receipts;
  };

  core::Deadline last_heard;
  // The newest is last. There are two while one replaces the other.
  std::vector<ClientChannel*> channels;
  // Those that it has used, by native name. A producer's settings do not always list them.
  std::map<std::string, Resource> topics;

  // A push consumer's receipts, and since when it has had them.
  absl::flat_hash_map<std::string, core::Deadline> held;
  // By native topic.
  absl::flat_hash_map<std::string, Batch> last_batches;
  // Its channel has ended, and it has made no call since.
  bool may_be_gone = false;
};

// For the loop's thread only.
class Clients {
 public:
  using Clock = core::Moment (*)();

  Clients(SessionTable& sessions, Clock clock) : sessions_(sessions), clock_(clock) {}

  SessionTable& sessions() { return sessions_; }
  core::Moment Now() const { return clock_(); }

  // Notes a sign of life, unless there are too many clients. The client is valid until the next
  // Tick(), or while it has a channel.
  core::Refusal Touch(const Caller& caller, Client*& client);
  // Gives the client's checker for the topic, if it is a producer with a channel.
  Checker* AddTopic(Client& client, const Resource& topic);
  // Counts one more, unless the channels have too many together.
  bool AdmitChecker();
  void ReleaseCheckers(std::size_t count) { checkers_ -= count; }
  void OnChannelClosed(Client& client, const ClientChannel& channel);
  void OnTermination(Client& client);

  // Renews a push consumer's leases from now on, until they are erased from `held`.
  void AutoRenew(const Caller& caller, const std::string& topic, Client::Batch batch);
  // A repeated attempt id says that the topic's last batch never arrived.
  void RequeueIfRepeated(Client& client, const std::string& topic, const std::string& attempt_id);
  // Offers messages that never arrived again at once, without counting the attempt.
  void Requeue(const Caller& caller, const std::vector<std::string>& receipts);
  // Makes a dead letter of a message that the client cannot receive.
  void DeadLetter(const Caller& caller, const std::string& receipt);

  // Has the session's Resume() called once its client has had time to finish its start-up.
  core::Deadline WakeAfterStartUp(SessionId session);

  void Tick(core::Deadline now);
  core::Deadline NextDeadline() const;

 private:
  void NackUntried(Client* client, const std::vector<std::string>& receipts);
  void ExtendHeld(const Client& client, core::Millis lease);
  void ExecuteOneWay(v1::Command& command);

  SessionTable& sessions_;
  const Clock clock_;
  absl::node_hash_map<std::string, Client> by_identity_;
  std::deque<std::pair<core::Deadline, SessionId>> wakes_;
  // Of all clients together.
  std::size_t topics_ = 0;
  std::size_t checkers_ = 0;
  core::Deadline next_renewal_;
};

}  // namespace escrow::api::rocketmq
