// Takes a node's sessions to wherever the leader is, and keeps their commands while there is none.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "broker/core/base/time.h"
#include "broker/runtime/ports.h"

namespace escrow::cluster {

using runtime::Effect;
using runtime::SessionId;

// A session is *bound* to the route by its first command, under an id of its own for that binding.
// The route delivers to the router by those ids.
class Router final : public runtime::EffectSink {
 public:
  // The calls of runtime::Service, with the sink that is to get the session's effects.
  void Open(SessionId session, runtime::EffectSink& sink, std::string address,
            core::Principal principal);
  void ChangePrincipal(SessionId session, core::Principal principal);
  bool HasRoom(SessionId session);
  void Execute(SessionId session, v1::Command& command);
  void Sent(SessionId session, std::size_t charged_bytes);
  void EndInput(SessionId session);
  // Commands that still wait are executed first, if there is a route. See Service::DropSession().
  void Close(SessionId session, bool drop);

  // An id that no host gives a session.
  SessionId NewForwardedId() { return SessionId{next_forwarded_id_++}; }
  bool IsOpen(SessionId session) const;
  bool HasWaitingCommands(SessionId session) const { return waiting_.contains(session); }
  const core::Principal& PrincipalOf(SessionId session) const {
    return sessions_.at(session).principal;
  }
  // Answers in the route's place, if the session is still open.
  void Answer(SessionId session, v1::Reply reply);
  void EndAllInput();
  bool is_idle() const { return sessions_.empty(); }

  void SetRoute(runtime::Service& route);
  // The route gets no more commands, and may still deliver.
  void Hold() { held_ = true; }
  // Severs the sessions that are bound. The others wait for the next route.
  void LoseRoute(const std::string& reason, core::Deadline now);
  bool has_route() const { return route_ != nullptr && !held_; }

  // Gives the route the commands that wait. Without one for too long, refuses them with `outage`.
  // Tells whether it did either.
  bool Step(core::Deadline now, const std::function<std::string()>& outage);

  void Deliver(Effect&& effect) override;
  void Sever(SessionId binding, const std::string& reason) override;

 private:
  struct RoutedSession {
    // Null once it is closed, and stays only for its commands.
    runtime::EffectSink* sink = nullptr;
    std::string address;
    core::Principal principal;
    SessionId binding{};
    // Each with its size in memory.
    std::deque<std::pair<v1::Command, std::size_t>> queue;
    std::size_t queued_bytes = 0;
    // Of effects that have not been reported as sent: those of this binding, and of earlier ones.
    std::size_t unsent_bytes = 0;
    std::size_t stale_bytes = 0;
    bool input_ended = false;
    bool drop = false;

    bool is_bound() const { return binding != SessionId{}; }
  };

  void Bind(SessionId session, RoutedSession& routed);
  // Each with its session. In order, so that a simulation can be repeated.
  std::vector<std::pair<SessionId, SessionId>> Bindings() const;
  bool Pump(SessionId session);
  // What is left to do for a session whose commands are all gone.
  void Finish(SessionId session);
  void RejectQueued(SessionId session, const std::string& reason);

  runtime::Service* route_ = nullptr;
  bool held_ = false;
  // Unset until the first step.
  std::optional<core::Deadline> lost_at_;
  absl::node_hash_map<SessionId, RoutedSession> sessions_;
  absl::flat_hash_map<SessionId, SessionId> by_binding_;
  absl::btree_set<SessionId> waiting_;
  std::size_t queued_bytes_ = 0;
  std::uint64_t bindings_ = 0;
  std::uint64_t next_forwarded_id_ = std::uint64_t{1} << 63;
};

}  // namespace escrow::cluster
