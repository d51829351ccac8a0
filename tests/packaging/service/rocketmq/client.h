#pragma once

#include <string>

namespace rocketmq {

struct Message {
  std::string topic;
};

class Producer {
 public:
  // Names the Protobuf types that it would send, as the process's registry knows them.
  static std::string Describe(const Message& message);
};

}  // namespace rocketmq
