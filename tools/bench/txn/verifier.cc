#include "tools/bench/txn/verifier.h"

#include <chrono>
#include <thread>
#include <vector>

#include "common/status_macros.h"

namespace escrow::bench {
namespace {

constexpr std::uint32_t kLargestPull = 4096;
// A pull whose reply was lost keeps its messages for this long.
constexpr std::chrono::seconds kAuditLease(10);
constexpr auto kLongestSilence = kAuditLease + std::chrono::seconds(5);

}  // namespace

absl::Status Verifier::Start() {
  ESCROW_RETURN_IF_ERROR(PullUntilEmpty());
  const auto enter = [this](const Delivery& delivery) {
    ledger_.Delivered(delivery.message().transaction_id);
    return Ack();
  };
  ESCROW_ASSIGN_OR_RETURN(
      subscription_,
      consumer_.Subscribe(topic_, {.lease = kAuditLease, .max_prefetch = kLargestPull}, enter));
  return absl::OkStatus();
}

absl::Status Verifier::Finish() {
  auto progress_at = std::chrono::steady_clock::now();
  std::uint64_t missing = ledger_.balance().missing;
  while (missing > 0 && std::chrono::steady_clock::now() - progress_at < kLongestSilence) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    const std::uint64_t before = std::exchange(missing, ledger_.balance().missing);
    if (missing < before) progress_at = std::chrono::steady_clock::now();
  }
  ESCROW_RETURN_IF_ERROR(subscription_->Close());
  return PullUntilEmpty();
}

absl::Status Verifier::PullUntilEmpty() {
  const PullOptions options{.max_messages = kLargestPull,
                            .wait = {},
                            .lease = kAuditLease,
                            .start = escrow::Start::End()};
  while (true) {
    ESCROW_ASSIGN_OR_RETURN(const Pulled pulled, consumer_.Pull(topic_, options));
    if (!pulled.damaged.empty()) return absl::DataLossError(pulled.damaged.front().detail);
    if (pulled.deliveries.empty()) return absl::OkStatus();
    std::vector<Receipt> receipts;
    for (const Delivery& delivery : pulled.deliveries) {
      ledger_.Delivered(delivery.message().transaction_id);
      receipts.push_back(delivery.receipt());
    }
    ESCROW_RETURN_IF_ERROR(consumer_.Ack(receipts));
  }
}

}  // namespace escrow::bench
