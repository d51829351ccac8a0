// The leader's end of a LeaderForwarder: the sessions that one follower forwards.
#pragma once

#include "absl/container/btree_map.h"
#include "broker/cluster/forwarding/router.h"
#include "broker/cluster/ports.h"

namespace escrow::cluster {

class ForwardedSessions final : private runtime::EffectSink {
 public:
  ForwardedSessions(Links& links, LinkId link, Router& router)
      : links_(links), link_(link), router_(router) {}
  ForwardedSessions(const ForwardedSessions&) = delete;
  ForwardedSessions& operator=(const ForwardedSessions&) = delete;
  // Drops the sessions: that the link has ended says nothing about their clients.
  ~ForwardedSessions() override;

  void OnForward(peers::Forward& forward);
  // Sends what has gathered.
  void Flush(bool heartbeat);

 private:
  void Take(peers::Forward::Session& entry);
  peers::Return::Effect& AddEffect(SessionId session);
  void Close(SessionId session, bool drop);

  void Deliver(Effect&& effect) override;
  void Sever(SessionId session, const std::string& reason) override;

  Links& links_;
  const LinkId link_;
  Router& router_;

  // The follower's ids and the router's.
  absl::btree_map<std::uint64_t, SessionId> by_remote_id_;
  absl::flat_hash_map<SessionId, std::uint64_t> remote_ids_;
  // By the follower's id, the bytes of commands that it has not been told are taken.
  absl::btree_map<std::uint64_t, std::pair<SessionId, std::size_t>> unreported_;
  peers::PeerMessage message_;
  std::size_t credit_ = 0;
};

}  // namespace escrow::cluster
