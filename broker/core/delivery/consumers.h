// Tells a consumer that has crashed from one that has let a lease run out and goes on pulling.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "broker/core/base/ids.h"
#include "broker/core/base/time.h"

namespace escrow::core {

// Not durable. Consumers are known by their connections.
class ConsumerLiveness {
 public:
  enum class Fate : std::uint8_t { kUnknown, kGone, kSurvived };

  void OnPull(ConnectionId holder, const std::string& name, Deadline wait_ends) {
    if (known_.size() >= kMost && !known_.contains(holder)) known_.clear();
    Consumer& consumer = known_[holder];
    consumer.alive_until = std::max(consumer.alive_until, wait_ends + Millis(1));
    if (consumer.name != name) consumer.name = name;
  }
  // One of its streams or calls has ended.
  void OnHangUp(ConnectionId holder, Deadline now) {
    const auto found = known_.find(holder);
    if (found != known_.end()) found->second.alive_until = std::min(found->second.alive_until, now);
  }

  Fate FateAt(ConnectionId holder, Deadline lease_ended) const {
    const auto found = known_.find(holder);
    if (found == known_.end()) return Fate::kUnknown;
    return found->second.alive_until > lease_ended ? Fate::kSurvived : Fate::kGone;
  }
  // Empty if it is not known.
  std::string NameOf(ConnectionId holder) const {
    const auto found = known_.find(holder);
    return found == known_.end() ? "" : found->second.name;
  }

 private:
  struct Consumer {
    Deadline alive_until;
    // See Session.
    std::string name;
  };

  static constexpr std::size_t kMost = 1 << 18;

  absl::flat_hash_map<ConnectionId, Consumer> known_;
};

}  // namespace escrow::core
