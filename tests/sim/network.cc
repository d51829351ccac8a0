#include "tests/sim/network.h"

namespace escrow::sim {
namespace {

// The others belong to their stream, or would undo a later setting.
bool MayComeAsUnaryCall(const v1::Command& command) {
  if (command.has_attach() || command.has_detach() || command.pull().return_on_disconnect())
    return false;
  return !command.has_register_producer() && !command.has_answer() && !command.has_set_pause();
}

}  // namespace

Network::Network(World& world, Hosts hosts) : world_(world), hosts_(std::move(hosts)) {
  for (Host* host : hosts_) {
    host->on_effect = [this](core::Effect effect) { Carry(std::move(effect)); };
    host->on_hang_up = [this](SessionId session) { BreakSoon(session); };
  }
}

std::optional<SessionId> Network::Connect(Peer& peer) {
  const std::optional<SessionId> session = OpenSession();
  if (session) connections_[*session].peer = &peer;
  return session;
}

void Network::Send(SessionId session, const v1::Command& command) {
  if (Misbehaves()) {
    world_.Count("lost request");
    return BreakSoon(session);
  }
  Millis delay = DelayBehind(connections_.at(session).last_request);
  if (MayComeAsUnaryCall(command) && Misbehaves()) {
    world_.Count("late request");
    delay += world_.random.UpTo(2s);
  }
  world_.After(delay, [this, session, copy = command]() mutable {
    HostOf(session).Execute(session, std::move(copy));
  });
  if (MayComeAsUnaryCall(command) && Misbehaves()) Repeat(command);
}

// The copy may come much later, even after a restart.
void Network::Repeat(const v1::Command& command) {
  const auto longest = world_.random.OneOf<Millis>({10ms, 8s});
  world_.After(world_.random.UpTo(longest), [=, this] {
    const std::optional<SessionId> session = OpenSession();
    if (!session) return;
    world_.Count("repeated request");
    HostOf(*session).Execute(*session, command);
    world_.After(200ms, [=, this] { HostOf(*session).CloseSession(*session); });
  });
}

void Network::Carry(core::Effect effect) {
  const auto connection = connections_.find(effect.session);
  if (connection == connections_.end()) return;
  if (Misbehaves()) {
    world_.Count("lost reply");
    return BreakSoon(effect.session);
  }
  world_.After(DelayBehind(connection->second.last_reply), [this, effect = std::move(effect)] {
    HostOf(effect.session).Sent(effect.session, effect.charged_bytes);
    if (!connections_.contains(effect.session)) return;
    Peer& peer = *connections_.at(effect.session).peer;
    const auto* reply = std::get_if<v1::Reply>(&effect.message);
    reply != nullptr ? peer.OnReply(*reply) : peer.OnCheck(std::get<v1::Check>(effect.message));
  });
}

void Network::HangUp(SessionId session) {
  connections_.erase(session);
  const Millis unnoticed = Misbehaves() ? 3s : 50ms;
  world_.After(world_.random.UpTo(unnoticed), [=, this] { HostOf(session).CloseSession(session); });
}

void Network::Break(SessionId session) {
  if (!connections_.contains(session)) return;
  Peer& peer = *connections_.at(session).peer;
  HangUp(session);
  peer.OnDisconnected();
}

void Network::BreakSoon(SessionId session) {
  world_.After(world_.random.UpTo(100ms), [=, this] { Break(session); });
}

void Network::BreakAConnection() {
  if (!connections_.empty()) Break(world_.random.Among(connections_).first);
}

void Network::StallAClient() {
  if (connections_.empty()) return;
  world_.Count("stalled client");
  const SessionId session = world_.random.Among(connections_).first;
  Millis& last_reply = connections_.at(session).last_reply;
  last_reply = std::max(last_reply, world_.now() + world_.random.UpTo(4s));
}

bool Network::Misbehaves() {
  return world_.stormy && world_.random.Percent(world_.scenario.network_faults);
}

Millis Network::DelayBehind(Millis& last) {
  last = std::max(last, world_.now() + world_.random.UpTo(world_.scenario.latency));
  return last - world_.now();
}

}  // namespace escrow::sim
