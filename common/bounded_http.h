// cpp-httplib's server, with every request bounded in size and time. For programs, not the SDKs.
#pragma once

#include <httplib.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <functional>
#include <string>

namespace escrow {

// Releases of cpp-httplib differ in which of these methods a stream must have.
// NOLINTBEGIN(modernize-use-override, readability-identifier-naming)
class HttpStream : public httplib::Stream {
 public:
  virtual bool AwaitInput() const = 0;
  virtual bool AwaitRoom() const = 0;

  virtual bool is_readable() const { return AwaitInput(); }
  virtual bool wait_readable() const { return AwaitInput(); }
  virtual bool is_writable() const { return AwaitRoom(); }
  virtual bool wait_writable() const { return AwaitRoom(); }
  virtual std::time_t duration() const { return 0; }
  virtual void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
  virtual void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const {}
};
// NOLINTEND(modernize-use-override, readability-identifier-naming)

// A connection that gives so many bytes for so long. cpp-httplib would read headers without end.
class BoundedStream : public HttpStream {
 public:
  BoundedStream(int socket, std::size_t bytes, std::chrono::milliseconds timeout)
      : socket_(socket), timeout_(timeout), buffer_(bytes, '\0') {}

  bool AwaitInput() const override {
    const auto left = std::chrono::duration_cast<std::chrono::milliseconds>(
        deadline_ - std::chrono::steady_clock::now());
    return left.count() > 0 && Await(POLLIN, left);
  }
  bool AwaitRoom() const override { return Await(POLLOUT, timeout_); }

  ssize_t read(char* into, std::size_t size) override {
    if (taken_ == filled_) {
      if (filled_ == buffer_.size() || !AwaitInput()) return -1;
      const ssize_t received = ::recv(socket_, &buffer_[filled_], buffer_.size() - filled_, 0);
      if (received <= 0) return received;
      filled_ += received;
    }
    const std::size_t count = buffer_.copy(into, std::min(size, filled_ - taken_), taken_);
    taken_ += count;
    return static_cast<ssize_t>(count);
  }

  ssize_t write(const char* from, std::size_t size) override {
    return AwaitRoom() ? ::send(socket_, from, size, MSG_NOSIGNAL | MSG_DONTWAIT) : -1;
  }

  int socket() const override { return socket_; }

 private:
  bool Await(short event, std::chrono::milliseconds wait) const {
    pollfd watched{.fd = socket_, .events = event};
    return ::poll(&watched, 1, static_cast<int>(wait.count())) > 0;
  }

  int socket_;
  std::chrono::milliseconds timeout_;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::now() + timeout_;
  std::string buffer_;
  std::size_t filled_ = 0;
  std::size_t taken_ = 0;
};

class BoundedHttpServer : public httplib::Server {
 public:
  // A request has this header if it came over TLS, whatever its client has sent.
  static constexpr const char* kOverTls = "X-Over-TLS";

  BoundedHttpServer(std::size_t largest_request, std::chrono::milliseconds timeout)
      : largest_request_(largest_request), timeout_(timeout) {
    // Without the library's SO_REUSEPORT, which would let a second program share the port.
    set_socket_options([](int socket) {
      const int on = 1;
      ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
  }

 protected:
  // One request to a connection, so that the unread body of a refused one cannot pass for the next.
  bool process_and_close_socket(int socket) override {
    const bool served = Serve(socket);
    ::close(socket);
    return served;
  }

  bool Serve(int socket) {
    BoundedStream stream = Bound(socket);
    return Serve(stream, /*over_tls=*/false);
  }

  BoundedStream Bound(int socket) const { return {socket, largest_request_, timeout_}; }

  bool Serve(httplib::Stream& stream, bool over_tls) {
    return ServeOne(*this, stream, [&](httplib::Request& request) {
      request.headers.erase(kOverTls);
      if (over_tls) request.set_header(kOverTls, "1");
      request.ranges.clear();
      request.headers.erase("Accept-Encoding");  // So near, compressing only takes time.
    });
  }

 private:
  // Later releases of the library also take the addresses of both ends, which nothing here reads.
  static bool ServeOne(auto& server, httplib::Stream& stream,
                       const std::function<void(httplib::Request&)>& prepare) {
    constexpr bool kClose = true;
    bool closed = false;
    if constexpr (requires { server.process_request(stream, kClose, closed, prepare); }) {
      return server.process_request(stream, kClose, closed, prepare);
    } else {
      return server.process_request(stream, "", 0, "", 0, kClose, closed, prepare);
    }
  }

  const std::size_t largest_request_;
  const std::chrono::milliseconds timeout_;
};

}  // namespace escrow
