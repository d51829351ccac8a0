// The broker's listening sockets.
#pragma once

#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/host/config/client_limits.h"
#include "broker/host/net/protocol_sniffer.h"
#include "common/address.h"

namespace escrow::host {

// Binding comes first, so that a bad address fails before a long recovery; clients that connect
// meanwhile wait in the kernel's queue.
class Listener {
 public:
  // Binds every address of HOST:PORT. Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(const std::string& address);

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // The handler runs on the listener's thread. See SocketLimiter for sockets over the limit.
  void StartAccepting(const ClientLimits& limits, ProtocolSniffer::Handler handler);
  void StopAccepting();

  // With the port that was bound.
  std::string address() const { return address_.ToString(); }

 private:
  Listener() = default;

  void Accept(const ClientLimits& limits, const ProtocolSniffer::Handler& handler);

  Address address_;
  std::vector<int> sockets_;
  int stop_event_ = -1;
  std::thread thread_;
};

}  // namespace escrow::host
