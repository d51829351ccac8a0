// The two ends of a link.
#pragma once

#include <functional>
#include <memory>

#include "broker/api/grpc/raw_service.h"
#include "broker/host/cluster/link.h"
#include "broker/host/security/access.h"

namespace escrow::host {

std::unique_ptr<Link> DialLink(cluster::LinkId id, cluster::Node& node,
                               const ClusterCredentials& credentials,
                               std::shared_ptr<grpc::Channel> channel,
                               grpc::CompletionQueue& queue);

// Waits for the next node that dials. `on_arrival` then tells whether there is room for it.
std::unique_ptr<Link> AwaitLink(cluster::LinkId id, cluster::Node& node,
                                const ClusterCredentials& credentials, const Access& access,
                                const api::RawMethod& method, std::function<bool()> on_arrival);

}  // namespace escrow::host
