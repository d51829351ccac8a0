#include "broker/api/session_table.h"

#include <algorithm>
#include <utility>

#include "broker/core/base/config.h"

namespace escrow::api {
namespace {

// A client that reads nothing for one to two of these is disconnected.
constexpr core::Millis kStallPeriod = std::chrono::seconds(30);
// While unread replies keep others waiting, this is enough. Only one goes in each period, so that
// clients that merely share a slow network still get their replies.
constexpr core::Millis kStallUnderPressure = std::chrono::seconds(2);
constexpr core::Millis kDropPeriod(250);
// Less than gRPC takes for the call itself, within its own quota.
constexpr std::size_t kSmallRequestBytes = 8 * kKiB;

}  // namespace

const KeyRef& SessionTable::KeyWithoutRights() {
  static const KeyRef kKey = std::make_shared<const AccessKey>(
      AccessKey{.principal = std::make_shared<const v1::Principal>()});
  return kKey;
}

KeyRef SessionTable::Current(const KeyRef& key) const {
  if (key == nullptr || policy_.keys == nullptr) return key;
  const auto found = policy_.keys->find(key->principal->access_key());
  if (found == policy_.keys->end()) return KeyWithoutRights();
  const KeyRef& now = found->second;
  const bool is_same =
      now == key || (now->secret == key->secret && now->rocketmq_name == key->rocketmq_name &&
                     now->principal->producer_group() == key->principal->producer_group());
  return is_same ? now : KeyWithoutRights();
}

void SessionTable::SetPolicy(AuthPolicy policy) {
  policy_ = std::move(policy);
  std::vector<SessionId> revoked;
  for (auto& [session, entry] : entries_) {
    const KeyRef before = std::exchange(entry.key, Current(entry.key));
    if (before == entry.key ||
        before->principal->SerializeAsString() == entry.key->principal->SerializeAsString()) {
      continue;
    }
    service_->ChangePrincipal(session, entry.key->principal);
    if (entry.key == KeyWithoutRights()) revoked.push_back(session);
  }
  // Apart, since an endpoint that ends may open sessions for a moment.
  for (const SessionId session : revoked) entries_.at(session).endpoint->Revoke();
}

SessionId SessionTable::Open(Endpoint& endpoint, std::string address, const KeyRef& key) {
  const SessionId session{++sessions_opened_};
  SessionEntry& entry = entries_[session] = {.endpoint = &endpoint, .key = Current(key)};
  if (entry.key)
    entry.quota = std::make_unique<SessionQuota>(usage_[entry.key->principal->access_key()]);
  service_->OpenSession(session, std::move(address), entry.key ? entry.key->principal : nullptr);
  return session;
}

void SessionTable::Close(SessionId session) {
  if (const auto closed = entries_.extract(session)) {
    held_bytes_ -= closed.mapped().held_bytes;
    unsent_bytes_ -= closed.mapped().unsent_bytes;
  }
  streams_.erase(session);
  service_->CloseSession(session);
}

core::Refusal SessionTable::AdmitStream(SessionId session) {
  if (streams_.size() >= limits_.streams) {
    return core::Refuse(
        v1::Error::LIMIT_REACHED, "the broker is at its limit of ", limits_.streams,
        " connections; share one client in each process, or raise --max-connections");
  }
  const SessionEntry& entry = entries_.at(session);
  core::Refusal refusal = entry.quota ? entry.quota->AdmitStream(*entry.key) : core::kAccepted;
  if (!refusal) streams_.insert(session);
  return refusal;
}

bool SessionTable::Hold(SessionId session, std::size_t bytes, bool is_new_work) {
  SessionEntry& entry = entries_.at(session);
  held_bytes_ -= std::exchange(entry.held_bytes, 0);
  if (bytes <= kSmallRequestBytes) return true;
  if (held_bytes_ > 0 && held_bytes_ + bytes > limits_.held_bytes / (is_new_work ? 2 : 1)) {
    return false;
  }
  entry.held_bytes = bytes;
  held_bytes_ += bytes;
  return true;
}

bool SessionTable::ReserveFrame(std::size_t bytes, bool is_stranger) {
  if (frame_bytes_ > 0 && held_bytes_ + bytes > limits_.held_bytes / (is_stranger ? 4 : 2)) {
    return false;
  }
  frame_bytes_ += bytes;
  held_bytes_ += bytes;
  return true;
}

void SessionTable::ReleaseFrame(std::size_t bytes) {
  frame_bytes_ -= bytes;
  held_bytes_ -= bytes;
  ++frames_released_;
}

void SessionTable::Execute(SessionId session, v1::Command& command, const std::string& peer) {
  if (policy_.keys != nullptr) {
    const SessionEntry& entry = entries_.at(session);
    if (core::Refusal refusal =
            entry.quota ? entry.quota->Admit(*entry.key, command, peer, now_) : core::kAccepted) {
      v1::Reply reply;
      reply.set_request_id(command.request_id());
      *reply.mutable_error() = *std::move(refusal);
      return Deliver({.session = session, .message = std::move(reply)});
    }
  }
  if (command.get_status().with_findings() && certificates_) {
    const std::vector<v1::CertificateInfo> own = certificates_();
    command.mutable_get_status()->mutable_certificates()->Assign(own.begin(), own.end());
  }
  service_->Execute(session, command);
}

void SessionTable::Sent(SessionId session, std::size_t charged_bytes) {
  SessionEntry& entry = entries_.at(session);
  entry.unsent_bytes -= charged_bytes;
  entry.unread_since = now_;
  unsent_bytes_ -= charged_bytes;
  service_->Sent(session, charged_bytes);
}

void SessionTable::Deliver(Effect&& effect) {
  const auto found = entries_.find(effect.session);
  if (found == entries_.end()) return;
  SessionEntry& entry = found->second;
  if (entry.unsent_bytes == 0) entry.unread_since = now_;
  entry.unsent_bytes += effect.charged_bytes;
  unsent_bytes_ += effect.charged_bytes;
  if (entry.quota) entry.quota->CountReply(*entry.key, effect, now_);
  if (!std::exchange(entry.needs_flush, true)) to_flush_.push_back(effect.session);
  entry.endpoint->Receive(std::move(effect));
}

void SessionTable::Sever(SessionId session, const std::string& reason) {
  if (const auto entry = entries_.find(session); entry != entries_.end())
    entry->second.endpoint->Sever(reason);
}

void SessionTable::Flush() {
  while (!to_flush_.empty()) {
    for (const SessionId session : std::exchange(to_flush_, {})) {
      const auto entry = entries_.find(session);
      if (entry == entries_.end()) continue;
      entry->second.needs_flush = false;
      entry->second.endpoint->Flush();
    }
  }
}

bool SessionTable::ResumeWaiting() {
  std::vector<SessionId> still_waiting;
  bool resumed = false;
  for (const SessionId session : std::exchange(waiting_, {})) {
    const auto entry = entries_.find(session);
    if (entry == entries_.end()) continue;
    if (service_->HasRoom(session)) {
      entry->second.endpoint->Resume();
      resumed = true;
    } else {
      still_waiting.push_back(session);
    }
  }
  // Those that have just been resumed go to the back.
  waiting_.insert(waiting_.begin(), still_waiting.begin(), still_waiting.end());
  return resumed;
}

void SessionTable::Tick(core::Deadline now) {
  now_ = now;
  if (unsent_bytes_ >= limits_.unsent_bytes && now >= next_drop_) DropSlowestReader();
  if (now < next_sweep_) return;
  next_sweep_ = now + kStallPeriod;
  for (const auto& [session, entry] : entries_) entry.endpoint->DropIfStalled();
}

core::Deadline SessionTable::NextDeadline() const {
  if (entries_.empty()) return core::kNever;
  return unsent_bytes_ >= limits_.unsent_bytes ? std::min(next_sweep_, next_drop_) : next_sweep_;
}

void SessionTable::DropSlowestReader() {
  next_drop_ = now_ + kDropPeriod;
  SessionEntry* slowest = nullptr;
  core::Deadline since = now_ - kStallUnderPressure;
  for (auto& [session, entry] : entries_) {
    if (entry.unsent_bytes < core::limits::kSmallReply || entry.unread_since > since) continue;
    slowest = &entry;
    since = entry.unread_since;
  }
  if (slowest == nullptr) return;
  slowest->unread_since = core::kNever;
  slowest->endpoint->Drop();
}

void SessionTable::Drain() {
  draining_ = true;
  for (const auto& [session, entry] : entries_) entry.endpoint->Drain();
}

}  // namespace escrow::api
