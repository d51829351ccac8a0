#include "broker/host/cluster/etcd_errors.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"

namespace escrow::host {
namespace {

// From etcd's api/v3rpc/rpctypes. Their texts have stayed the same since 3.4, and their codes have
// not. "database space exceeded" does not belong here: etcd also says it after it has applied the
// transaction that crossed the quota.
constexpr std::array kRefusalsOfMember = {
    "etcdserver: rpc not supported for learner",
    "etcdserver: not capable",
    "etcdserver: no leader",
    "etcdserver: not leader",
    "etcdserver: too many requests",
    // After a fresh login, these two come from a member that lags.
    "etcdserver: invalid auth token",
    "etcdserver: revision of auth store is old",
};

}  // namespace

EtcdFault FaultOf(const absl::Status& error) {
  const auto is_error = [&](const char* text) { return error.message() == text; };
  if (std::ranges::any_of(kRefusalsOfMember, is_error)) return EtcdFault::kMemberRefused;
  // Whatever else listens at an endpoint may use these codes too.
  const bool is_final = absl::StartsWith(error.message(), "etcdserver: ") &&
                        (absl::IsInvalidArgument(error) || absl::IsPermissionDenied(error) ||
                         absl::IsNotFound(error) || absl::IsOutOfRange(error));
  // So an error that a later etcd adds neither ties a node to one member, nor repeats a write.
  return is_final ? EtcdFault::kOfRequest : EtcdFault::kOutcomeUnknown;
}

bool AsksForLogin(const absl::Status& status) {
  return absl::IsUnauthenticated(status) ||
         absl::StrContains(status.message(), "user name is empty") ||
         absl::StrContains(status.message(), "revision of auth store is old");
}

}  // namespace escrow::host
