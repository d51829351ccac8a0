// RocketMQ's Remoting protocol, which its classic clients and mqadmin speak. The broker's one port
// is their name server and their broker.
#pragma once

#include <functional>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "broker/api/front_door.h"
#include "broker/api/rocketmq/common/routes.h"
#include "broker/api/session_table.h"

struct ssl_ctx_st;

namespace escrow::api::rocketmq::remoting {

// What the door needs of its host.
struct Host {
  core::Moment (*clock)() = nullptr;
  // Has the loop's thread run the task. For any thread.
  std::function<void(absl::AnyInvocable<void()>)> post;
  // With the certificates that are in force now. Null if it cannot be made.
  std::function<ssl_ctx_st*()> tls_context;
};

std::unique_ptr<FrontDoor> NewRemotingDoor(SessionTable& sessions, Host host, RouteOptions routes);

}  // namespace escrow::api::rocketmq::remoting
