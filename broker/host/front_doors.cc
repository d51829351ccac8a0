#include "broker/host/front_doors.h"

#include "broker/api/grpc/health.h"
#include "broker/api/grpc/reflection.h"
#include "broker/api/native/native_door.h"
#include "broker/api/rocketmq/grpc/grpc_door.h"
#include "broker/api/rocketmq/remoting/remoting_door.h"
#include "broker/host/os/clock.h"
#include "broker/host/security/tls_context.h"

namespace escrow::host {

FrontDoors MakeFrontDoors(const Settings& settings, api::SessionTable& sessions, EventLoop& loop,
                          const Access& access, Monitor& monitor) {
  // Behind NAT, the address for other nodes is the only one that is known to lead here.
  const api::rocketmq::RouteOptions routes{
      .auto_create = settings.runtime.core.auto_create,
      .client_address = settings.client_address ? settings.client_address : settings.advertise};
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
