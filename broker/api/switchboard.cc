#include "broker/api/switchboard.h"

#include <utility>

namespace escrow::api {
namespace {

// A client that reads nothing for one to two of these is disconnected.
constexpr core::Millis kStallPeriod = std::chrono::seconds(30);

}  // namespace

const KeyRef& Switchboard::Nobody() {
  static const KeyRef kNobody = std::make_shared<const AccessKey>(
      AccessKey{.principal = std::make_shared<const v1::Principal>()});
  return kNobody;
}

KeyRef Switchboard::Current(const KeyRef& key) const {
  if (key == nullptr || policy_.keys == nullptr) return key;
  const auto found = policy_.keys->find(key->principal->access_key());
  if (found == policy_.keys->end()) return Nobody();
  const KeyRef& now = found->second;
  const bool is_same =
      now == key || (now->secret == key->secret && now->rocketmq_name == key->rocketmq_name &&
                     now->principal->producer_group() == key->principal->producer_group());
  return is_same ? now : Nobody();
}

void Switchboard::SetPolicy(DoorPolicy policy) {
  policy_ = std::move(policy);
  std::vector<SessionId> revoked;
  for (auto& [session, line] : endpoints_) {
    const KeyRef before = std::exchange(line.key, Current(line.key));
    if (before == line.key ||
        before->principal->SerializeAsString() == line.key->principal->SerializeAsString()) {
      continue;
    }
    service_->ChangePrincipal(session, line.key->principal);
    if (line.key == Nobody()) revoked.push_back(session);
  }
  // Apart, since an endpoint that ends may open sessions for a moment.
  for (const SessionId session : revoked) endpoints_.at(session).endpoint->Revoke();
}

SessionId Switchboard::Open(Endpoint& endpoint, std::string address, const KeyRef& key) {
  const SessionId session{++sessions_opened_};
  const Line& line = endpoints_[session] = {.endpoint = &endpoint, .key = Current(key)};
  service_->OpenSession(session, std::move(address), line.key ? line.key->principal : nullptr);
  return session;
}

void Switchboard::Close(SessionId session) {
  endpoints_.erase(session);
  streams_.erase(session);
  service_->CloseSession(session);
}

bool Switchboard::AdmitStream(SessionId session) {
  return streams_.size() < max_streams_ && streams_.insert(session).second;
}

void Switchboard::Deliver(Effect&& effect) {
  const auto line = endpoints_.find(effect.session);
  if (line == endpoints_.end()) return;
  if (!std::exchange(line->second.has_news, true)) with_news_.push_back(effect.session);
  line->second.endpoint->Receive(std::move(effect));
}

void Switchboard::Sever(SessionId session, const std::string& reason) {
  if (const auto line = endpoints_.find(session); line != endpoints_.end())
    line->second.endpoint->Sever(reason);
}

void Switchboard::Flush() {
  while (!with_news_.empty()) {
    for (const SessionId session : std::exchange(with_news_, {})) {
      const auto line = endpoints_.find(session);
      if (line == endpoints_.end()) continue;
      line->second.has_news = false;
      line->second.endpoint->Flush();
    }
  }
}

bool Switchboard::ResumeWaiting() {
  std::vector<SessionId> still_waiting;
  bool resumed = false;
  for (const SessionId session : std::exchange(waiting_, {})) {
    const auto line = endpoints_.find(session);
    if (line == endpoints_.end()) continue;
    if (service_->HasRoom(session)) {
      line->second.endpoint->Resume();
      resumed = true;
    } else {
      still_waiting.push_back(session);
    }
  }
  // Those that have had a turn go to the back.
  waiting_.insert(waiting_.begin(), still_waiting.begin(), still_waiting.end());
  return resumed;
}

void Switchboard::Tick(core::Deadline now) {
  if (now < next_sweep_) return;
  next_sweep_ = now + kStallPeriod;
  for (const auto& [session, line] : endpoints_) line.endpoint->DropIfStalled();
}

void Switchboard::Drain() {
  draining_ = true;
  for (const auto& [session, line] : endpoints_) line.endpoint->Drain();
}

}  // namespace escrow::api
