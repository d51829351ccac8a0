// A node's links, on the broker's one port and its one completion queue.
#pragma once

#include <map>
#include <memory>

#include "broker/api/grpc/raw_service.h"
#include "broker/host/cluster/link.h"
#include "broker/host/config/settings.h"
#include "broker/host/security/access.h"
#include "escrow/v1/link.grpc.pb.h"

namespace escrow::host {

// For the loop's thread only.
class GrpcLinks final : public cluster::Links {
 public:
  GrpcLinks(const Settings& settings, std::string secret, const Access& access);

  void Register(grpc::ServerBuilder& builder) { builder.RegisterService(&service_); }
  // Once the server has been started, and before the node's first step.
  void Serve(grpc::ServerCompletionQueue& queue, cluster::Node& node);

  cluster::LinkId Dial(const std::string& address) override;
  void Send(cluster::LinkId link, peers::PeerMessage message) override;
  void Close(cluster::LinkId link) override;

  // Before each of the node's steps.
  void Tick(core::Deadline now);
  core::Deadline NextDeadline() const;
  // After each: writes what has been sent. True if messages wait behind a write that may have
  // ended, which the loop should look for before it blocks on the disk.
  bool Flush();

  // Closes all links, and takes no more. They are idle some time after the server has shut down.
  void Stop();
  bool is_idle() const { return links_.empty(); }

 private:
  void AwaitNext();
  std::shared_ptr<grpc::ChannelCredentials> TlsCredentials();

  const ClusterCredentials credentials_;
  const Access& access_;
  api::RawService<peers::Peer> service_;
  api::RawMethod method_;
  cluster::Node* node_ = nullptr;
  std::map<cluster::LinkId, std::unique_ptr<Link>> links_;
  std::uint64_t last_id_ = 0;
  bool is_stopped_ = false;
};

}  // namespace escrow::host
