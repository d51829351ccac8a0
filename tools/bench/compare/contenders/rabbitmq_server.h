// A RabbitMQ server on loopback and a temporary directory, with its default settings.
#pragma once

#include <string>

#include "tools/launcher/sandbox.h"

namespace escrow::bench {

class RabbitMqServer {
 public:
  // Returns once it listens, or throws.
  explicit RabbitMqServer(const std::string& parent);

  int port() const { return port_; }

 private:
  launcher::Command ServerCommand(const std::string& erlang_port,
                                  const std::string& mapper_port) const;

  launcher::Sandbox sandbox_;
  int port_ = 0;
};

}  // namespace escrow::bench
