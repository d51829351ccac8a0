#include "tools/bench/large_state.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tools/bench/scale/fixture.h"

namespace escrow::bench {
namespace {

// The broker's limits.
constexpr std::uint32_t kLeasesPerGroup = 100'000;
constexpr std::uint32_t kMessagesPerPull = 4096;
constexpr const char* kLeasedTopic = "leased";
constexpr const char* kPendingTopic = "pending";

absl::Status Produce(const std::string& address, Action action, const std::string& topic,
                     std::uint32_t count) {
  if (count == 0) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(Producer producer,
                          Producer::Connect({.brokers = {address}, .group = "large-state"}));
  const Load load{.action = action,
                  .message = [&](std::uint64_t /*number*/) { return Message{.topic = topic}; },
                  .in_flight = 1024,
                  .count = count};
  return Apply(load, producer).status();
}

std::string GroupOf(std::uint32_t first_lease) {
  return absl::StrCat("holder-", first_lease / kLeasesPerGroup);
}

// Stops early if nothing is to be had. Gives how many it has got.
absl::StatusOr<std::uint64_t> Lease(const std::string& address, const std::string& group,
                                    std::uint32_t count) {
  ESCROW_ASSIGN_OR_RETURN(Consumer consumer,
                          Consumer::Connect({.brokers = {address}, .group = group}));
  PullOptions options{.wait = {}, .lease = std::chrono::hours(1)};
  std::uint32_t leased = 0;
  while (leased < count && !WasInterrupted()) {
    options.max_messages = std::min(count - leased, kMessagesPerPull);
    ESCROW_ASSIGN_OR_RETURN(const Pulled pulled, consumer.Pull(kLeasedTopic, options));
    if (pulled.deliveries.empty()) break;
    leased += static_cast<std::uint32_t>(pulled.deliveries.size());
  }
  return leased;
}

}  // namespace

absl::Status BuildUp(const std::string& address, LargeState state) {
  Probe probe(address);
  for (std::uint32_t first = 0; first < state.leases; first += kLeasesPerGroup)
    ESCROW_RETURN_IF_ERROR(probe.CreateGroup(GroupOf(first), kLeasedTopic));
  ESCROW_RETURN_IF_ERROR(
      Produce(address, Action::kSend, kLeasedTopic, std::min(state.leases, kLeasesPerGroup)));
  for (std::uint32_t first = 0; first < state.leases; first += kLeasesPerGroup) {
    const std::uint32_t count = std::min(state.leases - first, kLeasesPerGroup);
    ESCROW_RETURN_IF_ERROR(ExpectCount("leases", Lease(address, GroupOf(first), count), count));
  }
  return Produce(address, Action::kPrepareAndAbandon, kPendingTopic, state.pending);
}

absl::Status ExpectKept(const std::string& address, LargeState state) {
  if (state.leases > 0)
    ESCROW_RETURN_IF_ERROR(ExpectCount("redeliveries", Lease(address, GroupOf(0), 1), 0));
  if (state.pending == 0) return absl::OkStatus();
  return ExpectCount("pending halves", Probe(address).CountListed({.topic = kPendingTopic}),
                     state.pending);
}

}  // namespace escrow::bench
