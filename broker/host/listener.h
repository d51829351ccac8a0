// The broker's listening sockets.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"

namespace escrow::host {

// Binding comes first, so that a bad address fails before a long recovery; clients that connect
// meanwhile wait in the kernel's queue.
class Listener {
 public:
  // Takes over a connected, non-blocking socket. Runs on the listener's thread.
  using Handler = std::function<void(int listening_socket, int socket)>;

  // Binds every address of HOST:PORT. Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(const std::string& address);

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // While the handler has `most_open` sockets open, further ones are closed at once.
  void StartAccepting(std::size_t most_open, Handler handler);
  void StopAccepting();

  // With the port that was bound.
  std::string address() const { return host_ + ":" + std::to_string(port_); }

 private:
  Listener() = default;

  void Accept(std::size_t most_open, const Handler& handler);

  std::string host_;
  int port_ = 0;
  std::vector<int> sockets_;
  int stop_event_ = -1;
  std::thread thread_;
};

}  // namespace escrow::host
