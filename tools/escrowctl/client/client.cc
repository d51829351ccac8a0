#include "tools/escrowctl/client/client.h"

#include <algorithm>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/address.h"
#include "common/units.h"
#include "grpcpp/support/channel_arguments.h"
#include "tools/escrowctl/cli/failure.h"

namespace escrow::ctl {
namespace {

constexpr const char* kErrorTrailer = "escrow-error";

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address,
                                          const sdk::Credentials& credentials) {
  constexpr int kLargestFrame = 16 * kMiB;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestFrame);
  arguments.SetMaxSendMessageSize(kLargestFrame);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return credentials.NewChannel(address, arguments);
}

// A channel tells why it is down only to a call.
std::string CauseOfFailure(const std::shared_ptr<grpc::Channel>& channel) {
  grpc::ClientContext call;
  call.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(1));
  v1::GetStatusResponse unused;
  return Admin(channel).GetStatus(&call, {}, &unused).error_message();
}

absl::Status NoBrokerAt(const std::string& address, const std::string& when = "") {
  return Unreachable("no broker answers at ", address, when,
                     ". Start escrow-broker there, or give its address with --broker or "
                     "ESCROW_BROKER.");
}

}  // namespace

v1::Error::Code RefusalCode(const absl::Status& status) {
  v1::Error::Code code = v1::Error::CODE_UNSPECIFIED;
  v1::Error::Code_Parse(std::string(status.GetPayload(kErrorTrailer).value_or(absl::Cord())),
                        &code);
  return code;
}

// Takes the first node that can serve, or else the first that answers.
absl::Status Client::Connect() {
  const std::vector<std::string> addresses = absl::StrSplit(options_.address, ',');
  const auto is_malformed = [](const std::string& text) { return !Address::ParseServer(text); };
  if (std::ranges::any_of(addresses, is_malformed)) {
    return BadUsage("'", options_.address,
                    "' is not a broker's address. Give --broker or ESCROW_BROKER as HOST:PORT, or "
                    "several with commas between.");
  }
  ESCROW_ASSIGN_OR_RETURN(credentials_, sdk::Credentials::Load(options_.credentials));
  const std::chrono::milliseconds timeout = options_.timeout / std::ssize(addresses);
  absl::Status failure;
  for (const std::string& address : addresses) {
    const absl::StatusOr<std::shared_ptr<grpc::Channel>> channel = Dial(address, timeout);
    failure.Update(channel.status());
    if (!channel.ok()) continue;
    const bool is_best = addresses.size() == 1 || CanServe(*channel, timeout);
    if (is_best || !channel_) std::tie(channel_, connected_to_) = std::pair(*channel, address);
    if (is_best) break;
  }
  if (channel_) return absl::OkStatus();
  return addresses.size() == 1 ? failure
                               : Prefixed(failure, "none of ", options_.address, " can be reached");
}

// Connecting apart from the first call tells "never sent" from "sent, and no reply".
absl::StatusOr<std::shared_ptr<grpc::Channel>> Client::Dial(
    const std::string& address, std::chrono::milliseconds timeout) const {
  std::shared_ptr<grpc::Channel> channel = NewChannel(address, credentials_);
  const auto deadline = std::chrono::system_clock::now() + timeout;
  for (int dials = 1;;) {
    const grpc_connectivity_state state = channel->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) return channel;
    const bool failed = state == GRPC_CHANNEL_TRANSIENT_FAILURE;
    if (failed && dials++ == 1) {
      // gRPC 1.51 can lose connect()'s errno, and then fails a dial that was going well.
      channel = NewChannel(address, credentials_);
    } else if (failed && credentials_.uses_tls()) {
      const std::string cause = CauseOfFailure(channel);
      if (absl::StrContains(cause, "Connection refused")) return NoBrokerAt(address);
      return Unreachable("no TLS connection to ", address, " (", cause,
                         "). Check --broker; that --tls-ca trusts the broker's certificate, under "
                         "this name; and, if the broker asks for one, --client-cert.");
    } else if (failed) {
      return NoBrokerAt(address);
    } else if (!channel->WaitForStateChange(state, deadline)) {
      return NoBrokerAt(address, " within " + FormatDuration(timeout));
    }
  }
}

// A broker that will not say, since it is no node or the key may not ask, is taken to.
bool Client::CanServe(const std::shared_ptr<grpc::Channel>& channel,
                      std::chrono::milliseconds timeout) const {
  grpc::ClientContext call;
  call.set_deadline(std::chrono::system_clock::now() + timeout);
  credentials_.Sign(call);
  v1::GetClusterResponse cluster;
  const grpc::StatusCode code = Admin(channel).GetCluster(&call, {}, &cluster).error_code();
  return code != grpc::UNAVAILABLE && code != grpc::DEADLINE_EXCEEDED && cluster.outage().empty();
}

absl::Status Client::Explain(const grpc::Status& status, const grpc::ClientContext& call,
                             const std::string& if_lost) const {
  const auto& trailers = call.GetServerTrailingMetadata();
  if (const auto code = trailers.find(kErrorTrailer); code != trailers.end()) {
    const bool lacks_credentials =
        status.error_code() == grpc::UNAUTHENTICATED && !credentials_.has_key();
    absl::Status refused =
        Refused(status.error_message(),
                lacks_credentials ? ". See --access-key and --tls in `escrowctl --help`." : "");
    refused.SetPayload(kErrorTrailer,
                       absl::Cord(absl::string_view(code->second.data(), code->second.size())));
    return refused;
  }
  const std::string broker = "the broker at " + connected_to_;
  switch (status.error_code()) {
    case grpc::DEADLINE_EXCEEDED:
      return Unreachable(broker, " did not reply within ", FormatDuration(options_.timeout),
                         "; --timeout allows it longer.", if_lost);
    case grpc::UNAVAILABLE:
    case grpc::CANCELLED:
      return Unreachable("lost the connection to ", broker, " (", status.error_message(), ").",
                         if_lost);
    case grpc::UNIMPLEMENTED:
      return Refused("the server at ", connected_to_,
                     " does not know this command. Is it an Escrow broker of this version?");
    default:
      return Refused("the call to ", broker, " failed (", status.error_message(), ").", if_lost);
  }
}

}  // namespace escrow::ctl
