// Events by way of an outbox table, its relay and RabbitMQ.
#pragma once

#include <memory>

#include "tools/bench/compare/orders/relay.h"
#include "tools/bench/compare/orders/shop.h"

namespace escrow::bench {

std::unique_ptr<EventPath> NewOutboxedPath(int rabbitmq_port, RelayWait wait);

}  // namespace escrow::bench
