// Moves the rows of an outbox table into RabbitMQ, at least once each.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/compare/contenders/amqp_link.h"
#include "tools/bench/compare/orders/sql_link.h"

namespace escrow::bench {

// What a relay does once it has emptied the table.
struct RelayWait {
  // From the start of one read to that of the next.
  std::chrono::microseconds interval{};
  // In place of that, it waits for a NOTIFY on the channel `outbox`.
  bool listens = false;
};

// It is the table's only relay, so it locks no rows, and remembers which it has published. It reads
// on while their confirms are under way.
class OutboxRelay {
 public:
  static absl::StatusOr<OutboxRelay> Open(const std::string& connection_string, int rabbitmq_port,
                                          RelayWait wait);

  absl::Status Serve(const std::stop_token& stop);

 private:
  OutboxRelay(SqlLink db, AmqpLink rabbitmq, RelayWait wait)
      : db_(std::move(db)), rabbitmq_(std::move(rabbitmq)), wait_(wait) {}

  // Gives how many rows it found.
  absl::StatusOr<int> PublishBatch();
  absl::Status TakeConfirms(std::chrono::milliseconds wait);
  absl::Status DeleteConfirmed();
  absl::Status AwaitNotification();

  SqlLink db_;
  AmqpLink rabbitmq_;
  RelayWait wait_;
  std::uint64_t last_tag_ = 0;
  // The ids of published rows that are still in the table. The first has them by delivery tag.
  std::map<std::uint64_t, std::int64_t> unconfirmed_;
  std::vector<std::int64_t> confirmed_;
};

}  // namespace escrow::bench
