#include "tests/support/cluster.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "escrow/v1/admin.grpc.pb.h"
#include "gtest/gtest.h"
#include "sdk-common/src/credentials.h"

namespace escrow::testing {
namespace {

std::vector<std::string> Overridden(std::vector<std::string> flags,
                                    const std::vector<std::string>& overrides) {
  const auto name_of = [](const std::string& flag) { return flag.substr(0, flag.find('=')); };
  for (const std::string& flag : overrides) {
    std::erase_if(flags,
                  [&](const std::string& earlier) { return name_of(earlier) == name_of(flag); });
    flags.push_back(flag);
  }
  return flags;
}

template <typename Request, typename Response>
std::optional<Response> Call(const std::string& address, const ConnectionOptions& connection,
                             grpc::Status (v1::Admin::Stub::*method)(grpc::ClientContext*,
                                                                     const Request&, Response*)) {
  const sdk::Credentials credentials = sdk::Credentials::Load(connection).value();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  v1::Admin::Stub admin(credentials.NewChannel(address, arguments));
  grpc::ClientContext call;
  call.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(2));
  credentials.Sign(call);
  Response response;
  if (!(admin.*method)(&call, {}, &response).ok()) return std::nullopt;
  return response;
}

}  // namespace

NodeProcess::NodeProcess(std::string name, Placement placement,
                         const std::vector<std::string>& common_flags, ConnectionOptions connection)
    : BrokerProcess(Unstarted(), "Node " + name, placement.launcher),
      name_(std::move(name)),
      placement_(std::move(placement)),
      connection_(std::move(connection)) {
  if (placement_.address.empty()) placement_.address = port_.address();
  flags_ = {"--node=" + name_, "--listen=" + address()};
  flags_ = Overridden(Overridden(flags_, common_flags), placement_.flags);
}

void NodeProcess::Start(const std::vector<std::string>& flags) {
  BrokerProcess::Start(Overridden(flags_, flags));
}

void NodeProcess::Pause() {
  if (!started()) throw std::logic_error("The node is not started.");
  Signal(SIGSTOP);
  paused_pid_ = pid();
}

void NodeProcess::Resume() {
  Signal(SIGCONT);
  paused_pid_ = -1;
}

void NodeProcess::Wipe() const {
  if (started()) throw std::logic_error("The node is not down.");
  std::filesystem::remove_all(data_dir());
}

std::optional<v1::GetClusterResponse> NodeProcess::Status() const {
  if (!running() || paused()) return std::nullopt;
  return Call(address(), connection_, &v1::Admin::Stub::GetCluster);
}

bool NodeProcess::TryInit(const ConnectionOptions& connection) const {
  const auto status = Call(address(), connection, &v1::Admin::Stub::GetCluster);
  if (!status) return false;
  if (status->needs() == v1::GetClusterResponse::NOTHING) return !status->nodes().empty();
  return Call(address(), connection, &v1::Admin::Stub::InitCluster).has_value();
}

bool NodeProcess::Logs(const std::string& text) const {
  return WaitUntil([&] { return absl::StrContains(log(), text); });
}

Cluster::Cluster(ClusterOptions options) : options_(std::move(options)), etcd_(options_.etcd) {
  WriteFile(dir_.path() / "secret", "the secret of a test's cluster\n");
  for (std::size_t i = 0; i < options_.nodes; ++i) Add().Start();
  if (options_.nodes > 0) AwaitLeader(options_.nodes);
}

NodeProcess& Cluster::Add(const std::vector<std::string>& flags) {
  const std::size_t number = nodes_.size();
  Placement placement = options_.place ? options_.place(number) : Placement();
  placement.flags = Overridden(placement.flags, flags);
  const std::vector<std::string> common_flags = Overridden(
      {"--etcd=" + etcd_.endpoints(), "--cluster-secret-file=" + (dir_.path() / "secret").string()},
      options_.flags);
  return nodes_.emplace_back(std::string(1, static_cast<char>('a' + number)), std::move(placement),
                             common_flags, options_.connection);
}

void Cluster::Init() {
  const auto first = std::ranges::find_if(nodes_, &NodeProcess::running);
  is_founded_ =
      first != nodes_.end() && WaitUntil([&] { return first->TryInit(options_.connection); });
  if (!is_founded_) throw std::runtime_error("The cluster could not be founded.");
}

NodeProcess& Cluster::AwaitLeader(std::size_t in_sync) {
  if (!is_founded_) Init();
  auto leader = nodes_.end();
  const bool found = WaitUntil([&] {
    leader =
        std::ranges::find_if(nodes_, [&](const NodeProcess& each) { return Leads(each, in_sync); });
    return leader != nodes_.end();
  });
  if (found) return *leader;
  std::string complaint = absl::StrCat("No leader came to have ", in_sync, " nodes in sync.\n");
  for (const NodeProcess& each : nodes_) {
    absl::StrAppend(&complaint, each.name(), ": ",
                    each.Status().value_or(v1::GetClusterResponse()).ShortDebugString(), "\n");
  }
  ADD_FAILURE() << complaint;
  throw std::runtime_error("The cluster is not as the test needs it.");
}

bool Cluster::Leads(const NodeProcess& candidate, std::size_t in_sync) const {
  const std::optional<v1::GetClusterResponse> own = candidate.Status();
  if (!own || own->leader() != own->node()) return false;
  const auto agrees = [&](const NodeProcess& node) {
    const std::optional<v1::GetClusterResponse> status = node.Status();
    return status && status->leader() == own->leader() && status->epoch() == own->epoch() &&
           status->outage().empty() &&
           std::cmp_equal(std::ranges::count_if(status->nodes(), &v1::NodeInfo::in_sync), in_sync);
  };
  return agrees(candidate) && std::ranges::all_of(own->nodes(), [&](const v1::NodeInfo& info) {
           const auto is_it = [&](const NodeProcess& node) {
             return node.name() == info.name() && agrees(node);
           };
           return !info.in_sync() || (info.connected() && std::ranges::any_of(nodes_, is_it));
         });
}

NodeProcess& Cluster::Besides(const NodeProcess& leader) {
  for (NodeProcess& each : nodes_) {
    if (&each != &leader && each.running() && !each.paused()) return each;
  }
  throw std::logic_error("No other node runs.");
}

std::vector<std::string> Cluster::addresses() const {
  std::vector<std::string> all(nodes_.size());
  std::ranges::transform(nodes_, all.begin(), &NodeProcess::address);
  return all;
}

}  // namespace escrow::testing
