#include "tools/escrowctl/console/http_server.h"

#include <sys/socket.h>

#include <chrono>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "common/bounded_http.h"
#include "tools/escrowctl/cli/failure.h"

namespace escrow::ctl {
namespace {

constexpr const char* kLoopback = "127.0.0.1";
constexpr std::size_t kLargestBody = 64 * 1024;
// With the headers, which include the cookies of everything else that is served on localhost.
constexpr std::size_t kLargestRequest = 2 * kLargestBody;
constexpr std::chrono::milliseconds kRequestTimeout = std::chrono::seconds(5);
constexpr std::size_t kHttpThreads = 16;

// Only a body that is short, says how short, and needs no unpacking is read at all.
httplib::Server::HandlerResponse CheckBodyHeaders(const httplib::Request& request,
                                                  httplib::Response& response) {
  std::size_t length = 0;
  const bool measured = absl::SimpleAtoi(request.get_header_value("Content-Length"), &length);
  if (request.method != "GET" && request.method != "POST") {
    response.status = 405;
  } else if (request.has_header("Transfer-Encoding") || (request.method == "POST" && !measured)) {
    response.status = 411;
  } else if (request.has_header("Content-Encoding")) {
    response.status = 415;
  } else if (length > kLargestBody) {
    response.status = 413;
  } else {
    return httplib::Server::HandlerResponse::Unhandled;
  }
  response.set_content("The console takes GET, and POST with a plain body of up to 64 KiB.\n",
                       "text/plain");
  return httplib::Server::HandlerResponse::Handled;
}

HttpRequest FromLibrary(const httplib::Request& request) {
  HttpRequest result{.method = request.method, .path = request.path, .body = request.body};
  for (const auto& [name, value] : request.headers) {
    const auto [entry, is_first] = result.headers.emplace(absl::AsciiStrToLower(name), value);
    if (!is_first) entry->second += "," + value;
  }
  return result;
}

}  // namespace

class HttpServer::Listener : public BoundedHttpServer {
 public:
  Listener() : BoundedHttpServer(kLargestRequest, kRequestTimeout) {}

  // The library's backlog of five is less than one page load.
  void WidenBacklog() { ::listen(svr_sock_, SOMAXCONN); }
};

HttpServer::HttpServer(const std::map<std::string, std::string>& headers)
    : listener_(std::make_unique<Listener>()) {
  listener_->set_default_headers({headers.begin(), headers.end()});
  listener_->set_pre_routing_handler(CheckBodyHeaders);
  listener_->set_tcp_nodelay(true);
  listener_->new_task_queue = [] { return new httplib::ThreadPool(kHttpThreads); };
}

HttpServer::~HttpServer() { Stop(); }

absl::StatusOr<int> HttpServer::Bind(int port) {
  int bound = port;
  if (port == 0) {
    bound = listener_->bind_to_any_port(kLoopback);
  } else if (!listener_->bind_to_port(kLoopback, port)) {
    bound = -1;
  }
  if (bound < 0) {
    const std::string cause = std::strerror(errno);
    return Refused("cannot listen on ", kLoopback, ":", port, " (", cause,
                   "). Give another --port, or none.");
  }
  listener_->WidenBacklog();
  return bound;
}

void HttpServer::Start(Handler handler) {
  const auto serve = [handler = std::move(handler)](const httplib::Request& request,
                                                    httplib::Response& response) {
    const HttpReply reply = handler(FromLibrary(request));
    response.status = reply.status;
    response.set_content(reply.body, reply.type);
  };
  // Bounded, since std::regex recurses for each character.
  constexpr const char* kAnyPath = "/.{0,64}";
  listener_->Get(kAnyPath, serve).Post(kAnyPath, serve);
  acceptor_ = std::thread([this] { listener_->listen_after_bind(); });
  // Until then the library would ignore a stop.
  while (!listener_->is_running()) std::this_thread::yield();
}

void HttpServer::Stop() {
  if (!acceptor_.joinable()) return;
  listener_->stop();
  acceptor_.join();
}

}  // namespace escrow::ctl
