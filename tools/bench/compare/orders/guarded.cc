#include "tools/bench/compare/orders/guarded.h"

#include <optional>
#include <utility>

#include "common/status_macros.h"
#include "escrow/consumer.h"
#include "escrow/postgres.h"

namespace escrow::bench {
namespace {

class GuardedPath final : public EventPath {
 public:
  GuardedPath(std::string broker, GuardOptions options)
      : broker_(std::move(broker)), options_(std::move(options)) {}

  absl::Status Open(const std::string& connection_string, Arrivals& arrivals) override {
    ESCROW_ASSIGN_OR_RETURN(consumer_,
                            Consumer::Connect({.brokers = {broker_}, .group = "billing"}));
    const auto handle = [&arrivals](const Delivery& event) {
      arrivals.Add(BigintOf(event.body()));
      return Ack();
    };
    ESCROW_ASSIGN_OR_RETURN(subscription_, consumer_->Subscribe("orders", {}, handle));
    ESCROW_ASSIGN_OR_RETURN(producer_, Producer::Connect({.brokers = {broker_}, .group = "shop"}));
    options_.connect = [connection_string] { return PQconnectdb(connection_string.c_str()); };
    options_.create_table = true;
    ESCROW_ASSIGN_OR_RETURN(guard_, Guard::Attach(*producer_, options_));
    return absl::OkStatus();
  }

  absl::Status Place(SqlLink& db, const Work& work) override {
    const auto send = [&](Transaction& txn) -> absl::Status {
      ESCROW_ASSIGN_OR_RETURN(std::string event, work());
      return txn.Send({.topic = "orders", .body = std::move(event)});
    };
    return guard_->Run(db.get(), send).status;
  }

  // It deletes from its own outbox before it releases, so nothing is left to wait for.
  absl::Status Settle(SqlLink& /*db*/) override { return absl::OkStatus(); }

 private:
  const std::string broker_;
  GuardOptions options_;
  std::optional<Consumer> consumer_;
  std::optional<Subscription> subscription_;
  std::optional<Producer> producer_;
  std::optional<Guard> guard_;
};

}  // namespace

std::unique_ptr<EventPath> NewGuardedPath(const std::string& broker, GuardOptions options) {
  return std::make_unique<GuardedPath>(broker, std::move(options));
}

}  // namespace escrow::bench
