// Blocking calls to whichever member of etcd answers.
#pragma once

#include <grpcpp/grpcpp.h>

#include <chrono>
#include <memory>
#include <vector>

#include "broker/host/config/etcd_endpoints.h"

namespace google::protobuf {
class MessageLite;
}

namespace escrow::host {

// It stays with one member until that fails. Files are read when they are needed, so certificates
// and the password can be replaced while it runs. For one thread at a time.
class EtcdClient {
 public:
  using Message = google::protobuf::MessageLite;
  enum class Tries : std::uint8_t {
    // For a request that must not run twice. It still passes members that surely did not take it.
    kOneMember,
    kEveryMember,
  };

  // A member that does not answer costs only a part of `lease`.
  EtcdClient(EtcdSettings settings, std::vector<EtcdEndpoint> endpoints,
             std::chrono::milliseconds lease);
  EtcdClient(const EtcdClient&) = delete;
  EtcdClient& operator=(const EtcdClient&) = delete;
  ~EtcdClient();

  // `method` is such as "KV/Txn". An error keeps etcd's code.
  absl::Status Call(const std::string& method, const Message& request, Message& response,
                    Tries tries);

 private:
  absl::Status CallAsUser(const std::string& method, const Message& request, Message& response);
  absl::Status LogIn();
  absl::Status Send(const std::string& method, const Message& request, Message& response,
                    std::chrono::milliseconds timeout);
  absl::Status Connect();

  const EtcdSettings settings_;
  const std::vector<EtcdEndpoint> endpoints_;
  const std::chrono::milliseconds lease_;
  std::size_t current_ = 0;
  grpc::CompletionQueue queue_;
  std::shared_ptr<grpc::Channel> channel_;
  // Empty too if etcd asks for none.
  std::string token_;
  bool is_logged_in_ = false;
  // Checking a password is slow for etcd, so a wrong one is not tried at every call.
  absl::Status login_refusal_;
  std::chrono::steady_clock::time_point next_login_;
};

}  // namespace escrow::host
