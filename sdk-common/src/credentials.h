// What a client proves itself with, and whom it trusts.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "escrow/connection_options.h"

namespace grpc {
class Channel;
class ChannelArguments;
class ClientContext;
}  // namespace grpc

namespace escrow::sdk {

// The options, with their files read.
class Credentials {
 public:
  static absl::StatusOr<Credentials> Load(const ConnectionOptions& options);
  // With no file read yet. It speaks TLS if the options ask for it.
  explicit Credentials(const TlsOptions& tls = {});

  bool uses_tls() const { return uses_tls_; }
  bool has_key() const { return !access_key_.empty(); }

  std::shared_ptr<grpc::Channel> NewChannel(const std::string& address,
                                            grpc::ChannelArguments arguments) const;
  // These add the access key, if there is one, and the present time signed with its secret.
  void Sign(grpc::ClientContext& call) const;
  void SignAsRocketMq(grpc::ClientContext& call) const;

 private:
  absl::Status LoadKey(const ConnectionOptions& options);
  absl::Status LoadTls(const TlsOptions& options);

  std::string access_key_;
  std::string secret_;
  bool uses_tls_ = false;
  std::string authorities_;
  std::string certificates_;
  std::string private_key_;
  std::string server_name_;
};

}  // namespace escrow::sdk
