#include "broker/host/cluster/etcd_client.h"

#include <grpcpp/generic/generic_stub.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "broker/api/grpc/call.h"
#include "broker/host/cluster/channel.h"
#include "broker/host/cluster/etcd_errors.h"
#include "broker/host/cluster/validation.h"
#include "broker/host/security/tls.h"
#include "common/status_macros.h"
#include "etcd/etcd.pb.h"

namespace escrow::host {
namespace {

constexpr std::chrono::seconds kPauseAfterWrongPassword(2);

}  // namespace

EtcdClient::EtcdClient(EtcdSettings settings, std::vector<EtcdEndpoint> endpoints,
                       std::chrono::milliseconds lease)
    : settings_(std::move(settings)), endpoints_(std::move(endpoints)), lease_(lease) {}

EtcdClient::~EtcdClient() {
  queue_.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue_.Next(&tag, &ok)) {
  }
}

absl::Status EtcdClient::Call(const std::string& method, const Message& request, Message& response,
                              Tries tries) {
  for (std::size_t tried = 1;; ++tried) {
    const std::string member = endpoints_[current_].address.ToString();
    absl::Status status = CallAsUser(method, request, response);
    if (status.ok()) return status;
    if (const EtcdFault fault = FaultOf(status); fault != EtcdFault::kOfRequest) {
      channel_.reset();
      current_ = (current_ + 1) % endpoints_.size();
      // One more after a quick failure, which may have been that of an old connection.
      const std::size_t most = endpoints_.size() + (absl::IsDeadlineExceeded(status) ? 0 : 1);
      const bool may_repeat = tries == Tries::kEveryMember || fault == EtcdFault::kMemberRefused;
      if (may_repeat && tried < most) continue;
    }
    const bool lacks_user = settings_.user.empty() && AsksForLogin(status);
    return {status.code(),
            absl::StrCat(member, ": ", status.message(), lacks_user ? "; give --etcd-user" : "")};
  }
}

absl::Status EtcdClient::CallAsUser(const std::string& method, const Message& request,
                                    Message& response) {
  const std::chrono::milliseconds timeout = lease_ / (endpoints_.size() == 1 ? 2 : 5);
  if (settings_.user.empty() || is_logged_in_) {
    absl::Status status = Send(method, request, response, timeout);
    if (settings_.user.empty() || !AsksForLogin(status)) return status;
  }
  ESCROW_RETURN_IF_ERROR(LogIn());
  return Send(method, request, response, timeout);
}

absl::Status EtcdClient::LogIn() {
  is_logged_in_ = false;
  token_.clear();
  if (std::chrono::steady_clock::now() < next_login_) return login_refusal_;
  etcd::Login login;
  login.set_user(settings_.user);
  ESCROW_ASSIGN_OR_RETURN(*login.mutable_password(), ReadEtcdPassword(settings_));
  etcd::Token token;
  absl::Status status = Send("Auth/Authenticate", login, token, lease_ / 2);
  if (absl::IsInvalidArgument(status)) {
    next_login_ = std::chrono::steady_clock::now() + kPauseAfterWrongPassword;
    login_refusal_ = {status.code(), absl::StrCat(status.message(),
                                                  "; check --etcd-user and --etcd-password-file")};
    return login_refusal_;
  }
  // So the nodes can get their password before etcd begins to ask for it.
  if (!status.ok() && !absl::StrContains(status.message(), "authentication is not enabled"))
    return status;
  token_ = token.token();
  is_logged_in_ = true;
  return absl::OkStatus();
}

// On the wire, a stream of one request and one response is the same as this unary call.
absl::Status EtcdClient::Send(const std::string& method, const Message& request, Message& response,
                              std::chrono::milliseconds timeout) {
  if (channel_ == nullptr) ESCROW_RETURN_IF_ERROR(Connect());
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + timeout);
  // A member that is cut off from the others then fails at once.
  context.AddMetadata("hasleader", "true");
  if (!token_.empty()) context.AddMetadata("token", token_);
  const std::string path = "/etcdserverpb." + method;
  const auto call =
      grpc::GenericStub(channel_).PrepareUnaryCall(&context, path, api::ToBuffer(request), &queue_);
  grpc::ByteBuffer answer;
  grpc::Status status;
  call->StartCall();
  call->Finish(&answer, &status, this);
  void* tag = nullptr;
  bool ok = false;
  queue_.Next(&tag, &ok);
  if (!status.ok()) return {static_cast<absl::StatusCode>(status.error_code()), ReasonOf(status)};
  return api::ParseBuffer(answer, response) ? absl::OkStatus()
                                            : absl::InternalError("its answer is not etcd's");
}

absl::Status EtcdClient::Connect() {
  const EtcdEndpoint& endpoint = endpoints_[current_];
  grpc::SslCredentialsOptions tls;
  if (!settings_.ca.empty()) {
    ESCROW_ASSIGN_OR_RETURN(tls.pem_root_certs, LoadAuthorities(settings_.ca));
  }
  if (!settings_.cert.empty()) {
    ESCROW_ASSIGN_OR_RETURN(const TlsIdentity identity,
                            LoadTlsIdentity(settings_.cert, settings_.key));
    tls.pem_cert_chain = identity.certificates;
    tls.pem_private_key = identity.key;
  }
  channel_ = NewChannel(endpoint.address.ToString(), endpoint.uses_tls
                                                         ? grpc::SslCredentials(tls)
                                                         : grpc::InsecureChannelCredentials());
  return absl::OkStatus();
}

}  // namespace escrow::host
