#include "broker/host/net/grpc_server.h"

#include <glog/logging.h>
#include <grpc/grpc_security.h>

#include <type_traits>

namespace escrow::host {
namespace {

constexpr int kMaxRequestBytes = 16 * kMiB;
constexpr int kMaxCallsPerConnection = 4096;
// For health and reflection, which are served on gRPC's own threads.
constexpr int kMaxGrpcThreads = 64;

void Configure(grpc::ServerBuilder& builder, const ClientLimits& limits) {
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  // gRPC reads a whole frame before it hands it over, on all connections at once. Only its quota
  // bounds that: it narrows their windows, and at the limit resets calls, which the SDKs repeat.
  builder.SetResourceQuota(
      grpc::ResourceQuota().Resize(limits.transport_memory()).SetMaxThreads(kMaxGrpcThreads));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS,
                             static_cast<int>(ClientLimits::kHandshakeTime.count()));
  // Pings go both ways, so that each side notices when the other's machine is gone.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

// Owns credentials of gRPC's C interface. Current releases do that in the base class.
template <typename Base>
class OwnedCredentials : public Base {
 public:
  explicit OwnedCredentials(grpc_server_credentials* credentials) : Base(credentials) {}
};

template <typename Base>
  requires std::is_abstract_v<Base>
class OwnedCredentials<Base> : public Base {
 public:
  explicit OwnedCredentials(grpc_server_credentials* credentials) : credentials_(credentials) {}
  OwnedCredentials(const OwnedCredentials&) = delete;
  OwnedCredentials& operator=(const OwnedCredentials&) = delete;
  ~OwnedCredentials() override { grpc_server_credentials_release(credentials_); }

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {
    LOG(FATAL) << "Calls are authenticated by api::GrpcCall";
  }

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), credentials_);
  }

  grpc_server_credentials* const credentials_;
};

// gRPC's C++ credentials either never change, or read the files themselves without judging them.
class ReloadingCredentials final : public OwnedCredentials<grpc::ServerCredentials> {
 public:
  explicit ReloadingCredentials(const Access& access)
      : OwnedCredentials(grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(
                access.tls()->client_authorities.empty()
                    ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                    : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY,
                Fetch, this))),
        access_(access) {}

 private:
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self_pointer, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<ReloadingCredentials*>(self_pointer);
    const std::lock_guard lock(self.mutex_);
    const std::shared_ptr<const TlsIdentity> tls = self.access_.tls();
    if (std::exchange(self.in_use_, tls) == tls)
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair pair{tls->key.c_str(), tls->certificates.c_str()};
    // gRPC insists on authorities here even if it asks no client for a certificate.
    const std::string& authorities =
        tls->client_authorities.empty() ? tls->certificates : tls->client_authorities;
    *config = grpc_ssl_server_certificate_config_create(authorities.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const Access& access_;
  std::mutex mutex_;
  std::shared_ptr<const TlsIdentity> in_use_;
};

}  // namespace

absl::Status GrpcServer::Start(const ClientLimits& limits, const Access& access) {
  Configure(builder_, limits);
  plain_acceptor_ = AddAcceptor(grpc::InsecureServerCredentials());
  tls_acceptor_ = AddAcceptor(std::make_shared<ReloadingCredentials>(access));
  server_ = builder_.BuildAndStart();
  return server_ != nullptr ? absl::OkStatus() : absl::InternalError("gRPC did not start");
}

std::unique_ptr<GrpcServer::Acceptor> GrpcServer::AddAcceptor(
    std::shared_ptr<grpc::ServerCredentials> credentials) {
  return builder_.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      std::move(credentials));
}

bool GrpcServer::Accept(const api::Connection& connection) {
  if (!connection.speaks_http2) return false;
  Acceptor::NewConnectionParameters parameters;
  parameters.listener_fd = connection.listening_socket;
  parameters.fd = connection.socket;
  (connection.speaks_tls ? tls_acceptor_ : plain_acceptor_)->HandleNewConnection(&parameters);
  return true;
}

void GrpcServer::Shutdown() {
  server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
}

}  // namespace escrow::host
