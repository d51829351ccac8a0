// HTTP on loopback, with every request bounded in size and time. Only http_server.cc includes
// cpp-httplib, which is slow to compile.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"

namespace escrow::ctl {

struct HttpRequest {
  std::string method;
  std::string path;
  // By lower-case name. The values of a repeated header are joined with commas.
  std::map<std::string, std::string> headers;
  std::string body;

  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

struct HttpReply {
  int status = 200;
  std::string type = "application/json";
  std::string body;
};

class HttpServer {
 public:
  // Called on several threads at once.
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  // `headers` go on every reply.
  explicit HttpServer(const std::map<std::string, std::string>& headers);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // Takes this port of 127.0.0.1, or any free one for 0, and gives it.
  absl::StatusOr<int> Bind(int port);
  void Start(Handler handler);
  // Returns once the handler has finished with the requests under way.
  void Stop();

 private:
  class Listener;

  std::unique_ptr<Listener> listener_;
  std::thread acceptor_;
};

}  // namespace escrow::ctl
