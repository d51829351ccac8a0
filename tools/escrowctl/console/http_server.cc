#include "tools/escrowctl/console/http_server.h"

#include <httplib.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "tools/escrowctl/failure.h"

namespace escrow::ctl {
namespace {

constexpr const char* kLoopback = "127.0.0.1";
constexpr std::size_t kLargestBody = 64 * 1024;
// With the headers, which include the cookies of everything else that is served on localhost.
constexpr std::size_t kLargestRequest = 2 * kLargestBody;
constexpr std::chrono::milliseconds kPatience = std::chrono::seconds(5);
constexpr std::size_t kHttpThreads = 16;

// A connection that gives so many bytes for so long. cpp-httplib would read headers without end.
class BoundedStream : public httplib::Stream {
 public:
  explicit BoundedStream(int socket) : socket_(socket) {}

  bool is_readable() const override {
    const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(
        deadline_ - std::chrono::steady_clock::now());
    return left.count() > 0 && Await(POLLIN, left);
  }
  bool is_writable() const override { return Await(POLLOUT, kPatience); }

  ssize_t read(char* into, std::size_t size) override {
    if (taken_ == filled_) {
      if (filled_ == buffer_.size() || !is_readable()) return -1;
      const ssize_t received = ::recv(socket_, &buffer_[filled_], buffer_.size() - filled_, 0);
      if (received <= 0) return received;
      filled_ += received;
    }
    const std::size_t count = buffer_.copy(into, std::min(size, filled_ - taken_), taken_);
    taken_ += count;
    return static_cast<ssize_t>(count);
  }

  ssize_t write(const char* from, std::size_t size) override {
    return is_writable() ? ::send(socket_, from, size, MSG_NOSIGNAL | MSG_DONTWAIT) : -1;
  }

  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  int socket() const override { return socket_; }

 private:
  bool Await(short event, std::chrono::milliseconds wait) const {
    pollfd watched{.fd = socket_, .events = event};
    return ::poll(&watched, 1, static_cast<int>(wait.count())) > 0;
  }

  int socket_;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::now() + kPatience;
  std::string buffer_ = std::string(kLargestRequest, '\0');
  std::size_t filled_ = 0;
  std::size_t taken_ = 0;
};

// Only a body that is short, says how short, and needs no unpacking is read at all.
httplib::Server::HandlerResponse ScreenBody(const httplib::Request& request,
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

class HttpServer::Listener : public httplib::Server {
 public:
  // The library's backlog of five is less than one page load.
  void WidenBacklog() { ::listen(svr_sock_, SOMAXCONN); }

 private:
  // One request to a connection, so that the unread body of a refused one cannot pass for the next.
  bool process_and_close_socket(int socket) override {
    BoundedStream stream(socket);
    bool closed = false;
    const bool served =
        process_request(stream, /*close_connection=*/true, closed, [](httplib::Request& request) {
          request.ranges.clear();
          request.headers.erase("Accept-Encoding");  // On loopback, compressing only takes time.
        });
    ::close(socket);
    return served;
  }
};

HttpServer::HttpServer(const std::map<std::string, std::string>& headers)
    : listener_(std::make_unique<Listener>()) {
  listener_->set_default_headers({headers.begin(), headers.end()});
  listener_->set_pre_routing_handler(ScreenBody);
  listener_->set_tcp_nodelay(true);
  // Without the library's SO_REUSEPORT, which would let a second program share the port.
  listener_->set_socket_options([](int socket) {
    const int on = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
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
