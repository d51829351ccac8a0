#include "broker/host/cluster/grpc_links.h"

#include <grpcpp/security/tls_credentials_options.h>

#include <algorithm>

#include "broker/host/cluster/channel.h"
#include "broker/host/cluster/link_ends.h"

namespace escrow::host {
namespace {

constexpr std::ptrdiff_t kMaxHandshakes = 64;

}  // namespace

GrpcLinks::GrpcLinks(const Settings& settings, std::string secret, const Access& access)
    : credentials_{.cluster = settings.cluster.name,
                   .secret = std::move(secret),
                   .asks_for_keys = !settings.access.access_file.empty(),
                   .asks_for_certificates = !settings.access.tls_client_ca.empty()},
      access_(access) {}

void GrpcLinks::Serve(grpc::ServerCompletionQueue& queue, cluster::Node& node) {
  node_ = &node;
  method_ = service_.Methods(queue).front();
  AwaitNext();
}

void GrpcLinks::AwaitNext() {
  const cluster::LinkId id{++last_id_};
  links_[id] = AwaitLink(id, *node_, credentials_, access_, method_, [this] {
    AwaitNext();
    const auto is_unauthenticated = [](const auto& each) {
      return !each.second->is_authenticated();
    };
    return !is_stopped_ && std::ranges::count_if(links_, is_unauthenticated) <= kMaxHandshakes;
  });
}

cluster::LinkId GrpcLinks::Dial(const std::string& address) {
  const cluster::LinkId id{++last_id_};
  if (!is_stopped_)
    links_[id] =
        DialLink(id, *node_, credentials_, NewChannel(address, TlsCredentials()), *method_.queue);
  return id;
}

// The other end's certificate is vouched for by the handshake, so it needs neither an authority
// nor the name under which it is dialled.
std::shared_ptr<grpc::ChannelCredentials> GrpcLinks::TlsCredentials() {
  const TlsIdentity identity = *access_.link_tls();
  namespace tls = grpc::experimental;
  tls::TlsChannelCredentialsOptions options;
  // gRPC insists on authorities even if it consults none.
  options.set_certificate_provider(std::make_shared<tls::StaticDataCertificateProvider>(
      identity.certificates,
      std::vector<tls::IdentityKeyCertPair>{{identity.key, identity.certificates}}));
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  options.set_verify_server_certs(false);
  options.set_check_call_host(false);
  options.set_certificate_verifier(std::make_shared<tls::NoOpCertificateVerifier>());
  return tls::TlsCredentials(options);
}

void GrpcLinks::Send(cluster::LinkId link, peers::PeerMessage message) {
  if (const auto found = links_.find(link); found != links_.end())
    found->second->Send(std::move(message));
}

void GrpcLinks::Close(cluster::LinkId link) {
  if (const auto found = links_.find(link); found != links_.end()) found->second->Close();
}

void GrpcLinks::Tick(core::Deadline now) {
  std::erase_if(links_, [](const auto& each) { return each.second->is_over(); });
  for (const auto& [id, link] : links_) link->Tick(now);
}

core::Deadline GrpcLinks::NextDeadline() const {
  core::Deadline next = core::kNever;
  for (const auto& [id, link] : links_) next = std::min(next, link->read_due_at());
  return next;
}

bool GrpcLinks::Flush() {
  bool needs_poll = false;
  for (const auto& [id, link] : links_) {
    link->Flush();
    needs_poll |= link->NeedsPoll();
  }
  return needs_poll;
}

void GrpcLinks::Stop() {
  is_stopped_ = true;
  for (const auto& [id, link] : links_) link->Close();
}

}  // namespace escrow::host
