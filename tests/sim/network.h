// Carries commands, replies and checks, and in a storm loses, repeats and delays them.
#pragma once

#include <map>
#include <optional>

#include "tests/sim/host.h"

namespace escrow::sim {

class Peer {
 public:
  virtual ~Peer() = default;

  virtual void OnReply(const v1::Reply& reply) = 0;
  virtual void OnCheck(const v1::Check& check) = 0;
  virtual void OnDisconnected() = 0;
};

class Network {
 public:
  Network(World& world, Hosts hosts);

  std::optional<SessionId> Connect(Peer& peer);
  void Send(SessionId session, const v1::Command& command);
  // The peer hears no more. The broker notices later, and takes late requests until then.
  void HangUp(SessionId session);

  // Each does nothing while nobody is connected.
  void BreakAConnection();
  void StallAClient();

 private:
  struct Connection {
    Peer* peer = nullptr;
    // Each direction keeps its order, faults aside.
    Millis last_request{};
    Millis last_reply{};
  };

  std::optional<SessionId> OpenSession() { return world_.random.Among(hosts_)->OpenSession(); }
  Host& HostOf(SessionId session) const { return *hosts_[core::Raw(session) % hosts_.size()]; }
  void Carry(core::Effect effect);
  void Repeat(const v1::Command& command);
  void Break(SessionId session);
  void BreakSoon(SessionId session);
  bool Misbehaves();
  Millis DelayBehind(Millis& last);

  World& world_;
  const Hosts hosts_;
  std::map<SessionId, Connection> connections_;
};

}  // namespace escrow::sim
