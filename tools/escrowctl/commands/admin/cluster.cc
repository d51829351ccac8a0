// escrowctl cluster: the nodes of a replicated broker.
#include <algorithm>
#include <thread>

#include "broker/core/admin/cluster_findings.h"
#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/client/operator_name.h"
#include "tools/escrowctl/commands/admin/cluster_founding.h"
#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/commands/nouns.h"

namespace escrow::ctl {
namespace {

using Cluster = v1::GetClusterResponse;

constexpr const char* kClusterNotes = R"(
Any node answers these, with or without a leader. A node is in sync if it has all that was ever
confirmed; only such a node can lead.

Example:
  escrowctl --broker one.example:8081,two.example:8081 cluster status)";

Json NullIfBlank(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json NeedJson(Cluster::Need need) {
  if (need == Cluster::NOTHING) return {};
  return need == Cluster::INIT ? "init" : "recovery";
}

Json NodeJson(const Cluster& cluster, const v1::NodeInfo& node) {
  const auto if_known = [&](std::uint64_t number) {
    return node.connected() ? Json(number) : Json();
  };
  return {{"name", node.name()},
          {"address", node.address()},
          {"role", node.name() == cluster.leader() ? "leader" : "follower"},
          {"in_sync", node.in_sync()},
          {"connected", cluster.leader().empty() ? Json() : Json(node.connected())},
          {"position", if_known(node.position())},
          {"lag_bytes", if_known(node.lag_bytes())},
          {"damaged_segments", if_known(node.damaged_segments())},
          {"mended_segments", if_known(node.mended_segments())}};
}

Json ClusterJson(const Cluster& cluster) {
  Json nodes = Json::array();
  for (const v1::NodeInfo& node : cluster.nodes()) nodes.push_back(NodeJson(cluster, node));
  return {{"healthy", core::FindClusterProblems(cluster).empty()},
          {"node", cluster.node()},
          {"leader", NullIfBlank(cluster.leader())},
          {"epoch", cluster.epoch()},
          {"successor", NullIfBlank(cluster.successor())},
          {"in_sync", std::ranges::count_if(cluster.nodes(), &v1::NodeInfo::in_sync)},
          {"min_in_sync", cluster.min_in_sync()},
          {"committed", cluster.committed()},
          {"outage", NullIfBlank(cluster.outage())},
          {"etcd_error", NullIfBlank(cluster.etcd_error())},
          {"needs", NeedJson(cluster.needs())},
          {"nodes", std::move(nodes)}};
}

std::string AsYesOrNo(const Json& value) { return value.get<bool>() ? "yes" : "no"; }

std::string AsInSync(const Json& cluster) {
  return absl::StrCat(AsText(cluster.at("in_sync")), " of ", cluster.at("nodes").size(),
                      "; calls need ", AsText(cluster.at("min_in_sync")));
}

Report ClusterReport(const Json& cluster) {
  Report report;
  report
      .Fields(cluster, {{"Asked", "node"},
                        {"Leader", "leader"},
                        {"Handing over to", "successor"},
                        {"Epoch", "epoch"},
                        {"In sync", "", AsInSync},
                        {"Needs", "needs"},
                        {"Outage", "outage"},
                        {"etcd", "etcd_error"}})
      .Line()
      .Table(cluster.at("nodes"), {{"NODE", "name"},
                                   {"ADDRESS", "address"},
                                   {"ROLE", "role"},
                                   {"IN SYNC", "in_sync", AsYesOrNo},
                                   {"CONNECTED", "connected", AsYesOrNo},
                                   {"LAG", "lag_bytes", AsSize},
                                   {"DAMAGED", "damaged_segments"},
                                   {"MENDED", "mended_segments"}});
  return report;
}

absl::StatusOr<Cluster> FetchCluster(Client& client) {
  return client.Call(&Admin::GetCluster, v1::GetClusterRequest());
}

// A node that has lost etcd cannot tell whether the change was made.
absl::Status WithExitCode(const absl::Status& change) {
  return RefusalCode(change) == v1::Error::RETRY_LATER ? Unreachable(change.message()) : change;
}

struct ClusterStatusArgs {};

absl::Status ShowCluster(Context& context, const ClusterStatusArgs& /*args*/) {
  ESCROW_ASSIGN_OR_RETURN(const Cluster cluster, FetchCluster(context.client));
  const Json result = ClusterJson(cluster);
  ESCROW_RETURN_IF_ERROR(context.output.Print(result, ClusterReport(result)));
  const std::vector<v1::Finding> problems = core::FindClusterProblems(cluster);
  return problems.empty() ? absl::OkStatus() : Refused(problems.front().summary(), ".");
}

struct TransferArgs {
  std::string node;
  std::string reason;
  std::chrono::milliseconds wait = std::chrono::seconds(30);
  bool yes = false;
};

absl::Status TransferLeadership(Context& context, const TransferArgs& args) {
  constexpr std::chrono::milliseconds kPollInterval(50);
  ESCROW_RETURN_IF_ERROR(AskAtTerminal(args.yes, "Have node " + args.node + " lead?"));
  v1::TransferLeadershipRequest request;
  request.set_to(args.node);
  request.set_operator_name(OperatorName());
  request.set_reason(args.reason);
  ESCROW_RETURN_IF_ERROR(
      WithExitCode(context.client.Change(&Admin::TransferLeadership, request).status()));
  const auto deadline = std::chrono::steady_clock::now() + args.wait;
  while (true) {
    ESCROW_ASSIGN_OR_RETURN(const Cluster cluster, FetchCluster(context.client));
    if (cluster.leader() == args.node && cluster.outage().empty()) {
      return context.output.Print(
          ClusterJson(cluster), Report().Line(absl::StrCat("Node ", args.node, " leads, in epoch ",
                                                           cluster.epoch(), ".")));
    }
    if (std::chrono::steady_clock::now() >= deadline) {
      return Refused(
          "node ", args.node, " has not taken over within ", FormatDuration(args.wait), "; ",
          cluster.outage().empty() ? cluster.leader() + " leads" : cluster.outage(), ".");
    }
    std::this_thread::sleep_for(kPollInterval);
  }
}

struct RemoveNodeArgs {
  std::string node;
  std::string reason;
  bool force = false;
  bool yes = false;
};

absl::Status RemoveNode(Context& context, const RemoveNodeArgs& args) {
  if (!args.yes) {
    ESCROW_ASSIGN_OR_RETURN(const Cluster cluster, FetchCluster(context.client));
    Report background = ClusterReport(ClusterJson(cluster));
    if (args.force)
      background.Line().Line(
          "With --force, confirmed work is lost if the other nodes' disks lack it.");
    if (!Confirm(background, absl::StrCat("Remove node ", args.node, "?"))) {
      return Refused("nothing was removed. Answer y, or give --yes.");
    }
  }
  v1::RemoveNodeRequest request;
  request.set_name(args.node);
  request.set_force(args.force);
  request.set_operator_name(OperatorName());
  request.set_reason(args.reason);
  ESCROW_RETURN_IF_ERROR(WithExitCode(
      context.client.Change(&Admin::RemoveNode, request, "'escrowctl cluster status' shows it.")
          .status()));
  return context.output.Print({{"removed", args.node}},
                              Report().Line(absl::StrCat("Removed node ", args.node, ".")));
}

}  // namespace

void AddCluster(Command& program) {
  Command& noun = program.Add("cluster", "Inspect and operate a cluster's nodes", kClusterNotes);
  AddFoundingVerbs(noun);
  noun.Add("status", "Show who leads, and who is in sync", R"(
The exit code is 1 unless calls are served, every node is connected, in sync and without damage, and
the node that answers reaches etcd.

Example:
  escrowctl cluster status --json)")
      .Runs(ShowCluster);

  Command& transfer = noun.Add("transfer", "Have another node lead", R"(
It returns once that node serves. Calls wait meanwhile, and the SDKs repeat those that were cut off.

Example:
  escrowctl cluster transfer b --reason 'a gets a new disk')");
  TransferArgs& transfer_args = transfer.Runs(TransferLeadership);
  transfer.Text("NODE", transfer_args.node, "An in-sync node").Required();
  transfer.Text("--reason", transfer_args.reason, "Why; goes to the log of the node that is asked");
  transfer.Duration("--wait", transfer_args.wait, "How long it may take", {},
                    std::chrono::hours(24));
  AddYesFlag(transfer, transfer_args.yes);

  Command& remove = noun.Add("remove", "Take a node that is gone for good off the roster", R"(
If the node still runs, it stops. Started again, it joins anew.

Example:
  escrowctl cluster remove c --reason 'the machine is retired')");
  RemoveNodeArgs& remove_args = remove.Runs(RemoveNode);
  remove.Text("NODE", remove_args.node, "Its name").Required();
  remove.Text("--reason", remove_args.reason, "Why; goes to the log of the node that is asked");
  remove.Switch("--force", remove_args.force,
                "Even if it is in sync, and too few others are or none leads");
  AddYesFlag(remove, remove_args.yes);
}

}  // namespace escrow::ctl
