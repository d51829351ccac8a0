#include "broker/cluster/forwarding/router.h"

#include <algorithm>
#include <vector>

#include "broker/core/base/refusal.h"
#include "common/units.h"

namespace escrow::cluster {
namespace {

// Long enough for a failover, so that callers see only a delay.
constexpr core::Millis kWaitForRoute = std::chrono::seconds(5);
// Without a route, sessions have room until this much waits for one.
constexpr std::size_t kMaxQueuedBytes = 32 * kMiB;

}  // namespace

void Router::Open(SessionId session, runtime::EffectSink& sink, std::string address,
                  core::Principal principal) {
  sessions_[session] = {
      .sink = &sink, .address = std::move(address), .principal = std::move(principal)};
}

void Router::ChangePrincipal(SessionId session, core::Principal principal) {
  RoutedSession& routed = sessions_.at(session);
  routed.principal = std::move(principal);
  if (routed.is_bound()) route_->ChangePrincipal(routed.binding, routed.principal);
}

bool Router::HasRoom(SessionId session) {
  const RoutedSession& routed = sessions_.at(session);
  if (has_route() && routed.is_bound())
    return routed.queue.empty() && route_->HasRoom(routed.binding);
  return queued_bytes_ < kMaxQueuedBytes;
}

void Router::Execute(SessionId session, v1::Command& command) {
  RoutedSession& routed = sessions_.at(session);
  if (has_route() && routed.queue.empty()) {
    if (!routed.is_bound()) Bind(session, routed);
    if (route_->HasRoom(routed.binding)) return route_->Execute(routed.binding, command);
  }
  const std::size_t bytes = command.SpaceUsedLong();
  routed.queue.emplace_back(std::move(command), bytes);
  routed.queued_bytes += bytes;
  queued_bytes_ += bytes;
  waiting_.insert(session);
}

void Router::Bind(SessionId session, RoutedSession& routed) {
  routed.binding = SessionId{++bindings_};
  by_binding_[routed.binding] = session;
  route_->OpenSession(routed.binding, routed.address, routed.principal);
}

std::vector<std::pair<SessionId, SessionId>> Router::Bindings() const {
  std::vector<std::pair<SessionId, SessionId>> bound(by_binding_.begin(), by_binding_.end());
  std::ranges::sort(bound);
  return bound;
}

void Router::Sent(SessionId session, std::size_t charged_bytes) {
  RoutedSession& routed = sessions_.at(session);
  const std::size_t stale = std::min(routed.stale_bytes, charged_bytes);
  routed.stale_bytes -= stale;
  routed.unsent_bytes -= charged_bytes - stale;
  if (charged_bytes > stale) route_->Sent(routed.binding, charged_bytes - stale);
}

void Router::EndInput(SessionId session) {
  sessions_.at(session).input_ended = true;
  if (!waiting_.contains(session)) Finish(session);
}

void Router::EndAllInput() {
  for (auto& [session, routed] : sessions_) routed.input_ended = true;
  for (const auto& [binding, session] : Bindings()) {
    if (sessions_.at(session).queue.empty()) route_->EndInput(binding);
  }
}

void Router::Close(SessionId session, bool drop) {
  RoutedSession& routed = sessions_.at(session);
  routed.sink = nullptr;
  routed.drop = drop;
  // Nobody will read its replies, which must not keep its commands from having room.
  if (routed.is_bound() && !routed.queue.empty())
    route_->Sent(routed.binding, std::exchange(routed.unsent_bytes, 0));
  if (!has_route()) {
    queued_bytes_ -= routed.queued_bytes;
    waiting_.erase(session);
  }
  if (!waiting_.contains(session)) Finish(session);
}

void Router::Finish(SessionId session) {
  const RoutedSession& routed = sessions_.at(session);
  if (routed.sink != nullptr) {
    if (routed.input_ended && routed.is_bound()) route_->EndInput(routed.binding);
    return;
  }
  const RoutedSession gone = std::move(sessions_.extract(session).mapped());
  if (!gone.is_bound()) return;
  by_binding_.erase(gone.binding);
  gone.drop ? route_->DropSession(gone.binding) : route_->CloseSession(gone.binding);
}

bool Router::IsOpen(SessionId session) const {
  const auto routed = sessions_.find(session);
  return routed != sessions_.end() && routed->second.sink != nullptr;
}

void Router::Answer(SessionId session, v1::Reply reply) {
  if (IsOpen(session))
    sessions_.at(session).sink->Deliver({.session = session, .message = std::move(reply)});
}

void Router::SetRoute(runtime::Service& route) {
  route_ = &route;
  held_ = false;
}

void Router::LoseRoute(const std::string& reason, core::Deadline now) {
  if (route_ == nullptr) return;
  runtime::Service& lost = *std::exchange(route_, nullptr);
  lost_at_ = now;
  const auto bound = Bindings();
  by_binding_.clear();
  for (const auto& [binding, session] : bound) {
    RoutedSession& routed = sessions_.at(session);
    routed.binding = {};
    routed.stale_bytes += std::exchange(routed.unsent_bytes, 0);
    lost.DropSession(binding);
  }
  for (const auto& [binding, session] : bound) RejectQueued(session, reason);
}

void Router::Sever(SessionId binding, const std::string& reason) {
  const auto bound = by_binding_.extract(binding);
  if (bound.empty()) return;
  RoutedSession& routed = sessions_.at(bound.mapped());
  routed.binding = {};
  routed.stale_bytes += std::exchange(routed.unsent_bytes, 0);
  route_->DropSession(binding);
  RejectQueued(bound.mapped(), reason);
}

// Its commands that wait were never executed, so they are refused rather than left in doubt.
void Router::RejectQueued(SessionId session, const std::string& reason) {
  const auto routed = sessions_.find(session);
  if (routed == sessions_.end()) return;
  queued_bytes_ -= std::exchange(routed->second.queued_bytes, 0);
  waiting_.erase(session);
  for (const auto& [command, bytes] : std::exchange(routed->second.queue, {})) {
    v1::Reply reply;
    reply.set_request_id(command.request_id());
    *reply.mutable_error() = core::Refuse(v1::Error::RETRY_LATER, reason);
    Answer(session, std::move(reply));
  }
  if (IsOpen(session)) return sessions_.at(session).sink->Sever(session, reason);
  sessions_.erase(session);
}

bool Router::Step(core::Deadline now, const std::function<std::string()>& outage) {
  if (!lost_at_) lost_at_ = now;
  const bool gives_up = route_ == nullptr && now >= *lost_at_ + kWaitForRoute;
  if (waiting_.empty() || (!has_route() && !gives_up)) return false;
  const std::string reason = gives_up ? outage() : "";
  bool acted = gives_up;
  for (const SessionId session : std::vector(waiting_.begin(), waiting_.end())) {
    if (!waiting_.contains(session)) continue;
    gives_up ? RejectQueued(session, reason) : void(acted |= Pump(session));
  }
  return acted;
}

bool Router::Pump(SessionId session) {
  RoutedSession& routed = sessions_.at(session);
  if (!routed.is_bound()) Bind(session, routed);
  const std::size_t before = routed.queue.size();
  for (; !routed.queue.empty() && route_->HasRoom(routed.binding); routed.queue.pop_front()) {
    auto& [command, bytes] = routed.queue.front();
    routed.queued_bytes -= bytes;
    queued_bytes_ -= bytes;
    route_->Execute(routed.binding, command);
  }
  if (!routed.queue.empty()) return routed.queue.size() < before;
  waiting_.erase(session);
  Finish(session);
  return true;
}

void Router::Deliver(Effect&& effect) {
  const auto bound = by_binding_.find(effect.session);
  if (bound == by_binding_.end()) return;
  RoutedSession& routed = sessions_.at(bound->second);
  if (routed.sink == nullptr) return route_->Sent(effect.session, effect.charged_bytes);
  routed.unsent_bytes += effect.charged_bytes;
  effect.session = bound->second;
  routed.sink->Deliver(std::move(effect));
}

}  // namespace escrow::cluster
