#include "tools/escrowctl/client/pull_stream.h"

#include "absl/strings/str_split.h"
#include "sdk-common/src/session/blocking.h"
#include "sdk-common/src/uuid.h"
#include "sdk-common/src/validate.h"
#include "tools/escrowctl/cli/failure.h"

namespace escrow::ctl {
namespace {

absl::Status FromSdk(const absl::Status& status) {
  const ErrorKind kind = KindOf(status);
  if (kind == ErrorKind::kUnavailable || kind == ErrorKind::kOutcomeUnknown)
    return Unreachable(status.message());
  return AsRefusal(status);
}

}  // namespace

PullStream::PullStream(std::optional<v1::AttachRequest> attach) : attach_(std::move(attach)) {
  if (attach_) attach_->set_owner(sdk::RandomUuid());
}

PullStream::~PullStream() {
  if (!attach_ || !session_ || !session_->is_established()) return;
  v1::DetachRequest detach;
  detach.set_owner(attach_->owner());
  detach.set_group(attach_->group());
  detach.set_topic(attach_->topic());
  sdk::Call<absl::Status>(*session_, {v1::Command::kDetach, detach},
                          [](const v1::Reply& /*reply*/) { return absl::OkStatus(); })
      .IgnoreError();
}

absl::Status PullStream::Open(const ClientOptions& options) {
  const std::vector<std::string> addresses = absl::StrSplit(options.address, ',');
  ConnectionOptions connection = options.credentials;
  connection.connect_timeout = connection.request_timeout = options.timeout;
  if (const absl::Status valid = sdk::ValidateConnection(addresses, connection); !valid.ok())
    return BadUsage(valid.message());
  sdk::Session::Hooks hooks;
  if (attach_) {
    hooks.handshake = [this] { return sdk::Request(v1::Command::kAttach, *attach_); };
    hooks.on_handshake = [this](const v1::Reply& /*reply*/) { attach_->set_resume(true); };
  }
  session_ = std::make_unique<sdk::Session>(addresses, std::move(connection), std::move(hooks));
  return FromSdk(session_->Connect());
}

absl::StatusOr<v1::PullResponse> PullStream::Pull(v1::PullRequest request) {
  if (attach_) request.set_owner(attach_->owner());
  sdk::Request pull(v1::Command::kPull, request);
  // A filter may take a second longer.
  pull.wait = std::chrono::milliseconds(request.wait_ms()) + std::chrono::seconds(1);
  auto pulled = sdk::Call<absl::StatusOr<v1::PullResponse>>(
      *session_, std::move(pull), [](const v1::Reply& reply) { return reply.pull(); });
  if (!pulled.ok()) return FromSdk(pulled.status());
  return pulled;
}

}  // namespace escrow::ctl
