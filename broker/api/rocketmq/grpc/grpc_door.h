// The service of apache.rocketmq.v2, for RocketMQ 5's official clients. See docs/rocketmq.md.
#pragma once

#include <memory>

#include "broker/api/front_door.h"
#include "broker/api/rocketmq/common/clients.h"
#include "broker/api/rocketmq/common/routes.h"

namespace escrow::api::rocketmq {

std::unique_ptr<FrontDoor> NewGrpcDoor(SessionTable& sessions, Clients::Clock clock,
                                       RouteOptions routes);

}  // namespace escrow::api::rocketmq
