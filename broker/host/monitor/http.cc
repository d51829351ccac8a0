#include "broker/host/monitor/http.h"

#include <glog/logging.h>

#include <thread>

#include "broker/host/monitor/metrics.h"
#include "common/bounded_http.h"
#include "common/units.h"

namespace escrow::host {
namespace {

constexpr int kHttpThreads = 4;
// A connection holds a thread, so none may linger.
constexpr std::chrono::seconds kHttpPatience(2);
constexpr std::size_t kLargestHttpRequest = 16 * kKiB;

httplib::Server::Handler Probe(std::function<absl::Status()> check) {
  return [check = std::move(check)](const httplib::Request& /*request*/,
                                    httplib::Response& response) {
    const absl::Status status = check();
    response.status = status.ok() ? 200 : 503;
    response.set_content(status.ok() ? "ok\n" : std::string(status.message()) + "\n", "text/plain");
  };
}

void Route(httplib::Server& server, Monitor& monitor) {
  server.Get("/healthz", Probe([&] { return monitor.CheckLive(); }));
  server.Get("/readyz", Probe([&] { return monitor.CheckReady(); }));
  server.Get("/metrics", [&](const httplib::Request& /*request*/, httplib::Response& response) {
    response.set_content(RenderMetrics(monitor), "text/plain; version=0.0.4");
  });
  // Before any body is read.
  server.set_pre_routing_handler([](const httplib::Request& request, httplib::Response& response) {
    if (request.method == "GET" || request.method == "HEAD")
      return httplib::Server::HandlerResponse::Unhandled;
    response.status = 405;
    return httplib::Server::HandlerResponse::Handled;
  });
}

}  // namespace

struct MonitorPort::Parts {
  BoundedHttpServer server{kLargestHttpRequest, kHttpPatience};
  std::thread thread;
};

MonitorPort::MonitorPort(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

absl::StatusOr<std::unique_ptr<MonitorPort>> MonitorPort::Open(Address address, Monitor& monitor) {
  auto parts = std::make_unique<Parts>();
  httplib::Server& server = parts->server;
  Route(server, monitor);
  server.new_task_queue = [] { return new httplib::ThreadPool(kHttpThreads); };
  const std::string wanted = address.ToString();
  if (address.port == 0) {
    address.port = server.bind_to_any_port(address.host);
  } else if (!server.bind_to_port(address.host, address.port)) {
    address.port = -1;
  }
  if (address.port < 0) {
    return absl::FailedPreconditionError(
        "cannot listen on " + wanted +
        ": the port is in use, or the host is not this machine; change --metrics-listen");
  }
  parts->thread = std::thread([&server] { server.listen_after_bind(); });
  // Until then, stop() would do nothing.
  while (!server.is_running()) std::this_thread::yield();
  LOG(INFO) << "Metrics and health are on http://" << address.ToString() << "/metrics";
  return std::unique_ptr<MonitorPort>(new MonitorPort(std::move(parts)));
}

MonitorPort::~MonitorPort() {
  parts_->server.stop();
  parts_->thread.join();
}

}  // namespace escrow::host
