#include "broker/api/rocketmq/grpc/grpc_caller.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "broker/api/auth/signature.h"

namespace escrow::api::rocketmq {
namespace {

constexpr std::size_t kMaxHeaderBytes = 512;

}  // namespace

void GrpcCaller::TakeHeader(absl::string_view name, absl::string_view value) {
  if (name == "x-mq-client-id") {
    client_id = std::string(value);
  } else if (name == "x-mq-namespace") {
    name_space = absl::CHexEscape(value);
  } else if (name == "authorization") {
    access_key = Claim::OfRocketMq(value, "").access_key;
  } else if (name == "x-mq-language") {
    const bool is_node = value == "HTTP" || absl::StartsWith(value, "NODE");
    has_receive_limit = is_node || value == "DOTNET" || value == "RUST";
    decompresses = value != "RUST";
  }
}

Refusal GrpcCaller::Validate() const {
  if (unauthenticated) return unauthenticated;
  if (client_id.empty()) {
    return StatusOf(rmq::CLIENT_ID_REQUIRED, "the call has no x-mq-client-id header; add one");
  }
  if (std::max({client_id.size(), access_key.size(), name_space.size()}) > kMaxHeaderBytes) {
    return StatusOf(rmq::BAD_REQUEST, "the client id, access key or namespace is too long; use ",
                    kMaxHeaderBytes, " bytes at most");
  }
  return kAccepted;
}

Resource GrpcCaller::Qualified(const rmq::Resource& resource) const {
  const std::string& own = resource.resource_namespace();
  return {.name_space = own.empty() ? name_space : own, .name = resource.name()};
}

}  // namespace escrow::api::rocketmq
