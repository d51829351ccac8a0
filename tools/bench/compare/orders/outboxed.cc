#include "tools/bench/compare/orders/outboxed.h"

#include <thread>
#include <utility>

#include "common/status_macros.h"
#include "tools/launcher/wait.h"

namespace escrow::bench {
namespace {

constexpr std::uint16_t kEventPrefetch = 1024;

// One acknowledgement covers all that came within a few milliseconds.
absl::Status ConsumeEvents(AmqpLink& link, Arrivals& arrivals, const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kAckInterval(5);
  std::uint64_t delivered = 0;
  std::uint64_t acknowledged = 0;
  auto ack_at = std::chrono::steady_clock::now();
  while (!stop.stop_requested()) {
    ESCROW_ASSIGN_OR_RETURN(const auto delivery, link.NextEvent(kAckInterval));
    if (delivery) {
      ESCROW_ASSIGN_OR_RETURN(const std::string event, link.ReadBody());
      arrivals.Add(BigintOf(event));
      delivered = delivery->delivery_tag;
    }
    const auto now = std::chrono::steady_clock::now();
    if (delivered == acknowledged ||
        (now < ack_at && delivered - acknowledged < kEventPrefetch / 8))
      continue;
    ESCROW_RETURN_IF_ERROR(link.AckUpTo(delivered));
    acknowledged = delivered;
    ack_at = now + kAckInterval;
  }
  return link.DeleteQueue();
}

class OutboxedPath final : public EventPath {
 public:
  OutboxedPath(int rabbitmq_port, RelayWait wait) : rabbitmq_port_(rabbitmq_port), wait_(wait) {}

  absl::Status Open(const std::string& connection_string, Arrivals& arrivals) override {
    ESCROW_ASSIGN_OR_RETURN(SqlLink db, SqlLink::Open(connection_string));
    ESCROW_RETURN_IF_ERROR(
        db.Script("CREATE TABLE outbox (id bigserial PRIMARY KEY, topic text NOT NULL, body bytea "
                  "NOT NULL)"));
    ESCROW_ASSIGN_OR_RETURN(AmqpLink link, AmqpLink::Open(rabbitmq_port_));
    ESCROW_RETURN_IF_ERROR(link.DeclareQueue().status());
    ESCROW_RETURN_IF_ERROR(link.Consume(kEventPrefetch));
    ESCROW_ASSIGN_OR_RETURN(OutboxRelay relay,
                            OutboxRelay::Open(connection_string, rabbitmq_port_, wait_));
    consumer_ =
        std::jthread([&arrivals, link = std::move(link)](const std::stop_token& stop) mutable {
          arrivals.Note(ConsumeEvents(link, arrivals, stop));
        });
    relay_ =
        std::jthread([&arrivals, relay = std::move(relay)](const std::stop_token& stop) mutable {
          arrivals.Note(relay.Serve(stop));
        });
    return absl::OkStatus();
  }

  absl::Status Prepare(SqlLink& db) override {
    const std::string insert = "INSERT INTO outbox (topic, body) VALUES ('orders', $1)";
    return db.Prepare(
        "event", (wait_.listens ? insert + " RETURNING pg_notify('outbox', '')" : insert).c_str());
  }

  absl::Status Place(SqlLink& db, const Work& work) override {
    ESCROW_RETURN_IF_ERROR(db.Script("BEGIN"));
    ESCROW_ASSIGN_OR_RETURN(const std::string event, work());
    return db.ExecuteAndCommit("event", {event});
  }

  absl::Status Settle(SqlLink& db) override {
    absl::Status status;
    const bool emptied = launcher::WaitUntil([&] {
      const absl::StatusOr<SqlRows> left = db.Query("SELECT id FROM outbox ORDER BY id LIMIT 1");
      status = left.status();
      return !left.ok() || left->size() == 0;
    });
    return emptied ? status : absl::DeadlineExceededError("the relay has left rows in the outbox");
  }

 private:
  const int rabbitmq_port_;
  const RelayWait wait_;
  std::jthread consumer_;
  std::jthread relay_;
};

}  // namespace

std::unique_ptr<EventPath> NewOutboxedPath(int rabbitmq_port, RelayWait wait) {
  return std::make_unique<OutboxedPath>(rabbitmq_port, wait);
}

}  // namespace escrow::bench
