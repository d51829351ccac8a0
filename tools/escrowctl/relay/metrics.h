// How a running relay is doing, for Prometheus. docs/relay.md lists the metrics.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/address.h"

namespace escrow::ctl {

struct RelayHealth {
  using Clock = std::chrono::steady_clock;

  // Every row that had been committed by then is sent, or in another relay's hands. At first it is
  // the relay's start. It stands still while the relay hangs, so the lag shows that too.
  Clock::time_point caught_up_at = Clock::now();
  bool is_failing = false;
  std::uint64_t errors = 0;
  std::uint64_t sent = 0;
  std::uint64_t duplicates = 0;
  // The rows that stay in the table.
  std::uint64_t bad = 0;
  std::uint64_t locked = 0;
};

// Serves /metrics on threads of its own, until it is destroyed.
class RelayMetrics {
 public:
  static absl::StatusOr<std::unique_ptr<RelayMetrics>> Serve(Address address, std::string source);
  RelayMetrics(const RelayMetrics&) = delete;
  RelayMetrics& operator=(const RelayMetrics&) = delete;
  ~RelayMetrics();

  // With the port that it has got.
  const Address& address() const;
  void Publish(const RelayHealth& health);

 private:
  struct Parts;

  explicit RelayMetrics(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace escrow::ctl
