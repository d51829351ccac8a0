// The open sessions of every protocol: their keys, quotas and memory. It passes their commands to
// the broker's one service, and routes the replies back.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "broker/api/auth/policy.h"
#include "broker/api/quotas.h"
#include "broker/core/base/time.h"
#include "broker/runtime/ports.h"

namespace escrow::api {

using runtime::Effect;
using runtime::SessionId;

// The broker's end of one call. None of these may close the session.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

  virtual void Receive(Effect&& effect) = 0;
  // Sends what it has received.
  virtual void Flush() {}
  // Goes on with the commands that had to wait for room.
  virtual void Resume() {}
  // The broker is shutting down: takes no more commands, and ends once its replies are out.
  virtual void Drain() {}
  // Gives up on a client that has not read anything since the previous call of this.
  virtual void DropIfStalled() {}
  // Gives up on the client now.
  virtual void Drop() {}
  // See runtime::EffectSink::Sever().
  virtual void Sever(const std::string& /*reason*/) {}
  // Its access key is gone, and its commands are refused already. A stream is to end.
  virtual void Revoke() {}
};

// For the loop's thread only.
class SessionTable final : public runtime::EffectSink {
 public:
  struct Limits {
    std::size_t streams = 0;
    // For the parsed requests that calls keep.
    std::size_t held_bytes = 0;
    // With more replies than this unread, the slowest readers are disconnected.
    std::size_t unsent_bytes = 0;
  };

  explicit SessionTable(const Limits& limits) : limits_(limits) {}

  void Connect(runtime::Service& service) { service_ = &service; }
  runtime::Service& service() { return *service_; }

  const AuthPolicy& policy() const { return policy_; }
  // Open sessions get their keys' new rights. Those whose key is gone, or has another secret or
  // producer group, are revoked.
  void SetPolicy(AuthPolicy policy);
  // Gives the certificates to put into each request for findings.
  using CertificateSource = std::function<std::vector<v1::CertificateInfo>()>;
  void SetCertificateSource(CertificateSource source) { certificates_ = std::move(source); }
  // The key of a caller that has proved nothing.
  static const KeyRef& KeyWithoutRights();

  // Without a key, the session may do everything.
  SessionId Open(Endpoint& endpoint, std::string address, const KeyRef& key);
  void Close(SessionId session);
  // Counts the session as a stream until it closes, unless the broker or its key has too many.
  core::Refusal AdmitStream(SessionId session);
  // Counts a parsed request as the session's, in place of its last, unless the memory is used up.
  // Small ones always fit, and new work may fill only half, so that decisions and acks go on.
  bool Hold(SessionId session, std::size_t bytes, bool is_new_work);
  // Takes memory from the same share for a large frame that is arriving. Those who have proved
  // nothing may fill only a quarter. One frame always fits.
  bool ReserveFrame(std::size_t bytes, bool is_stranger);
  void ReleaseFrame(std::size_t bytes);
  std::uint64_t frames_released() const { return frames_released_; }
  // As the service's, within the key's quotas. A refusal is received before this returns.
  void Execute(SessionId session, v1::Command& command, const std::string& peer);
  void Sent(SessionId session, std::size_t charged_bytes);
  // Has the endpoint's Resume() called once the loop has done a job, if it has one, and the service
  // has room for the session.
  void WaitForRoom(SessionId session) { waiting_.push_back(session); }

  void Deliver(Effect&& effect) override;
  void Sever(SessionId session, const std::string& reason) override;
  // Lets endpoints send what they have gathered.
  void Flush();
  // Lets those that waited for room go on, and tells whether any did.
  bool ResumeWaiting();

  void SetTime(core::Deadline now) { now_ = now; }
  void Tick(core::Deadline now);
  core::Deadline NextDeadline() const;

  void Drain();
  bool is_draining() const { return draining_; }
  bool is_idle() const { return entries_.empty(); }

 private:
  struct SessionEntry {
    Endpoint* endpoint = nullptr;
    KeyRef key;
    bool needs_flush = false;
    // Null without a key.
    std::unique_ptr<SessionQuota> quota;
    std::size_t held_bytes = 0;
    std::size_t unsent_bytes = 0;
    // Since when it has left those unread. Never, once it has been dropped.
    core::Deadline unread_since;
  };

  KeyRef Current(const KeyRef& key) const;
  void DropSlowestReader();

  const Limits limits_;
  // By key. It outlives the entries, whose shares point into it.
  absl::node_hash_map<std::string, KeyUsage> usage_;
  AuthPolicy policy_;
  CertificateSource certificates_;
  absl::flat_hash_set<SessionId> streams_;
  runtime::Service* service_ = nullptr;
  std::uint64_t sessions_opened_ = 0;
  absl::flat_hash_map<SessionId, SessionEntry> entries_;
  std::vector<SessionId> to_flush_;
  std::vector<SessionId> waiting_;
  std::size_t held_bytes_ = 0;
  // Part of those.
  std::size_t frame_bytes_ = 0;
  std::uint64_t frames_released_ = 0;
  std::size_t unsent_bytes_ = 0;
  core::Deadline now_;
  core::Deadline next_sweep_;
  core::Deadline next_drop_;
  bool draining_ = false;
};

}  // namespace escrow::api
