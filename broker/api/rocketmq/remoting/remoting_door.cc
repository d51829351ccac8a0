#include "broker/api/rocketmq/remoting/remoting_door.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "broker/api/rocketmq/remoting/connection.h"
#include "broker/api/rocketmq/remoting/net/poller.h"

namespace escrow::api::rocketmq::remoting {
namespace {

constexpr core::Millis kSweepPeriod(500);

class RemotingDoor final : public FrontDoor {
 public:
  RemotingDoor(SessionTable& sessions, Host host, RouteOptions routes)
      : host_(std::move(host)), context_{sessions, std::move(routes), host_.clock} {}

  bool Accept(const api::Connection& connection) override {
    if (connection.speaks_http2) return false;
    host_.post(
        [this, socket = std::make_unique<Socket>(connection.socket),
         speaks_tls = connection.speaks_tls]() mutable { Add(std::move(socket), speaks_tls); });
    return true;
  }

  void Tick(core::Deadline now) override {
    owes_step_ = false;
    const bool sweeps = now >= next_sweep_;
    if (sweeps) {
      next_sweep_ = now + kSweepPeriod;
      const bool lacks_memory = !context_.awaiting_memory.empty();
      for (const auto& [id, connection] : connections_) connection->Sweep(now, lacks_memory);
    }
    if (sweeps || HasMemoryBeenFreed()) {
      frames_released_ = context_.sessions.frames_released();
      for (const ConnectionId id : std::exchange(context_.awaiting_memory, {})) Run(id, true);
    }
    for (auto& alarms = context_.alarms; !alarms.empty() && alarms.begin()->first <= now;) {
      context_.ready.push_back(alarms.extract(alarms.begin()).value().second);
    }
    for (const ConnectionId id : std::exchange(context_.ready, {})) Run(id, false);
  }

  core::Deadline NextDeadline() const override {
    if (owes_step_ || !context_.ready.empty() || HasMemoryBeenFreed()) return core::Deadline();
    return std::min(connections_.empty() ? core::kNever : next_sweep_,
                    context_.alarms.empty() ? core::kNever : context_.alarms.begin()->first);
  }

  void Flush() override {
    // The core learns of what has left, and may then have more to send.
    owes_step_ |= !context_.to_flush.empty();
    for (const ConnectionId id : std::exchange(context_.to_flush, {})) {
      if (const auto found = connections_.find(id); found != connections_.end()) {
        found->second->Flush();
      }
    }
  }

  void Drain() override {
    is_draining_ = true;
    for (const auto& [id, connection] : connections_) connection->Drain();
  }

  void Shutdown() override { connections_.clear(); }

 private:
  void Add(std::unique_ptr<Socket> socket, bool speaks_tls) {
    if (is_draining_) return;
    if (speaks_tls) {
      ssl_ctx_st* const tls = host_.tls_context();
      if (tls == nullptr || !socket->StartTls(*tls)) return;
    }
    const ConnectionId id = ++connections_opened_;
    if (!poller_.Watch(socket->descriptor(), id)) return;
    connections_.emplace(id, std::make_unique<Connection>(context_, id, std::move(socket)));
  }

  void Poll() {
    poller_.Poll([this](ConnectionId id, bool has_hung_up) {
      if (const auto found = connections_.find(id); found != connections_.end()) {
        found->second->OnReady(has_hung_up);
      }
    });
  }

  void Run(ConnectionId id, bool has_awaited_memory) {
    const auto found = connections_.find(id);
    if (found == connections_.end()) return;
    if (has_awaited_memory) found->second->EndWaitForMemory();
    found->second->Run();
    if (found->second->IsFinished()) connections_.erase(found);
  }

  bool HasMemoryBeenFreed() const {
    return !context_.awaiting_memory.empty() &&
           frames_released_ != context_.sessions.frames_released();
  }

  const Host host_;
  DoorContext context_;
  absl::flat_hash_map<ConnectionId, std::unique_ptr<Connection>> connections_;
  ConnectionId connections_opened_ = 0;
  core::Deadline next_sweep_;
  std::uint64_t frames_released_ = 0;
  bool owes_step_ = false;
  bool is_draining_ = false;
  Poller poller_{[this] { host_.post([this] { Poll(); }); }};
};

}  // namespace

std::unique_ptr<FrontDoor> NewRemotingDoor(SessionTable& sessions, Host host, RouteOptions routes) {
  return std::make_unique<RemotingDoor>(sessions, std::move(host), std::move(routes));
}

}  // namespace escrow::api::rocketmq::remoting
