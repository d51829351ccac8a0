// Commits a message and receives it, in a process that has RocketMQ's names too. Then opens the XA
// switch of XA_LIBRARY, if one is given.
//
// Usage: service BROKER TOPIC [XA_LIBRARY]
#include <dlfcn.h>

#include <iostream>
#include <string>

#include "escrow/consumer.h"
#include "escrow/producer.h"
#include "escrow/xa_switch.h"
#include "rocketmq/client.h"

namespace {

void SendAndReceive(const std::string& broker, const std::string& topic) {
  auto producer = escrow::Producer::Connect({.brokers = {broker}, .group = "shop"}).value();
  producer
      .SendInTransaction({.topic = topic, .body = "teapot"},
                         [](const std::string&) { return escrow::Commit(); })
      .value();
  auto consumer = escrow::Consumer::Connect({.brokers = {broker}, .group = "billing"}).value();
  const escrow::Pulled pulled = consumer.Pull(topic).value();
  for (const escrow::Delivery& order : pulled.deliveries) {
    std::cout << "received " << order.body() << '\n';
  }
}

bool OpenSwitch(const std::string& broker, const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return false;
  const auto* xa = static_cast<const xa_switch_t*>(dlsym(library, "escrow_xa_switch"));
  std::string info = "group=billing brokers=" + broker;
  return xa != nullptr && xa->xa_open_entry(info.data(), 0, TMNOFLAGS) == XA_OK &&
         xa->xa_close_entry(info.data(), 0, TMNOFLAGS) == XA_OK;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  SendAndReceive(argv[1], argv[2]);
  std::cout << rocketmq::Producer::Describe({.topic = argv[2]}) << '\n';
  if (argc > 3 && OpenSwitch(argv[1], argv[3])) std::cout << "opened the switch\n";
}
