#include "tests/support/cluster.h"

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <csignal>
#include <iostream>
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

}  // namespace

NodeProcess::NodeProcess(std::string name, Placement placement,
                         const std::vector<std::string>& common_flags, ConnectionOptions connection)
    : name_(std::move(name)), placement_(std::move(placement)), connection_(std::move(connection)) {
  if (placement_.address.empty()) placement_.address = port_.address();
  flags_ = {"--node=" + name_, "--listen=" + address(), "--data-dir=" + data_dir().string()};
  flags_ = Overridden(Overridden(flags_, common_flags), placement_.flags);
}

NodeProcess::~NodeProcess() {
  if (process_) {
    EXPECT_TRUE(running()) << "Node " << name_ << " ended by itself.";
    EXPECT_EQ(Stop(), 0) << "Node " << name_ << " did not shut down cleanly.";
  }
  if (::testing::Test::HasFailure() || std::uncaught_exceptions() > 0) {
    std::cerr << "The log of node " << name_ << ":\n" << log();
  }
}

void NodeProcess::Start(const std::vector<std::string>& flags) {
  if (process_) throw std::logic_error("The node is started already.");
  std::vector<std::string> command = placement_.launcher;
  command.push_back(BinaryPath("escrow-broker"));
  std::ranges::copy(Overridden(flags_, flags), std::back_inserter(command));
  if (process_.emplace(std::move(command)).WaitForOutput("ready on ")) return;
  earlier_log_ += process_->err();
  process_.reset();
  throw std::runtime_error("Node " + name_ + " did not start:\n" + log());
}

void NodeProcess::Kill() {
  process_.value().Signal(SIGKILL);
  EXPECT_EQ(Wait(), 128 + SIGKILL) << "Node " << name_ << " had ended by itself.";
}

int NodeProcess::Stop() {
  process_.value().Signal(SIGTERM);
  Resume();
  return Wait();
}

int NodeProcess::Wait() {
  const int exit_code = process_.value().Wait();
  earlier_log_ += process_->err();
  process_.reset();
  paused_ = false;
  return exit_code;
}

void NodeProcess::Pause() {
  process_.value().Signal(SIGSTOP);
  paused_ = true;
}

void NodeProcess::Resume() {
  process_.value().Signal(SIGCONT);
  paused_ = false;
}

void NodeProcess::Wipe() const {
  if (process_) throw std::logic_error("The node is not down.");
  std::filesystem::remove_all(data_dir());
}

std::optional<v1::GetClusterResponse> NodeProcess::Status() const {
  if (!running() || paused_) return std::nullopt;
  const sdk::Credentials credentials = sdk::Credentials::Load(connection_).value();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  v1::Admin::Stub admin(credentials.NewChannel(address(), arguments));
  grpc::ClientContext call;
  call.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(2));
  credentials.Sign(call);
  v1::GetClusterResponse status;
  if (!admin.GetCluster(&call, {}, &status).ok()) return std::nullopt;
  return status;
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

NodeProcess& Cluster::AwaitLeader(std::size_t in_sync) {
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
