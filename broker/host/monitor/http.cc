#include "broker/host/monitor/http.h"

#include <glog/logging.h>

#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "broker/host/monitor/metrics.h"
#include "broker/host/monitor/tls_stream.h"
#include "broker/host/security/tls_context.h"
#include "common/bounded_http.h"
#include "common/secrets.h"
#include "common/units.h"

namespace escrow::host {
namespace {

constexpr std::size_t kHttpConnections = 16;
// A connection holds a thread, so none may linger.
constexpr std::chrono::seconds kHttpTimeout(2);
constexpr std::size_t kLargestHttpRequest = 16 * kKiB;

// The library's queue would keep any number of sockets.
class NoQueue final : public httplib::TaskQueue {
  // Nothing in earlier releases of the library, and whether the task was taken in later ones.
  using Taken = decltype(std::declval<httplib::TaskQueue&>().enqueue({}));

  Taken enqueue(std::function<void()> task) override {
    task();
    return static_cast<Taken>(true);
  }
  void shutdown() override {}
};

// Has a thread for each connection. When all are taken, the oldest connection makes way, so those
// that stall can use up neither descriptors nor a probe's time.
class MonitorServer final : public BoundedHttpServer {
 public:
  explicit MonitorServer(const Access& access)
      : BoundedHttpServer(kLargestHttpRequest, kHttpTimeout), tls_(access) {
    new_task_queue = [] { return new NoQueue; };
  }
  MonitorServer(const MonitorServer&) = delete;
  MonitorServer& operator=(const MonitorServer&) = delete;
  ~MonitorServer() override {
    {
      const std::lock_guard lock(mutex_);
      for (const int socket : open_) ::shutdown(socket, SHUT_RDWR);
    }
    threads_.shutdown();
  }

  // The library's has room for five.
  void LengthenBacklog() { ::listen(svr_sock_, SOMAXCONN); }

 private:
  bool process_and_close_socket(int socket) override {
    std::unique_lock lock(mutex_);
    if (open_.size() == kHttpConnections) ::shutdown(open_.front(), SHUT_RDWR);
    closed_.wait(lock, [&] { return open_.size() < kHttpConnections; });
    open_.push_back(socket);
    threads_.enqueue([this, socket] {
      ServeWithOrWithoutTls(socket);
      const std::lock_guard closing(mutex_);
      std::erase(open_, socket);
      ::close(socket);
      closed_.notify_one();
    });
    return true;
  }

  void ServeWithOrWithoutTls(int socket) {
    constexpr char kTlsHandshake = 0x16;
    BoundedStream wire = Bound(socket);
    char first = 0;
    if (!wire.AwaitInput() || ::recv(socket, &first, 1, MSG_PEEK) != 1) return;
    if (first != kTlsHandshake) return void(Serve(wire, /*over_tls=*/false));
    std::unique_lock lock(mutex_);
    TlsStream stream(wire, tls_.Current());
    lock.unlock();
    if (stream.Accept()) Serve(stream, /*over_tls=*/true);
  }

  std::mutex mutex_;
  TlsContext tls_;
  std::condition_variable closed_;
  // Oldest first.
  std::deque<int> open_;
  httplib::ThreadPool threads_{kHttpConnections};
};

httplib::Server::Handler Probe(std::function<absl::Status()> check) {
  return [check = std::move(check)](const httplib::Request& /*request*/,
                                    httplib::Response& response) {
    const absl::Status status = check();
    response.status = status.ok() ? 200 : 503;
    response.set_content(status.ok() ? "ok\n" : std::string(status.message()) + "\n", "text/plain");
  };
}

// The key is the user's name of HTTP's basic authentication, and its secret the password.
bool MayMonitorEverything(const api::Keyring& keys, absl::string_view authorization) {
  std::string credentials;
  if (!absl::ConsumePrefix(&authorization, "Basic ") ||
      !absl::Base64Unescape(authorization, &credentials))
    return false;
  const std::pair<std::string, std::string> given =
      absl::StrSplit(credentials, absl::MaxSplits(':', 1));
  const auto key = keys.find(given.first);
  return key != keys.end() && ConstantTimeEquals(given.second, key->second->secret) &&
         core::Rights(key->second->principal).CoverEverything(v1::Grant::MONITOR);
}

// Metrics name every topic and group. Gives false once it has refused the request.
bool AdmitScrape(const api::AuthPolicy& policy, const httplib::Request& request,
                 httplib::Response& response) {
  if (!request.has_header(BoundedHttpServer::kOverTls)) {
    response.status = 403;
    response.set_content(
        "beyond loopback, this broker serves metrics over TLS only; use https, or start it with "
        "--allow-plaintext\n",
        "text/plain");
    return false;
  }
  if (policy.keys == nullptr ||
      MayMonitorEverything(*policy.keys, request.get_header_value("Authorization")))
    return true;
  response.status = 401;
  response.set_header("WWW-Authenticate", "Basic realm=\"Escrow\"");
  response.set_content(
      "give an access key that may monitor everything as the user, and its secret as the "
      "password\n",
      "text/plain");
  return false;
}

void Route(httplib::Server& server, Monitor& monitor, const Access& access, bool is_protected) {
  server.Get("/healthz", Probe([&] { return monitor.CheckLive(); }));
  server.Get("/readyz", Probe([&] { return monitor.CheckReady(); }));
  server.Get("/readyz/in-sync", Probe([&] { return monitor.CheckInSync(); }));
  server.Get("/metrics",
             [&, is_protected](const httplib::Request& request, httplib::Response& response) {
               if (is_protected && !AdmitScrape(access.policy(), request, response)) return;
               response.set_content(RenderMetrics(monitor, access.certificates()),
                                    "text/plain; version=0.0.4");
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
  explicit Parts(const Access& access) : server(access) {}

  MonitorServer server;
  std::thread thread;
};

MonitorPort::MonitorPort(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

absl::StatusOr<std::unique_ptr<MonitorPort>> MonitorPort::Open(Address address, Monitor& monitor,
                                                               const Access& access) {
  auto parts = std::make_unique<Parts>(access);
  httplib::Server& server = parts->server;
  const std::string wanted = address.ToString();
  const bool is_protected = access.ProtectsMetricsOn(wanted);
  Route(server, monitor, access, is_protected);
  errno = 0;
  if (address.port == 0) {
    address.port = server.bind_to_any_port(address.host);
  } else if (!server.bind_to_port(address.host, address.port)) {
    address.port = -1;
  }
  if (address.port < 0 && errno == EACCES) {
    return absl::PermissionDeniedError(
        "cannot listen on " + wanted +
        ": this user may not; choose a port from 1024 on with --metrics-listen");
  }
  if (address.port < 0) {
    return absl::FailedPreconditionError(
        "cannot listen on " + wanted +
        ": the port is in use, or the host is not this machine; change --metrics-listen");
  }
  parts->server.LengthenBacklog();
  parts->thread = std::thread([&server] { server.listen_after_bind(); });
  // Until then, stop() would do nothing.
  while (!server.is_running()) std::this_thread::yield();
  LOG(INFO) << "Metrics and health are on " << (is_protected ? "https://" : "http://")
            << address.ToString() << "/metrics";
  return std::unique_ptr<MonitorPort>(new MonitorPort(std::move(parts)));
}

MonitorPort::~MonitorPort() {
  parts_->server.stop();
  parts_->thread.join();
}

}  // namespace escrow::host
