#include "tools/bench/compare/orders/contenders.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "tools/bench/broker/local_broker.h"
#include "tools/bench/compare/contenders/rabbitmq_load.h"
#include "tools/bench/compare/contenders/rabbitmq_server.h"
#include "tools/bench/compare/orders/guarded.h"
#include "tools/bench/compare/orders/outboxed.h"

namespace escrow::bench {
namespace {

struct OrderServers {
  explicit OrderServers(const CompareOptions& chosen) : options(chosen), shop(chosen) {}

  const CompareOptions& options;
  Shop shop;
  std::optional<RabbitMqServer> rabbitmq;
};

class GuardContender final : public Contender {
 public:
  GuardContender(std::shared_ptr<OrderServers> servers, bool awaits_release)
      : servers_(std::move(servers)), awaits_release_(awaits_release) {}

  Label label() const override {
    if (!awaits_release_) {
      return {"guard-unawaited", "Guard, release not awaited",
              "is the same with a `release_wait` of 0. `Run` then returns once the database has "
              "committed, as an outbox transaction does."};
    }
    return {"guard", "Escrow's guard",
            "is `Guard::Run` of the C++ SDK, with one producer and one guard for all connections, "
            "a new "
            "broker for each turn, and a subscription that acknowledges each event. All have their "
            "default settings."};
  }

  bool Takes(const Workload& workload) const override {
    return awaits_release_ || workload.rate == 0;
  }

  absl::StatusOr<std::string> Start() override { return servers_->shop.Start(); }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& /*variant*/,
                                 std::chrono::milliseconds duration) override {
    GuardOptions guard;
    if (!awaits_release_) guard.release_wait = {};
    const LocalBroker broker(servers_->options.directory, servers_->options.broker_flags);
    absl::StatusOr<Report> report = servers_->shop.Measure(
        NewGuardedPath(broker.address(), std::move(guard)), workload, duration);
    if (report.ok()) return report;
    return absl::InternalError(absl::StrCat(report.status().message(), broker.LogTail()));
  }

 private:
  const std::shared_ptr<OrderServers> servers_;
  const bool awaits_release_;
};

// A relay that reads less often leaves more of the machine to the orders, and delivers later. So
// there is a contender for each aim.
class OutboxContender final : public Contender {
 public:
  enum class Aim : std::uint8_t { kRate, kLatency };

  OutboxContender(std::shared_ptr<OrderServers> servers, Aim aim)
      : servers_(std::move(servers)), aim_(aim) {}

  Label label() const override {
    if (aim_ == Aim::kRate) {
      return {"outbox-rate", "Outbox, tuned for rate",
              "gets a short trial of its rate with a relay that polls every 1, 5 and 25 ms."};
    }
    return {"outbox-latency", "Outbox, tuned for latency",
            "gets a short trial of its median latency with a relay that polls without a pause, one "
            "that polls every 0.25 ms, and one that LISTENs for a NOTIFY from each transaction."};
  }

  bool Takes(const Workload& workload) const override {
    return aim_ == Aim::kLatency || workload.rate == 0;
  }

  absl::StatusOr<std::string> Start() override {
    servers_->shop.Start();
    if (!servers_->rabbitmq) {
      servers_->rabbitmq.emplace(servers_->options.directory);
      // Erlang loads code on its first use, which no turn should pay for.
      ESCROW_RETURN_IF_ERROR(
          LoadRabbitMq(port(), {.in_flight = 8, .consume = true}, 1, servers_->options.duration / 4)
              .status());
    }
    ESCROW_ASSIGN_OR_RETURN(const AmqpLink link, AmqpLink::Open(port()));
    return "RabbitMQ " + link.ServerVersion();
  }

  // A setting is the relay's interval in microseconds, or `kListen`.
  std::vector<Variant> VariantsFor(const Workload& /*workload*/) const override {
    const auto every = [](std::uint32_t microseconds) {
      return Variant{microseconds, absl::StrCat("a poll every ", microseconds / 1000.0, " ms")};
    };
    if (aim_ == Aim::kRate) return {every(1000), every(5000), every(25'000)};
    return {{0, "no pause"}, every(250), {kListen, "LISTEN"}};
  }

  double Merit(const Report& trial) const override {
    return aim_ == Aim::kRate ? Contender::Merit(trial) : -*trial.Find("delivery_p50_ms");
  }

  absl::StatusOr<Report> Measure(const Workload& workload, const Variant& variant,
                                 std::chrono::milliseconds duration) override {
    const RelayWait wait{.interval = std::chrono::microseconds(variant.setting),
                         .listens = variant.setting == kListen};
    return servers_->shop.Measure(NewOutboxedPath(port(), wait), workload, duration);
  }

 private:
  static constexpr std::uint32_t kListen = ~std::uint32_t{0};

  int port() const { return servers_->rabbitmq->port(); }

  const std::shared_ptr<OrderServers> servers_;
  const Aim aim_;
};

}  // namespace

std::vector<std::unique_ptr<Contender>> NewOrderContenders(const CompareOptions& options) {
  const auto servers = std::make_shared<OrderServers>(options);
  std::vector<std::unique_ptr<Contender>> all;
  all.push_back(std::make_unique<GuardContender>(servers, /*awaits_release=*/true));
  all.push_back(std::make_unique<GuardContender>(servers, /*awaits_release=*/false));
  all.push_back(std::make_unique<OutboxContender>(servers, OutboxContender::Aim::kRate));
  all.push_back(std::make_unique<OutboxContender>(servers, OutboxContender::Aim::kLatency));
  return all;
}

}  // namespace escrow::bench
