#include "tests/sim/clients/client.h"

namespace escrow::sim {
namespace {

constexpr std::uint64_t kGreetingRequest = 0;
constexpr Millis kLongestBackOff = 1s;

}  // namespace

void Client::Die(Millis downtime) {
  Leave();
  After(downtime, [this] { Revive(); });
}

void Client::Leave() {
  ++deaths_;
  if (!std::exchange(is_alive_, false)) return;
  if (session_) network_.HangUp(*std::exchange(session_, std::nullopt));
  is_ready_ = false;
  calls_.clear();
  OnDeath();
}

void Client::Revive() {
  if (std::exchange(is_alive_, true)) return;
  Connect();
  OnStart();
}

void Client::Call(v1::Command command, Handler on_reply) {
  command.set_request_id(++last_request_);
  if (!command.send().id().empty()) {
    const std::uint64_t before = std::exchange(last_send_, last_request_);
    command.set_after(calls_.contains(before) ? before : 0);
  }
  if (is_ready_) network_.Send(*session_, command);
  calls_[last_request_] = {std::move(command), std::move(on_reply)};
}

void Client::Tell(v1::Command command) {
  command.set_request_id(++last_request_);
  network_.Send(*session_, command);
}

void Client::After(Millis delay, World::Event event) {
  world_.After(delay, [this, life = deaths_, event = std::move(event)]() mutable {
    if (life == deaths_) event();
  });
}

void Client::Reconnect() {
  if (!session_) return;
  network_.HangUp(*session_);
  OnDisconnected();
}

void Client::OnReply(const v1::Reply& reply) {
  if (reply.error().code() != v1::Error::RETRY_LATER) back_off_ = 0ms;
  if (reply.request_id() == kGreetingRequest) {
    OnGreeted(reply);
    return SendOpenCalls();
  }
  const auto call = calls_.extract(reply.request_id());
  if (!call.empty()) call.mapped().on_reply(reply);
}

void Client::OnCheck(const v1::Check& check) {
  world_.Fail("a client that is no producer was asked about " + check.id());
}

void Client::OnDisconnected() {
  session_.reset();
  is_ready_ = false;
  // A node without a leader takes connections, only to end them. As the SDKs do, it backs off.
  if (world_.scenario.is_cluster()) back_off_ = std::min((2 * back_off_) + 10ms, kLongestBackOff);
  After(25ms + random().UpTo(100ms + back_off_), [this] { Connect(); });
}

void Client::Connect() {
  session_ = network_.Connect(*this);
  if (!session_) return OnDisconnected();
  const std::optional<v1::Command> greeting = Greeting();
  greeting ? network_.Send(*session_, *greeting) : SendOpenCalls();
}

void Client::SendOpenCalls() {
  is_ready_ = true;
  for (const auto& [request, call] : calls_) network_.Send(*session_, call.command);
}

}  // namespace escrow::sim
