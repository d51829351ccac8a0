// A connection's consumer groups: their subscriptions, its membership, and the offsets that it has
// yet to commit.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "broker/api/rocketmq/remoting/lite_offsets.h"
#include "broker/api/rocketmq/remoting/session.h"
#include "broker/api/rocketmq/remoting/wire/bodies.h"

namespace escrow::api::rocketmq::remoting {

class Consumers {
 public:
  explicit Consumers(Session& session) : session_(session), lite_offsets_(session.door()) {}

  // Takes a heartbeat's groups in place of the last one's.
  core::Refusal Update(std::map<std::string, ConsumerData> groups);
  void Remove(const std::string& group);
  // Null until a heartbeat has named the group.
  const ConsumerData* Find(const std::string& group) const;

  // Clients before 5.0 send no heartbeat on a new connection, for up to 30 seconds, but do so when
  // their queues change. So this has the client divide the queues anew, and find that it has none.
  void AskForHeartbeat(const std::string& group);
  bool AwaitsHeartbeat(const std::string& group) const { return asked_.contains(group); }

  // An offset comes with every pull, so they are gathered for a moment and share one write.
  void CommitSoon(const GroupQueue& place, std::uint64_t offset);
  void ForgetCommit(const GroupQueue& place);
  void FlushCommits();

  LiteOffsets& lite_offsets() { return lite_offsets_; }

  // The pulls that wait for a heartbeat.
  std::size_t& parked_pulls() { return parked_pulls_; }

 private:
  // With each heartbeat, so that no other member skips its messages while it does not pull.
  void AnnounceFilters(const std::string& group, const ConsumerData& data);
  void Join(const std::string& group);
  void Leave(const std::string& group);
  // Keeps a request at the core that waits for a change of the members, to tell the client of it.
  void Watch(const std::string& group, std::uint64_t membership, std::uint64_t known_version);

  Session& session_;
  LiteOffsets lite_offsets_;
  std::map<std::string, ConsumerData> groups_;
  // By group: the number of the membership, and the id that it is under.
  std::map<std::string, std::pair<std::uint64_t, std::string>> memberships_;
  std::uint64_t joins_ = 0;
  std::set<std::string> asked_;
  // By group and topic, then by queue.
  std::map<std::pair<std::string, std::string>, std::map<std::uint32_t, std::uint64_t>> commits_;
  bool is_flush_due_ = false;
  std::size_t parked_pulls_ = 0;
};

}  // namespace escrow::api::rocketmq::remoting
