#include "broker/host/front_doors.h"

#include "broker/api/grpc/health.h"
#include "broker/api/grpc/reflection.h"
#include "broker/api/native/native_door.h"
#include "broker/api/rocketmq/grpc/grpc_door.h"
#include "broker/api/rocketmq/remoting/remoting_door.h"
#include "broker/host/os/clock.h"
#include "broker/host/security/tls_context.h"

namespace escrow::host {
namespace {

// What a node advertises is for other nodes, and may be out of its clients' reach. A single broker
// has only clients to advertise to.
std::optional<Address> ClientAddressOf(const Settings& settings) {
  return settings.client_address || settings.cluster.is_on() ? settings.client_address
                                                             : settings.advertise;
}

}  // namespace

FrontDoors MakeFrontDoors(const Settings& settings, api::SessionTable& sessions, EventLoop& loop,
                          const Access& access, Monitor& monitor) {
  const api::rocketmq::RouteOptions routes{settings.runtime.core.auto_create,
                                           ClientAddressOf(settings)};
  FrontDoors doors;
  doors.push_back(std::make_unique<api::NativeDoor>(sessions));
  doors.push_back(api::rocketmq::NewGrpcDoor(sessions, Now, routes));
  doors.push_back(api::rocketmq::remoting::NewRemotingDoor(
      sessions,
      {.clock = Now,
       .post = [&loop](EventLoop::Task task) { loop.Post(std::move(task)); },
       .tls_context = [tls = TlsContext(access)]() mutable { return tls.Current(); }},
      routes));
  doors.push_back(std::make_unique<api::Health>([&monitor] { return monitor.CheckReady().ok(); },
                                                [&monitor] { return monitor.CheckLive().ok(); }));
  doors.push_back(std::make_unique<api::Reflection>([&access] { return access.policy(); }));
  return doors;
}

}  // namespace escrow::host
