// TCP sockets on 127.0.0.1. Addresses have the form "127.0.0.1:PORT".
#pragma once

#include <string>

#include "tools/launcher/descriptor.h"

namespace escrow::launcher {

// Keeps a port from being handed out to others. Connections to it are refused, until either
// `Listen` is called or a server binds it by its number.
class ReservedPort {
 public:
  explicit ReservedPort(const std::string& address = "127.0.0.1:0");

  // Lets connections in, and leaves them unanswered unless they are accepted from `fd`.
  void Listen() const;

  const std::string& address() const { return address_; }
  int fd() const { return socket_.get(); }

 private:
  Descriptor socket_;
  std::string address_;
};

// The PORT of "127.0.0.1:PORT".
std::string PortNumberOf(const std::string& address);

// The result is not valid if nobody listens there.
Descriptor ConnectToLoopback(const std::string& address);

}  // namespace escrow::launcher
