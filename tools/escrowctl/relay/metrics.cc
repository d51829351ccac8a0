#include "tools/escrowctl/relay/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <future>
#include <mutex>

#include "common/bounded_http.h"
#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"

namespace escrow::ctl {
namespace {

constexpr std::size_t kLargestScrape = 16 * kKiB;
constexpr std::chrono::seconds kScrapeTime(2);

std::string RenderHealth(const RelayHealth& health, const std::string& source) {
  using prometheus::MetricType;
  std::vector<prometheus::MetricFamily> families;
  const auto family = [&](MetricType type, const std::string& name, const std::string& help) {
    families.push_back({.name = "escrow_relay_" + name, .help = help, .type = type});
  };
  const auto sample = [&](auto value, const std::string& cause = "") {
    prometheus::ClientMetric& metric = families.back().metric.emplace_back();
    metric.gauge.value = metric.counter.value = static_cast<double>(value);
    metric.label.push_back({"source", source});
    if (!cause.empty()) metric.label.push_back({"cause", cause});
  };
  family(MetricType::Gauge, "lag_seconds", "The time since the relay last had every row sent");
  sample(std::chrono::duration<double>(RelayHealth::Clock::now() - health.caught_up_at).count());
  family(MetricType::Gauge, "failing", "1 while the database or the broker fails it");
  sample(health.is_failing);
  family(MetricType::Counter, "errors_total", "Tries that the database or the broker has failed");
  sample(health.errors);
  family(MetricType::Counter, "rows_sent_total", "Rows sent");
  sample(health.sent);
  family(MetricType::Counter, "duplicates_total", "Rows that had been sent before");
  sample(health.duplicates);
  family(MetricType::Gauge, "rows_stuck", "Rows that cannot be sent, or stay locked");
  sample(health.bad, "bad");
  sample(health.locked, "locked");
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace

struct RelayMetrics::Parts {
  Address address;
  std::mutex mutex;
  RelayHealth health;
  BoundedHttpServer server{kLargestScrape, kScrapeTime};
  std::future<bool> listening;
};

RelayMetrics::RelayMetrics(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

absl::StatusOr<std::unique_ptr<RelayMetrics>> RelayMetrics::Serve(Address address,
                                                                  std::string source) {
  auto parts = std::make_unique<Parts>();
  httplib::Server& server = parts->server;
  server.Get("/metrics", [&shared = *parts, source = std::move(source)](
                             const httplib::Request& /*request*/, httplib::Response& response) {
    const std::lock_guard lock(shared.mutex);
    response.set_content(RenderHealth(shared.health, source), "text/plain; version=0.0.4");
  });
  const std::string wanted = address.ToString();
  if (address.port == 0) {
    address.port = server.bind_to_any_port(address.host);
  } else if (!server.bind_to_port(address.host, address.port)) {
    address.port = -1;
  }
  if (address.port < 0) {
    return Refused("cannot listen on ", wanted,
                   ": the port is in use or reserved, or the host is not this machine. Change "
                   "--metrics-listen.");
  }
  parts->address = std::move(address);
  parts->listening =
      std::async(std::launch::async, [&server] { return server.listen_after_bind(); });
  return std::unique_ptr<RelayMetrics>(new RelayMetrics(std::move(parts)));
}

// A server that has yet to begin would miss the request to stop.
RelayMetrics::~RelayMetrics() {
  while (!parts_->server.is_running()) {
    if (parts_->listening.wait_for(std::chrono::milliseconds(1)) == std::future_status::ready)
      return;
  }
  parts_->server.stop();
  parts_->listening.wait();
}

const Address& RelayMetrics::address() const { return parts_->address; }

void RelayMetrics::Publish(const RelayHealth& health) {
  const std::lock_guard lock(parts_->mutex);
  parts_->health = health;
}

}  // namespace escrow::ctl
