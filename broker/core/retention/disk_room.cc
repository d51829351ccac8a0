#include "broker/core/retention/disk_room.h"

namespace escrow::core {
namespace {

// A Delivered and an Acked record, each in a batch of its own, and the ack's slot in the index.
constexpr std::uint64_t kBytesPerDelivery = 192;
constexpr std::uint64_t kBytesPerDecision = 192;
// In a checkpoint.
constexpr std::uint64_t kBytesPerSavedLease = 24;
constexpr std::uint64_t kBytesPerSavedQueue = 24;
constexpr std::uint64_t kBytesPerOtherItem = 96;

}  // namespace

std::uint64_t BytesToDrain(const State& state) {
  std::uint64_t owed = 0;
  for (const auto& [key, subscription] : state.subscriptions.by_key()) {
    if (subscription->lag() > 0 && !state.LetsExpire(*subscription)) owed += subscription->lag();
  }
  const std::uint64_t waiting = state.transactions.total_operations() + state.held.all().size();
  return ((owed + waiting) * kBytesPerDelivery) + (waiting * kBytesPerDecision);
}

std::uint64_t BytesOfCheckpoint(const State& state) {
  const std::uint64_t items = state.transactions.total_operations() + state.held.all().size() +
                              state.topics.by_name().size() + state.subscriptions.by_key().size() +
                              state.producers.size() + state.branches.by_name().size() +
                              state.audit.entries().size();
  return (items * kBytesPerOtherItem) +
         (state.subscriptions.total_unacked() * kBytesPerSavedLease) +
         (state.subscriptions.total_queues() * kBytesPerSavedQueue);
}

}  // namespace escrow::core
