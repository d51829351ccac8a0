// The consumer of --consume: acknowledges the topic's messages and enters them in a ledger.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "escrow/consumer.h"
#include "tools/bench/txn/ledger.h"

namespace escrow::bench {

class Verifier {
 public:
  Verifier(Consumer consumer, std::string topic, Ledger& ledger)
      : consumer_(std::move(consumer)), topic_(std::move(topic)), ledger_(ledger) {}

  // Clears what earlier runs have left for the group, and subscribes.
  absl::Status Start();

  // Waits for the committed messages for as long as some keep coming, then reads the topic to its
  // end, so that a duplicate is seen even if it comes last.
  absl::Status Finish();

 private:
  absl::Status PullUntilEmpty();

  Consumer consumer_;
  const std::string topic_;
  Ledger& ledger_;
  std::optional<Subscription> subscription_;
};

}  // namespace escrow::bench
