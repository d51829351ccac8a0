// What all simulated clients share: a connection, on which each call is repeated until answered.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "tests/sim/network.h"

namespace escrow::sim {

class Client : private Peer {
 public:
  // Ends the client's process, which forgets everything. Another takes its place after `downtime`.
  void Die(Millis downtime);
  // Ends it for good.
  void Leave();
  // Starts it, unless it is running.
  void Revive();
  bool awaits_replies() const { return !calls_.empty(); }

 protected:
  using Handler = std::function<void(const v1::Reply&)>;

  Client(World& world, Network& network) : world_(world), network_(network) {}

  virtual void OnStart() = 0;
  virtual void OnDeath() {}
  // What to send first on each connection. Other calls wait for its reply.
  virtual std::optional<v1::Command> Greeting() { return std::nullopt; }
  virtual void OnGreeted(const v1::Reply& /*reply*/) {}
  void OnCheck(const v1::Check& check) override;

  void Call(v1::Command command, Handler on_reply = [](const v1::Reply& /*reply*/) {});
  // Sends it once, on the connection that has just been greeted.
  void Tell(v1::Command command);
  // Dies with the process.
  void After(Millis delay, World::Event event);
  void Reconnect();
  // Whether the client is to neglect a duty this time.
  bool Lapses() { return world_.stormy && random().Percent(world_.scenario.client_lapses); }

  // So many calls wait for a cluster to come back that it begins nothing new.
  bool is_backed_up() const { return world_.scenario.is_cluster() && calls_.size() >= 32; }

  World& world() { return world_; }
  Random& random() { return world_.random; }

 private:
  struct OpenCall {
    v1::Command command;
    Handler on_reply;
  };

  void OnReply(const v1::Reply& reply) override;
  void OnDisconnected() override;
  void Connect();
  void SendOpenCalls();

  World& world_;
  Network& network_;
  bool is_alive_ = false;
  std::uint64_t deaths_ = 0;
  std::optional<SessionId> session_;
  bool is_ready_ = false;
  Millis back_off_{};
  std::uint64_t last_request_ = 0;
  std::uint64_t last_send_ = 0;
  std::map<std::uint64_t, OpenCall> calls_;
};

}  // namespace escrow::sim
