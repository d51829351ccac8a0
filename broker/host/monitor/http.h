// The port of --metrics-listen. It is open before recovery begins, and until the process ends.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "broker/host/monitor/monitor.h"
#include "broker/host/security/access.h"
#include "common/address.h"

namespace escrow::host {

// Serves /metrics, /healthz, /readyz and /readyz/in-sync on threads of its own.
class MonitorPort {
 public:
  static absl::StatusOr<std::unique_ptr<MonitorPort>> Open(Address address, Monitor& monitor,
                                                           const Access& access);

  MonitorPort(const MonitorPort&) = delete;
  MonitorPort& operator=(const MonitorPort&) = delete;
  ~MonitorPort();

 private:
  struct Parts;

  explicit MonitorPort(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace escrow::host
