#include "tools/escrowctl/client.h"

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "common/units.h"
#include "grpc/support/log.h"
#include "grpcpp/create_channel.h"
#include "tools/escrowctl/failure.h"

namespace escrow::ctl {
namespace {

constexpr const char* kErrorTrailer = "escrow-error";

bool IsHostAndPort(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  if (colon == std::string::npos || colon == 0) return false;
  const std::string host = address.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  int port = 0;
  return host.find_first_of(bracketed ? "/ " : "/ :") == std::string::npos &&
         absl::SimpleAtoi(address.substr(colon + 1), &port) && port > 0 && port <= 65535;
}

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address) {
  // gRPC's own log would repeat our errors, with the user's text unescaped.
  gpr_set_log_function([](gpr_log_func_args*) {});
  constexpr int kLargestFrame = 16 * kMiB;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestFrame);
  arguments.SetMaxSendMessageSize(kLargestFrame);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel("dns:///" + address, grpc::InsecureChannelCredentials(),
                                   arguments);
}

}  // namespace

v1::Error::Code RefusalCode(const absl::Status& status) {
  v1::Error::Code code = v1::Error::CODE_UNSPECIFIED;
  v1::Error::Code_Parse(std::string(status.GetPayload(kErrorTrailer).value_or(absl::Cord())),
                        &code);
  return code;
}

// Connecting apart from the first call tells "never sent" from "sent, and no reply".
absl::Status Client::Connect() {
  if (!IsHostAndPort(options_.address)) {
    return BadUsage("'", options_.address,
                    "' is not a broker's address. Give --broker or ESCROW_BROKER as HOST:PORT.");
  }
  std::shared_ptr<grpc::Channel> channel = NewChannel(options_.address);
  const auto deadline = std::chrono::system_clock::now() + options_.timeout;
  for (int dials = 1;;) {
    const grpc_connectivity_state state = channel->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) break;
    const bool failed = state == GRPC_CHANNEL_TRANSIENT_FAILURE;
    if (failed && dials++ == 1) {
      // gRPC 1.51 can lose connect()'s errno, and then fails a dial that was going well.
      channel = NewChannel(options_.address);
    } else if (failed || !channel->WaitForStateChange(state, deadline)) {
      return Unreachable("no broker answers at ", options_.address,
                         failed ? "" : " within " + FormatDuration(options_.timeout),
                         ". Start escrow-broker there, or give its address with --broker or "
                         "ESCROW_BROKER.");
    }
  }
  channel_ = channel;
  return absl::OkStatus();
}

absl::Status Client::Explain(const grpc::Status& status, const grpc::ClientContext& call,
                             const std::string& if_lost) const {
  const auto& trailers = call.GetServerTrailingMetadata();
  if (const auto code = trailers.find(kErrorTrailer); code != trailers.end()) {
    absl::Status refused = Refused(status.error_message());
    refused.SetPayload(kErrorTrailer,
                       absl::Cord(absl::string_view(code->second.data(), code->second.size())));
    return refused;
  }
  const std::string broker = "the broker at " + options_.address;
  switch (status.error_code()) {
    case grpc::DEADLINE_EXCEEDED:
      return Unreachable(broker, " did not reply within ", FormatDuration(options_.timeout),
                         "; --timeout allows it longer.", if_lost);
    case grpc::UNAVAILABLE:
    case grpc::CANCELLED:
      return Unreachable("lost the connection to ", broker, " (", status.error_message(), ").",
                         if_lost);
    case grpc::UNIMPLEMENTED:
      return Refused("the server at ", options_.address,
                     " does not know this command. Is it an Escrow broker of this version?");
    default:
      return Refused("the call to ", broker, " failed (", status.error_message(), ").", if_lost);
  }
}

}  // namespace escrow::ctl
