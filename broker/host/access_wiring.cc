#include "broker/host/access_wiring.h"

#include <glog/logging.h>
#include <grpc/grpc_security.h>

namespace escrow::host {
namespace {

// gRPC's C++ credentials either never change, or read the files themselves without judging them.
class ReloadingCredentials final : public grpc::ServerCredentials {
 public:
  explicit ReloadingCredentials(const Access& access)
      : access_(access),
        credentials_(grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(
                access.tls()->client_authorities.empty()
                    ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                    : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY,
                Fetch, this))) {}
  ReloadingCredentials(const ReloadingCredentials&) = delete;
  ReloadingCredentials& operator=(const ReloadingCredentials&) = delete;
  ~ReloadingCredentials() override { grpc_server_credentials_release(credentials_); }

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {
    LOG(FATAL) << "Calls are authenticated by api::GrpcCall";
  }

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), credentials_);
  }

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
  grpc_server_credentials* const credentials_;
  std::mutex mutex_;
  std::shared_ptr<const TlsIdentity> in_use_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> TlsCredentialsOf(const Access& access) {
  return std::make_shared<ReloadingCredentials>(access);
}

KeyFollower::KeyFollower(Access& access, EventLoop& loop, api::Switchboard& switchboard)
    : access_(access) {
  access.OnNewPolicy([&loop, &switchboard](api::DoorPolicy policy) {
    loop.Post([&switchboard, policy = std::move(policy)] {
      switchboard.SetPolicy(policy);
      LOG(INFO) << "Reloaded the access keys: " << policy.keys->size() << " are in force";
    });
  });
  switchboard.SetPolicy(access.policy());
}

}  // namespace escrow::host
