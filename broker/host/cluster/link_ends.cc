#include "broker/host/cluster/link_ends.h"

#include <glog/logging.h>
#include <grpc/grpc_security_constants.h>
#include <grpcpp/generic/generic_stub.h>

#include "broker/api/connection_use.h"
#include "broker/host/cluster/channel.h"
#include "common/status_macros.h"

namespace escrow::host {
namespace {

constexpr const char* kLinkMethod = "/escrow.v1.peers.Peer/Link";
constexpr const char* kHelloHeader = "escrow-hello-bin";

// Empty if the connection has none.
std::string PropertyOf(const std::shared_ptr<const grpc::AuthContext>& connection,
                       const char* name) {
  if (connection == nullptr) return "";
  const std::vector<grpc::string_ref> values = connection->FindPropertyValues(name);
  return values.empty() ? "" : std::string(values.front().data(), values.front().size());
}

class OutboundLink final : public Link {
 public:
  OutboundLink(cluster::LinkId id, cluster::Node& node, const ClusterCredentials& credentials,
               std::shared_ptr<grpc::Channel> channel, grpc::CompletionQueue& queue)
      : Link(id, node, credentials) {
    context_.AddMetadata(kHelloHeader, handshake().Open().SerializeAsString());
    stream_ = grpc::GenericStub(std::move(channel)).PrepareCall(&context_, kLinkMethod, &queue);
    stream_->StartCall(WriteTag());
    Begin();
  }

 private:
  void StartRead(grpc::ByteBuffer& buffer, void* tag) override { stream_->Read(&buffer, tag); }
  void StartWrite(const grpc::ByteBuffer& buffer, void* tag) override {
    stream_->Write(buffer, tag);
  }
  void StartLastWrite(void* tag) override { stream_->WritesDone(tag); }
  void Cancel() override { context_.TryCancel(); }
  void OnInputEnded() override { stream_->Finish(&status_, Tag(finished_)); }

  absl::Status OnHello(const peers::Hello& hello) override {
    const std::string certificate =
        PropertyOf(context_.auth_context(), GRPC_X509_PEM_CERT_PROPERTY_NAME);
    ESCROW_ASSIGN_OR_RETURN(peers::Hello confirmation, handshake().Confirm(hello, certificate));
    SendHello(std::move(confirmation));
    return absl::OkStatus();
  }

  std::string Reason() const {
    if (status_.error_code() == grpc::StatusCode::UNIMPLEMENTED)
      return "what answers there is no node of a cluster";
    return status_.ok() ? "it has hung up" : ReasonOf(status_);
  }

  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::Status status_;
  api::Completion finished_ = Handler([this](bool /*ok*/) { Report(Reason()); });
};

class InboundLink final : public Link {
 public:
  InboundLink(cluster::LinkId id, cluster::Node& node, const ClusterCredentials& credentials,
              const Access& access, const api::RawMethod& method, std::function<bool()> on_arrival)
      : Link(id, node, credentials), access_(access), on_arrival_(std::move(on_arrival)) {
    method.source->AwaitStream(method, context_, stream_, Tag(arrived_));
  }

 private:
  void StartRead(grpc::ByteBuffer& buffer, void* tag) override { stream_.Read(&buffer, tag); }
  void StartWrite(const grpc::ByteBuffer& buffer, void* tag) override {
    stream_.Write(buffer, tag);
  }
  void StartLastWrite(void* tag) override { stream_.Finish(grpc::Status::OK, tag); }
  void Cancel() override { context_.TryCancel(); }
  absl::Status OnHello(const peers::Hello& hello) override { return handshake().Accept(hello); }

  void OnInputEnded() override {
    Report("the link has closed");
    Close();
  }

  void OnArrived(bool ok) {
    if (!ok) return;
    absl::StatusOr<peers::Hello> answer = Answer(/*has_room=*/on_arrival_());
    if (!answer.ok()) {
      const std::string reason(answer.status().message());
      LOG_EVERY_T(WARNING, 10) << "Refused a link from " << context_.peer() << ": " << reason;
      return stream_.Finish({static_cast<grpc::StatusCode>(answer.status().code()), reason},
                            WriteTag());
    }
    use_.emplace(context_.peer());
    SendHello(*std::move(answer));
    Begin();
  }

  absl::StatusOr<peers::Hello> Answer(bool has_room) {
    const bool uses_tls =
        PropertyOf(context_.auth_context(), GRPC_TRANSPORT_SECURITY_TYPE_PROPERTY_NAME) ==
        GRPC_SSL_TRANSPORT_SECURITY_TYPE;
    // Nodes dial with TLS, and the proofs fail if somebody passes a link on in plaintext.
    if (!uses_tls && access_.policy().requires_tls) {
      return absl::UnauthenticatedError(
          "the node takes links over TLS only; while a node of an earlier release leads, start "
          "this one with --allow-plaintext");
    }
    const auto header = context_.client_metadata().find(kHelloHeader);
    peers::Hello opening;
    if (header == context_.client_metadata().end() ||
        !opening.ParseFromArray(header->second.data(), static_cast<int>(header->second.size()))) {
      return absl::UnauthenticatedError("this service is for the nodes of the cluster");
    }
    if (!has_room)
      return absl::UnavailableError("the node is stopping, or busy with other handshakes");
    return handshake().Answer(opening, uses_tls ? access_.tls()->certificates : "");
  }

  const Access& access_;
  const std::function<bool()> on_arrival_;
  grpc::ServerContext context_;
  std::optional<api::ConnectionUse> use_;
  api::RawStream stream_{&context_};
  api::Completion arrived_ = Handler([this](bool ok) { OnArrived(ok); });
};

}  // namespace

std::unique_ptr<Link> DialLink(cluster::LinkId id, cluster::Node& node,
                               const ClusterCredentials& credentials,
                               std::shared_ptr<grpc::Channel> channel,
                               grpc::CompletionQueue& queue) {
  return std::make_unique<OutboundLink>(id, node, credentials, std::move(channel), queue);
}

std::unique_ptr<Link> AwaitLink(cluster::LinkId id, cluster::Node& node,
                                const ClusterCredentials& credentials, const Access& access,
                                const api::RawMethod& method, std::function<bool()> on_arrival) {
  return std::make_unique<InboundLink>(id, node, credentials, access, method,
                                       std::move(on_arrival));
}

}  // namespace escrow::host
