#include "broker/core/admin/cluster_findings.h"

#include "absl/strings/str_cat.h"
#include "common/request_limits.h"
#include "common/utf8.h"

namespace escrow::core {
namespace {

constexpr std::size_t kMostClusterFindings = 1000;
constexpr std::size_t kLongestSummary = 1024;

}  // namespace

using v1::Finding;

std::vector<Finding> FindClusterProblems(const v1::GetClusterResponse& cluster) {
  std::vector<Finding> findings;
  // Any client can fill the request's `cluster`, so its size is not trusted.
  const auto add = [&](Finding::Kind kind, const std::string& node, const std::string& summary,
                       const char* remedy) {
    if (findings.size() == kMostClusterFindings) return;
    Finding& finding = findings.emplace_back();
    finding.set_kind(kind);
    finding.set_severity(kind == Finding::CLUSTER_OUTAGE ? Finding::STUCK : Finding::WATCH);
    finding.set_node(TruncateUtf8(node, limits::kName));
    finding.set_summary(TruncateUtf8(summary, kLongestSummary));
    finding.set_remedy(remedy);
  };
  if (cluster.needs() != v1::GetClusterResponse::NOTHING) {
    const bool serves = cluster.outage().empty();
    add(serves ? Finding::ETCD_UNREACHABLE : Finding::CLUSTER_OUTAGE, cluster.node(),
        serves ? "there can be no failover: " + cluster.etcd_error()
               : "calls are not served: " + cluster.outage(),
        cluster.needs() == v1::GetClusterResponse::INIT
            ? "Start all nodes, and run: escrowctl cluster init"
            : "Start all nodes, and run: escrowctl cluster recover");
    return findings;
  }
  if (!cluster.outage().empty()) {
    add(Finding::CLUSTER_OUTAGE, cluster.node(), "calls are not served: " + cluster.outage(),
        "Bring the missing nodes back; see: escrowctl cluster status");
  }
  for (const v1::NodeInfo& node : cluster.nodes()) {
    if (!node.connected()) {
      add(Finding::NODE_DISCONNECTED, node.name(), "the leader has no link to node " + node.name(),
          "Start that node or mend its network. If it is gone for good: escrowctl cluster remove");
    } else if (!node.in_sync()) {
      add(Finding::NODE_OUT_OF_SYNC, node.name(), "node " + node.name() + " is not in sync",
          "It catches up by itself; watch its lag: escrowctl cluster status");
    }
  }
  for (const v1::NodeInfo& node : cluster.nodes()) {
    if (node.damaged_segments() == 0) continue;
    add(Finding::NODE_DAMAGED, node.name(),
        absl::StrCat("node ", node.name(), " has damage in ", node.damaged_segments(),
                     node.damaged_segments() == 1 ? " segment" : " segments", " of its log"),
        "It is mended once a node that has it whole is connected. Check the damaged node's disk; "
        "its log "
        "output names the files");
  }
  if (!cluster.etcd_error().empty()) {
    add(Finding::ETCD_UNREACHABLE, cluster.node(),
        "node " + cluster.node() + " cannot reach etcd, so it could not take part in a failover",
        "Mend etcd, or the way to it; see: escrowctl cluster status");
  }
  return findings;
}

}  // namespace escrow::core
