// SDK clients that outwait a restart of the broker on a busy machine.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "escrow/consumer.h"
#include "escrow/producer.h"
#include "tests/sdk/matchers.h"
#include "tests/support/broker_process.h"

namespace escrow::testing {

inline ConnectionOptions Patiently() {
  return {.connect_timeout = kPatience, .request_timeout = kPatience};
}

inline Producer ProducerOf(const BrokerProcess& broker, CheckCallback on_check = {}) {
  return Producer::Connect({.brokers = {broker.address()},
                            .group = "shop",
                            .on_check = std::move(on_check),
                            .connection = Patiently()})
      .value();
}

// The broker knows the group as a reader of "orders" from here on.
inline Consumer ConsumerOf(const BrokerProcess& broker, const std::string& group = "billing") {
  Consumer consumer =
      Consumer::Connect({.brokers = {broker.address()}, .group = group, .connection = Patiently()})
          .value();
  EXPECT_THAT(consumer.Pull("orders", {.wait = {}}), Succeeds());
  return consumer;
}

// Its tag is the number, and its body is made from it, so that any mix-up shows.
inline Message NumberedOrder(int number, std::size_t size) {
  Message order{.topic = "orders", .tag = std::to_string(number)};
  while (order.body.size() < size) order.body.append(order.tag).append(" ");
  order.body.resize(size);
  return order;
}

// Checks the body as well.
inline int NumberOf(const Message& order) {
  const int number = std::stoi(order.tag);
  EXPECT_TRUE(order.body == NumberedOrder(number, order.body.size()).body) << number;
  return number;
}

inline std::vector<Receipt> ReceiptsOf(const Pulled& pulled) {
  std::vector<Receipt> receipts(pulled.deliveries.size());
  std::ranges::transform(pulled.deliveries, receipts.begin(), &Delivery::receipt);
  return receipts;
}

}  // namespace escrow::testing
