// Tells a client's retry from an application that sends one Message object again. Both have the
// same id and content, but nobody retries on a connection that has answered promptly.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "broker/core/base/time.h"

namespace escrow::api::rocketmq::remoting {

// A send is named by a hash of its connection and its retry key.
class RecentSends {
 public:
  // Gives whether it is deliberate, and so must not be taken for a repeat.
  bool Begin(std::uint64_t send, core::Deadline now) {
    if (recent_.size() == kPerGeneration) older_ = std::exchange(recent_, {});
    if (auto old = older_.extract(send)) recent_.insert(std::move(old));
    const auto [known, is_new] = recent_.try_emplace(send, now + kPromptly);
    return !is_new && now < known->second;
  }

  // For one that was not deliberate.
  void End(std::uint64_t send, bool succeeded, core::Deadline now) {
    auto& generation = recent_.contains(send) ? recent_ : older_;
    const auto known = generation.find(send);
    if (known == generation.end()) return;
    succeeded&& now < known->second ? void(known->second = core::kNever) : generation.erase(known);
  }

 private:
  // Both generations take about 9 MiB.
  static constexpr std::size_t kPerGeneration = 200'000;
  // Clients give up on a send after 3 seconds.
  static constexpr core::Millis kPromptly = std::chrono::seconds(2);

  // Until when its client cannot have given up on it.
  absl::flat_hash_map<std::uint64_t, core::Deadline> recent_;
  absl::flat_hash_map<std::uint64_t, core::Deadline> older_;
};

}  // namespace escrow::api::rocketmq::remoting
