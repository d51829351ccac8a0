// Clients of a cluster, for tests of its plain behaviour.
#pragma once

#include "tests/broker/host/sdk_client.h"
#include "tests/support/cluster.h"
#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {

using Bodies = std::vector<std::string>;

// For a test that has to wait until a lease has run out.
inline constexpr const char* kUsualLease = "--leader-lease=3s";

// A busy machine must not pass for a failed node, nor for a failed etcd, which gets half the lease
// to answer. A node that is killed is still missed at once.
inline ClusterOptions Calm(ClusterOptions options = {}) {
  options.flags.insert(options.flags.begin(), {"--replica-timeout=1m", "--leader-lease=10s"});
  return options;
}

inline ProcessResult CtlAt(const NodeProcess& node, Args args, std::string input = "") {
  args.insert(args.begin(), {"--timeout", "60s"});
  return RunProcess(CtlCommand(node.address(), std::move(args)), {.input = std::move(input)});
}

// Expects success.
inline Json JsonAt(const NodeProcess& node, Args args) {
  args.insert(args.begin(), "--json");
  const ProcessResult result = CtlAt(node, std::move(args));
  EXPECT_EQ(result.exit_code, 0) << result;
  return Json::parse(result.out);
}

inline Producer ProducerAt(std::vector<std::string> brokers, CheckCallback on_check = {},
                           const ConnectionOptions& connection = Patiently()) {
  return Producer::Connect({.brokers = std::move(brokers),
                            .group = "shop",
                            .on_check = std::move(on_check),
                            .connection = connection})
      .value();
}

inline void SendOrder(const std::string& broker, const std::string& body,
                      const ConnectionOptions& connection = Patiently()) {
  EXPECT_THAT(ProducerAt({broker}, {}, connection).Send({.topic = "orders", .body = body}),
              Succeeds());
}

// All that the topic "orders" holds, as a new group gets it.
inline Bodies OrdersAt(const std::string& broker,
                       const ConnectionOptions& connection = Patiently()) {
  static int groups = 0;
  Consumer consumer = Consumer::Connect({.brokers = {broker},
                                         .group = "reader" + std::to_string(++groups),
                                         .connection = connection})
                          .value();
  Bodies bodies;
  while (true) {
    const Pulled pulled = consumer.Pull("orders", {.wait = {}}).value();
    if (pulled.deliveries.empty()) return bodies;
    for (const Delivery& delivery : pulled.deliveries) bodies.emplace_back(delivery.body());
    EXPECT_THAT(consumer.Ack(ReceiptsOf(pulled)), Succeeds());
  }
}

}  // namespace escrow::testing
