// escrowctl cluster init and recover: giving etcd a roster.
#include "tools/escrowctl/commands/admin/cluster_founding.h"

#include <algorithm>
#include <optional>
#include <set>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/units.h"
#include "tools/escrowctl/commands/changes.h"
#include "tools/escrowctl/commands/nouns.h"

namespace escrow::ctl {
namespace {

using Cluster = v1::GetClusterResponse;
using std::chrono::steady_clock;

constexpr std::chrono::milliseconds kAskAgainAfter(50);
constexpr std::chrono::milliseconds kPauseBetweenDials(500);
// For the nodes to notice that etcd is back.
constexpr std::chrono::seconds kTimeToReport(2);
constexpr std::chrono::seconds kTimeToServe(30);
// For the nodes that wait to notice the roster, and put themselves on it.
constexpr std::chrono::seconds kTimeToJoin(1);
constexpr const char* kSameEtcd = "Give all nodes the same --etcd and --cluster.";

// Tells whether the request has changed anything.
absl::StatusOr<bool> SubmitInit(Client& client, const v1::InitClusterRequest& request) {
  const steady_clock::time_point began = steady_clock::now();
  auto response = client.Change(&Admin::InitCluster, request);
  while (RefusalCode(response.status()) == v1::Error::INCOMPLETE &&
         steady_clock::now() < began + kTimeToReport) {
    std::this_thread::sleep_for(kAskAgainAfter);
    response = client.Change(&Admin::InitCluster, request);
  }
  // A node that has lost etcd cannot tell whether the change was made.
  if (RefusalCode(response.status()) == v1::Error::RETRY_LATER)
    return Unreachable(response.status().message());
  ESCROW_RETURN_IF_ERROR(response.status());
  return response->changed();
}

// Waits until calls are served, or would be but for nodes that have yet to be started.
absl::Status ReportOnceServing(Context& context, const std::string& done) {
  const steady_clock::time_point began = steady_clock::now();
  while (true) {
    ESCROW_ASSIGN_OR_RETURN(const Cluster cluster,
                            context.client.Call(&Admin::GetCluster, v1::GetClusterRequest()));
    const bool has_roster = cluster.needs() == Cluster::NOTHING && !cluster.nodes().empty();
    const bool lacks_nodes = std::cmp_less(cluster.nodes_size(), cluster.min_in_sync()) &&
                             steady_clock::now() >= began + kTimeToJoin;
    if (has_roster && (cluster.outage().empty() || lacks_nodes)) {
      return context.output.Print(
          {{"changed", true}},
          Report().Line(cluster.outage().empty()
                            ? absl::StrCat(done, " Node ", cluster.leader(), " leads.")
                            : absl::StrCat(done, " It serves once it has ", cluster.min_in_sync(),
                                           " nodes (--min-in-sync).")));
    }
    if (steady_clock::now() >= began + kTimeToServe) {
      return Refused("the request is recorded, but the cluster does not serve after ",
                     FormatDuration(kTimeToServe), ": ",
                     cluster.outage().empty() ? cluster.etcd_error() : cluster.outage(), ".");
    }
    std::this_thread::sleep_for(kAskAgainAfter);
  }
}

struct InitArgs {
  std::string reason;
  std::chrono::milliseconds wait{};
  bool yes = false;
};

absl::StatusOr<Cluster> AskNode(ClientOptions options, absl::string_view address) {
  options.address = std::string(address);
  Client client(std::move(options));
  return client.Call(&Admin::GetCluster, v1::GetClusterRequest());
}

// Nodes that wait to be founded list those that bring data, as etcd has them.
std::set<std::string> NodesWithData(const Cluster& cluster) {
  std::set<std::string> names;
  for (const v1::NodeInfo& node : cluster.nodes()) names.insert(node.name());
  return names;
}

// OK if every node waits to be founded, and AlreadyExists if one has a roster. `is_starting` says
// that all answer, though some may not have reached etcd.
absl::Status AskEveryNode(const ClientOptions& options, bool& is_starting) {
  absl::Status silence;
  absl::Status discord;
  std::optional<Cluster> first;
  is_starting = true;
  for (const absl::string_view address : absl::StrSplit(options.address, ',')) {
    const absl::StatusOr<Cluster> cluster = AskNode(options, address);
    if (!cluster.ok()) {
      if (!absl::IsUnavailable(cluster.status())) return Prefixed(cluster.status(), address);
      is_starting = false;
      silence.Update(cluster.status());
    } else if (cluster->needs() == Cluster::RECOVERY) {
      return Refused("nothing was founded, since ", cluster->etcd_error(), ".");
    } else if (cluster->needs() == Cluster::NOTHING) {
      if (!cluster->nodes().empty()) return absl::AlreadyExistsError("");
      silence.Update(Unreachable("node ", cluster->node(), " has not reached etcd",
                                 cluster->etcd_error().empty() ? "" : ": ", cluster->etcd_error(),
                                 "."));
    } else if (!first) {
      first = *cluster;
    } else if (NodesWithData(*cluster) != NodesWithData(*first)) {
      discord = Unreachable("nothing was founded, since nodes ", first->node(), " and ",
                            cluster->node(), " disagree on which node brings data. ", kSameEtcd);
    }
  }
  return silence.ok() ? discord
                      : Prefixed(silence, "nothing was founded, since every node has to answer");
}

// Tells whether the cluster has yet to be founded.
absl::StatusOr<bool> AwaitEveryNode(const ClientOptions& options, std::chrono::milliseconds wait) {
  const steady_clock::time_point began = steady_clock::now();
  while (true) {
    bool is_starting = false;
    absl::Status status = AskEveryNode(options, is_starting);
    if (status.ok() || absl::IsAlreadyExists(status)) return status.ok();
    const auto patience = is_starting ? std::max(wait, options.timeout) : wait;
    if (!absl::IsUnavailable(status) || steady_clock::now() >= began + patience) return status;
    std::this_thread::sleep_for(is_starting ? kAskAgainAfter : kPauseBetweenDials);
  }
}

// A node that looks for the roster in another place would wait for ever.
absl::Status CheckNoneStillWaits(const ClientOptions& options) {
  for (const absl::string_view address : absl::StrSplit(options.address, ',')) {
    const steady_clock::time_point began = steady_clock::now();
    while (true) {
      const absl::StatusOr<Cluster> cluster = AskNode(options, address);
      if (!cluster.ok() || cluster->needs() != Cluster::INIT) break;
      if (steady_clock::now() >= began + options.timeout) {
        return Refused("the cluster is founded, but node ", cluster->node(), " does not see it. ",
                       kSameEtcd);
      }
      std::this_thread::sleep_for(kAskAgainAfter);
    }
  }
  return absl::OkStatus();
}

absl::Status InitCluster(Context& context, const InitArgs& args) {
  ESCROW_ASSIGN_OR_RETURN(bool changes, AwaitEveryNode(context.client.options(), args.wait));
  if (changes) {
    ESCROW_RETURN_IF_ERROR(AskAtTerminal(args.yes, "Found a new cluster?"));
    ESCROW_ASSIGN_OR_RETURN(
        changes, SubmitInit(context.client, AuditedRequest<v1::InitClusterRequest>(args.reason)));
  }
  ESCROW_RETURN_IF_ERROR(CheckNoneStillWaits(context.client.options()));
  if (changes) return ReportOnceServing(context, "Founded the cluster.");
  return context.output.Print({{"changed", false}},
                              Report().Line("The cluster has been founded already."));
}

struct RecoverArgs {
  std::vector<std::string> without;
  std::string reason;
  bool yes = false;
};

absl::Status RecoverCluster(Context& context, const RecoverArgs& args) {
  if (args.without.empty()) {
    ESCROW_RETURN_IF_ERROR(AskAtTerminal(args.yes, "Recover the cluster?"));
  } else if (!args.yes) {
    const std::string names = absl::StrJoin(args.without, ", ");
    ESCROW_RETURN_IF_ERROR(
        AskFirst(Report().Line("Confirmed work that only the nodes left out have is lost."),
                 "Recover the cluster without " + names + "?"));
  }
  auto request = AuditedRequest<v1::InitClusterRequest>(args.reason);
  request.set_recover(true);
  request.mutable_without()->Assign(args.without.begin(), args.without.end());
  ESCROW_ASSIGN_OR_RETURN(const bool changed, SubmitInit(context.client, request));
  if (changed) return ReportOnceServing(context, "Recovered the cluster.");
  return context.output.Print({{"changed", false}},
                              Report().Line("etcd's roster is sound, so nothing was changed."));
}

}  // namespace

void AddFoundingVerbs(Command& noun) {
  constexpr const char* kReasonHelp = "Why; goes to the log of the node that is asked";
  Command& init = noun.Add("init", "Found a new cluster", R"(
Give --broker the addresses of all nodes. Nothing is founded unless each answers, and none has
belonged to a cluster. If one node brings a single broker's data, the cluster begins with that data.
It is safe to repeat.

Example:
  escrowctl --broker one.example:8081,two.example:8081,three.example:8081 cluster init)");
  InitArgs& init_args = init.Runs(InitCluster);
  init.Duration("--wait", init_args.wait, "How long to wait for nodes that do not answer yet", {},
                std::chrono::hours(24));
  init.Text("--reason", init_args.reason, kReasonHelp);
  AddYesFlag(init, init_args.yes);

  Command& recover = noun.Add("recover", "Go on after etcd was lost or restored", R"(
The nodes keep running. They stop serving for a moment, compare their logs, and write the roster anew.
Every node has to take part, unless --without names it. It is safe to repeat.

If etcd is sound, but every in-sync node has lost its disk, name those with --without. The cluster
then goes on with the best copy that is left.

Examples:
  escrowctl cluster recover
  escrowctl cluster recover --without c --reason 'the machine is gone')");
  RecoverArgs& recover_args = recover.Runs(RecoverCluster);
  recover
      .RepeatedText("--without", recover_args.without,
                    "A node that is gone for good, or has lost its disk; repeatable")
      .Named("NODE");
  recover.Text("--reason", recover_args.reason, kReasonHelp);
  AddYesFlag(recover, recover_args.yes);
}

}  // namespace escrow::ctl
