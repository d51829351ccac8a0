#include "broker/host/cluster/node_role.h"

#include <glog/logging.h>

#include "broker/host/cluster/etcd_registry.h"
#include "broker/host/cluster/grpc_links.h"
#include "broker/host/cluster/validation.h"
#include "broker/host/os/clock.h"
#include "common/status_macros.h"

namespace escrow::host {
namespace {

class NodeRole final : public Role {
 public:
  NodeRole(const Settings& settings, const Access& access, std::vector<EtcdEndpoint> endpoints,
           std::string secret)
      : registry_(settings.cluster, std::move(endpoints)),
        links_(settings, std::move(secret), access) {}

  absl::Status Open(const runtime::Environment& environment, const cluster::Options& options) {
    ESCROW_ASSIGN_OR_RETURN(node_,
                            cluster::Node::Open(environment, registry_, links_, options, Now()));
    return absl::OkStatus();
  }

  runtime::Engine& engine() override { return *node_; }

  void Register(grpc::ServerBuilder& builder) override { links_.Register(builder); }
  void Serve(grpc::ServerCompletionQueue& queue) override { links_.Serve(queue, *node_); }

  bool Step(core::Deadline now) override {
    links_.Tick(now);
    node_->Step();
    return links_.Flush();
  }
  core::Deadline NextDeadline() const override { return links_.NextDeadline(); }
  bool IsIdle() const override {
    return node_->runtime() == nullptr || node_->runtime()->IsSettled();
  }

  // It may need the next leader, who dials it, to finish its calls, so it goes on listening.
  void BeginDrain(Listener& /*listener*/) override {}
  bool HasHandedOver() const override { return node_->IsSettled(); }
  void Disconnect(Listener& listener) override {
    listener.StopAccepting();
    links_.Stop();
  }
  bool IsDrained() const override { return links_.is_idle() && node_->IsSettled(); }

 private:
  EtcdRegistry registry_;
  GrpcLinks links_;
  std::unique_ptr<cluster::Node> node_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Role>> OpenNode(const runtime::Environment& environment,
                                               const Settings& settings, const Access& access,
                                               const std::string& listening_at) {
  const ClusterSettings& own = settings.cluster;
  ESCROW_ASSIGN_OR_RETURN(std::vector<EtcdEndpoint> endpoints, EndpointsOf(own.etcd));
  ESCROW_ASSIGN_OR_RETURN(std::string secret, ReadClusterSecret(own));
  const cluster::Options options{
      .runtime = settings.runtime,
      .directory = settings.data_dir,
      .name = own.node,
      .address = settings.advertise ? settings.advertise->ToString() : listening_at,
      .min_in_sync = own.min_in_sync,
      .replica_timeout = own.replica_timeout,
      .scrub = {.rate = own.scrub_rate, .period = own.scrub_period}};
  auto role = std::make_unique<NodeRole>(settings, access, std::move(endpoints), std::move(secret));
  ESCROW_RETURN_IF_ERROR(role->Open(environment, options));
  LOG(INFO) << "This is node " << own.node << " of the cluster " << own.name << ", at "
            << options.address;
  return role;
}

}  // namespace escrow::host
