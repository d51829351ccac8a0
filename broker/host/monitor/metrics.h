// The broker's state as Prometheus reads it. docs/monitoring.md lists the metrics.
#pragma once

#include <string>
#include <vector>

#include "broker/host/monitor/monitor.h"

namespace escrow::host {

// While the broker is not ready, this says only that, and what a node knows of its cluster.
std::string RenderMetrics(Monitor& monitor, const std::vector<v1::CertificateInfo>& certificates);

}  // namespace escrow::host
