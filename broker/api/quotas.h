// The quotas of access keys on connections and bytes, which each node keeps by itself. The core
// keeps the one on undecided transactions.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "broker/api/auth/keyring.h"
#include "broker/core/base/refusal.h"
#include "broker/core/base/time.h"
#include "broker/core/ports.h"

namespace escrow::api {

// What the sessions of one key are using. It outlasts a reload of the keys.
struct KeyUsage {
  std::size_t streams = 0;
  // Waiting pulls outside of streams, by their connection.
  absl::flat_hash_map<std::string, int> pulls_by_peer;
  // A token bucket, which holds a second's bytes: how many have been taken from it. One request may
  // overdraw it.
  double taken_bytes = 0;
  core::Deadline refilled_at;
};

// One session's part of that. Only what begins new work is ever refused.
class SessionQuota {
 public:
  explicit SessionQuota(KeyUsage& usage) : usage_(usage) {}
  SessionQuota(const SessionQuota&) = delete;
  SessionQuota& operator=(const SessionQuota&) = delete;
  ~SessionQuota();

  core::Refusal AdmitStream(const AccessKey& key);
  core::Refusal Admit(const AccessKey& key, const v1::Command& command, const std::string& peer,
                      core::Deadline now);
  void CountReply(const AccessKey& key, const core::Effect& effect, core::Deadline now);

 private:
  core::Refusal AdmitWait(const AccessKey& key, const std::string& peer);
  bool AdmitSend(std::uint64_t request_id, bool has_bytes_left, core::Deadline now);
  void Refill(const AccessKey& key, core::Deadline now);

  KeyUsage& usage_;
  bool is_stream_ = false;
  // Set while it is counted in `pulls_by_peer`.
  std::string waits_from_;
  // The sends that the client is expected to repeat, and until when the first of them.
  std::set<std::uint64_t> refused_sends_;
  core::Deadline repeat_by_;
};

}  // namespace escrow::api
