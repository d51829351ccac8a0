#include "tools/bench/local_cluster.h"

#include <grpcpp/grpcpp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "escrow/v1/admin.grpc.pb.h"
#include "tools/bench/run.h"

namespace escrow::bench {
namespace {

v1::GetClusterResponse ClusterSeenBy(const BrokerChild& node) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  v1::Admin::Stub admin(
      grpc::CreateCustomChannel(node.address(), grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext call;
  call.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(5));
  v1::GetClusterResponse status;
  return admin.GetCluster(&call, {}, &status).ok() ? status : v1::GetClusterResponse();
}

}  // namespace

LocalCluster::~LocalCluster() {
  if (etcd_ > 0) {
    ::kill(etcd_, SIGKILL);
    ::waitpid(etcd_, nullptr, 0);
  }
  for (const int socket : sockets_) ::close(socket);
  std::error_code ignored;
  if (!directory_.empty()) std::filesystem::remove_all(directory_, ignored);
}

absl::Status LocalCluster::Start(const std::filesystem::path& parent,
                                 const std::vector<std::string>& flags) {
  ESCROW_ASSIGN_OR_RETURN(directory_, MakeDirectoryIn(parent));
  const std::string secret_file = directory_ / "secret";
  std::random_device random;
  std::ofstream(secret_file) << absl::StrCat("bench-", random(), "-", random(), "-", random(), "-",
                                             random());
  ESCROW_ASSIGN_OR_RETURN(const std::string etcd, ReserveAddress(sockets_));
  ESCROW_ASSIGN_OR_RETURN(const std::string etcd_peer, ReserveAddress(sockets_));
  ESCROW_RETURN_IF_ERROR(StartEtcd("http://" + etcd, "http://" + etcd_peer));
  for (std::size_t i = 0; i < kNodes; ++i) {
    std::vector<std::string> all = {"--etcd=" + etcd, absl::StrCat("--node=n", i),
                                    "--cluster-secret-file=" + secret_file};
    all.insert(all.end(), flags.begin(), flags.end());
    ESCROW_ASSIGN_OR_RETURN(const std::string address, ReserveAddress(sockets_));
    if (const absl::Status started = node(i).Start(parent, all, address); !started.ok()) {
      return absl::InternalError(absl::StrCat(started.message(), node(i).LastWords()));
    }
  }
  return absl::OkStatus();
}

absl::Status LocalCluster::StartEtcd(const std::string& client_url, const std::string& peer_url) {
  etcd_ =
      Spawn({"etcd", "--data-dir", directory_ / "etcd", "--listen-client-urls", client_url,
             "--advertise-client-urls", client_url, "--listen-peer-urls", peer_url,
             "--initial-advertise-peer-urls", peer_url, "--initial-cluster", "default=" + peer_url},
            STDERR_FILENO, directory_ / "stderr");
  return etcd_ > 0 ? absl::OkStatus() : absl::ErrnoToStatus(errno, "cannot start etcd");
}

std::optional<std::size_t> LocalCluster::WholeLeader() {
  const auto is_whole = [](const v1::NodeInfo& each) { return each.in_sync() && each.connected(); };
  for (std::size_t i = 0; i < kNodes; ++i) {
    const v1::GetClusterResponse status = ClusterSeenBy(node(i));
    if (status.leader() == status.node() && status.outage().empty() &&
        std::ranges::count_if(status.nodes(), is_whole) == kNodes) {
      epoch_ = status.epoch();
      return i;
    }
  }
  return std::nullopt;
}

absl::StatusOr<std::size_t> LocalCluster::AwaitLeader() {
  const Clock::time_point deadline = Clock::now() + std::chrono::minutes(1);
  for (; Clock::now() < deadline; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    if (WasInterrupted()) return absl::CancelledError("interrupted");
    if (::waitpid(etcd_, nullptr, WNOHANG) != 0) {
      etcd_ = -1;
      return absl::InternalError("etcd does not run; install Debian's etcd-server");
    }
    if (const std::optional<std::size_t> leader = WholeLeader()) return *leader;
  }
  return absl::InternalError("the three nodes did not get in sync" + node(0).LastWords());
}

}  // namespace escrow::bench
