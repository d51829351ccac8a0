#include "broker/host/cluster/etcd_registry.h"

#include <google/protobuf/text_format.h>

#include "common/status_macros.h"

namespace escrow::host {
namespace {

using Tries = EtcdClient::Tries;

void AddPut(etcd::Txn& txn, const std::string& key, std::string value, std::int64_t lease = 0) {
  etcd::Txn::Put& put = *txn.add_then()->mutable_put();
  put.set_key(key);
  put.set_value(std::move(value));
  put.set_lease(lease);
}

etcd::Txn::Condition& AddCondition(etcd::Txn& txn, const std::string& key,
                                   etcd::Txn::Condition::Target target) {
  etcd::Txn::Condition& condition = *txn.add_conditions();
  condition.set_key(key);
  condition.set_target(target);
  return condition;
}

// Without the stamps, which tell people nothing.
std::string TextOf(cluster::peers::Roster roster) {
  roster.clear_lineage();
  if (roster.has_roll_call()) {
    for (auto& entry : *roster.mutable_roll_call()->mutable_entries())
      entry.mutable_identity()->mutable_roster()->clear_lineage();
  }
  std::string text;
  google::protobuf::TextFormat::PrintToString(roster, &text);
  return text;
}

}  // namespace

EtcdRegistry::EtcdRegistry(const ClusterSettings& settings, std::vector<EtcdEndpoint> endpoints)
    : node_(settings.node),
      roster_key_("/escrow/" + settings.name + "/roster"),
      leader_key_("/escrow/" + settings.name + "/leader"),
      lease_time_(std::chrono::ceil<std::chrono::seconds>(settings.leader_lease)),
      client_(settings.etcd, std::move(endpoints), lease_time_) {}

absl::StatusOr<cluster::Registry::RosterSnapshot> EtcdRegistry::Run(const EtcdRequest& request) {
  if (request.lease != EtcdRequest::Lease::kGiveUp && lease_ != 0)
    ESCROW_RETURN_IF_ERROR(RenewLease());
  if (request.lease == EtcdRequest::Lease::kTake && lease_ == 0)
    ESCROW_RETURN_IF_ERROR(GrantLease());
  // A repeated proposal would be turned down by its own first try, and pass for one that was not
  // taken.
  etcd::TxnResult result;
  ESCROW_RETURN_IF_ERROR(client_.Call("KV/Txn", TxnFor(request), result,
                                      request.proposal ? Tries::kOneMember : Tries::kEveryMember));
  if (request.lease == EtcdRequest::Lease::kGiveUp && lease_ != 0) RevokeLease();
  ESCROW_ASSIGN_OR_RETURN(RosterSnapshot snapshot, SnapshotOf(result));
  snapshot.applied = request.proposal && result.held();
  return snapshot;
}

absl::Status EtcdRegistry::RenewLease() {
  etcd::LeaseId request;
  request.set_id(lease_);
  etcd::Lease lease;
  ESCROW_RETURN_IF_ERROR(client_.Call("Lease/LeaseKeepAlive", request, lease, Tries::kEveryMember));
  if (lease.seconds() <= 0) lease_ = 0;
  return absl::OkStatus();
}

absl::Status EtcdRegistry::GrantLease() {
  etcd::NewLease request;
  request.set_seconds(lease_time_.count());
  etcd::Lease lease;
  ESCROW_RETURN_IF_ERROR(client_.Call("Lease/LeaseGrant", request, lease, Tries::kEveryMember));
  // A key without a lease would keep every other node from leading, for ever.
  if (lease.id() == 0) return absl::InternalError("etcd has granted no lease");
  lease_ = lease.id();
  return absl::OkStatus();
}

void EtcdRegistry::RevokeLease() {
  etcd::LeaseId request;
  request.set_id(std::exchange(lease_, 0));
  etcd::Lease unused;
  // It runs out anyway.
  client_.Call("Lease/LeaseRevoke", request, unused, Tries::kEveryMember).IgnoreError();
}

etcd::Txn EtcdRegistry::TxnFor(const EtcdRequest& request) const {
  etcd::Txn txn;
  if (request.proposal) {
    AddCondition(txn, roster_key_, etcd::Txn::Condition::MODIFIED)
        .set_modified(request.if_revision);
    // A restored etcd gives out the same revisions again.
    if (request.if_revision != 0)
      AddCondition(txn, roster_key_, etcd::Txn::Condition::VALUE).set_value(last_read_);
    AddPut(txn, roster_key_, request.proposal->SerializeAsString());
    AddPut(txn, roster_key_ + ".txt", TextOf(*request.proposal));
  }
  // This detaches the key from any other node's lease, whose end then no longer deletes it.
  if (request.lease == EtcdRequest::Lease::kTake) AddPut(txn, leader_key_, node_, lease_);
  for (const std::string& key : {roster_key_, leader_key_}) {
    txn.add_then()->mutable_get()->set_key(key);
    txn.add_otherwise()->mutable_get()->set_key(key);
  }
  return txn;
}

absl::StatusOr<cluster::Registry::RosterSnapshot> EtcdRegistry::SnapshotOf(
    const etcd::TxnResult& result) {
  const int steps = result.steps_size();
  if (steps < 2) return absl::InternalError("etcd has not answered all that it was asked");
  RosterSnapshot snapshot{.lease_held = !result.steps(steps - 1).found().entries().empty()};
  for (const etcd::TxnResult::Entry& entry : result.steps(steps - 2).found().entries()) {
    snapshot.revision = entry.modified();
    last_read_ = entry.value();
    if (!snapshot.roster.ParseFromString(entry.value()) ||
        (snapshot.roster.cluster_id() == 0 && !snapshot.roster.has_roll_call())) {
      return absl::FailedPreconditionError("etcd's key " + roster_key_ +
                                           " holds no roster; check --cluster");
    }
  }
  return snapshot;
}

}  // namespace escrow::host
