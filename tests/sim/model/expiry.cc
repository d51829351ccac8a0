#include "tests/sim/model/expiry.h"

#include <algorithm>

namespace escrow::sim {

bool MayHaveExpired(const World& world, std::int64_t expires_at_ms) {
  return expires_at_ms != 0 && Millis(expires_at_ms) <= kWallClockAtStart + world.clock_travel();
}

void RequireUnexpired(World& world, const Execution& pull, const v1::Message& delivered) {
  if (delivered.expires_at_ms() == 0) return;
  world.Count("delivery before its expiry");
  // Each node's clock is set by itself.
  const Millis skew = world.scenario.is_cluster() ? world.clock_travel() - world.now() : 0ms;
  const Millis since_pull = world.clock_travel() - pull.travel;
  world.Require(delivered.expires_at_ms() > world.moment().wall_ms - (since_pull + skew).count(),
                delivered.keys(0), " was delivered after it had expired");
}

void RequireRightlyExpired(World& world, const Ledger& ledger, const v1::GroupInfo& info,
                           std::size_t moves) {
  if (info.ttl_expired() == 0) return;
  if (info.by_queue()) return world.Count("expiry in a queue");
  world.Count(info.group() == kAbsentGroup ? "expiry without a consumer" : "expiry");
  std::size_t may_have = 0;
  for (const auto& [name, work] : ledger.works()) {
    const auto count = std::ranges::count_if(work.messages, [&](const v1::Message& message) {
      return message.topic() == info.topic() && MayHaveExpired(world, message.expires_at_ms());
    });
    if (count > 0 && work.may_repeat) return;
    may_have += count;
  }
  world.Require(info.ttl_expired() <= may_have * (1 + moves), "promise 6: ", info.ttl_expired(),
                " messages of ", info.topic(), " have expired for ", info.group(), ", and only ",
                may_have, " can have");
}

}  // namespace escrow::sim
