#include "broker/api/quotas.h"

#include <algorithm>

#include "common/units.h"

namespace escrow::api {
namespace {

// The SDKs pause for a third of this at most.
constexpr core::Millis kTimeToRepeat = std::chrono::seconds(1);
constexpr std::size_t kMaxRefusedSends = 1024;

bool BringsMessages(const v1::Command& command) {
  return command.has_send() || command.has_prepare() || !command.stage().messages().empty() ||
         !command.xa_work().messages().empty() || command.send_back().has_copy();
}

// For a command, or its reply.
bool CarriesBodies(const auto& either) {
  return either.has_pull() || either.has_pull_queue() || either.has_read();
}

v1::Error RefuseConnection(const AccessKey& key) {
  return core::Refuse(v1::Error::LIMIT_REACHED, "access key ",
                      core::Quote(key.principal->access_key()),
                      " is at its max_connections quota of ", key.max_connections,
                      "; share one client in each process, or raise the quota");
}

}  // namespace

SessionQuota::~SessionQuota() {
  if (is_stream_) --usage_.streams;
  if (!waits_from_.empty() && --usage_.pulls_by_peer[waits_from_] == 0) {
    usage_.pulls_by_peer.erase(waits_from_);
  }
}

core::Refusal SessionQuota::AdmitStream(const AccessKey& key) {
  if (key.max_connections > 0 && usage_.streams >= key.max_connections) {
    return RefuseConnection(key);
  }
  is_stream_ = true;
  ++usage_.streams;
  return core::kAccepted;
}

// A waiting pull holds its connection as a stream does.
core::Refusal SessionQuota::AdmitWait(const AccessKey& key, const std::string& peer) {
  if (key.max_connections == 0) return core::kAccepted;
  if (usage_.pulls_by_peer.size() >= key.max_connections && !usage_.pulls_by_peer.contains(peer)) {
    return RefuseConnection(key);
  }
  waits_from_ = peer;
  ++usage_.pulls_by_peer[peer];
  return core::kAccepted;
}

core::Refusal SessionQuota::Admit(const AccessKey& key, const v1::Command& command,
                                  const std::string& peer, core::Deadline now) {
  if (!is_stream_ && command.pull().wait_ms() > 0) {
    if (core::Refusal refusal = AdmitWait(key, peer)) return refusal;
  }
  if (key.max_bytes_per_second == 0) return core::kAccepted;
  const bool sends = BringsMessages(command);
  // A send-back by place finishes work, as an ack does. Its reply is charged with what it copied.
  if (!sends && !CarriesBodies(command)) return core::kAccepted;
  Refill(key, now);
  const bool has_bytes_left = usage_.taken_bytes < static_cast<double>(key.max_bytes_per_second);
  if (sends ? AdmitSend(command.request_id(), has_bytes_left, now) : has_bytes_left) {
    if (sends) usage_.taken_bytes += static_cast<double>(command.ByteSizeLong());
    return core::kAccepted;
  }
  return core::Refuse(v1::Error::RETRY_LATER, "access key ",
                      core::Quote(key.principal->access_key()),
                      " is over its max_bytes_per_second quota of ",
                      FormatByteSize(key.max_bytes_per_second), "; slow down, or raise the quota");
}

// A client has many sends in flight, and none may overtake one that has been refused. The core's
// rule would hold back only those that set `after`, and only once the bucket had paid for them.
bool SessionQuota::AdmitSend(std::uint64_t request_id, bool has_bytes_left, core::Deadline now) {
  if (now >= repeat_by_) refused_sends_.clear();
  const bool is_next = refused_sends_.empty() || request_id <= *refused_sends_.begin();
  if (is_next) repeat_by_ = now + kTimeToRepeat;
  if (is_next && has_bytes_left) {
    refused_sends_.erase(request_id);
    return true;
  }
  refused_sends_.insert(request_id);
  if (refused_sends_.size() > kMaxRefusedSends) refused_sends_.erase(*refused_sends_.rbegin());
  return false;
}

void SessionQuota::CountReply(const AccessKey& key, const core::Effect& effect,
                              core::Deadline now) {
  const auto* reply = std::get_if<v1::Reply>(&effect.message);
  if (key.max_bytes_per_second == 0 || reply == nullptr) return;
  const std::size_t bytes =
      CarriesBodies(*reply) ? effect.charged_bytes : reply->send_back().copied_bytes();
  if (bytes == 0) return;
  Refill(key, now);
  usage_.taken_bytes += static_cast<double>(bytes);
}

void SessionQuota::Refill(const AccessKey& key, core::Deadline now) {
  const std::chrono::duration<double> passed = now - std::exchange(usage_.refilled_at, now);
  usage_.taken_bytes = std::max(
      0.0, usage_.taken_bytes - (passed.count() * static_cast<double>(key.max_bytes_per_second)));
}

}  // namespace escrow::api
