// The cluster's keys in etcd.
#pragma once

#include "broker/cluster/ports.h"
#include "broker/host/cluster/etcd_client.h"
#include "etcd/etcd.pb.h"

namespace escrow::host {

// Under /escrow/CLUSTER/ are `leader`, which has the name of the lease's holder; `roster`, in
// binary, since only that keeps the fields of a later release; and `roster.txt`, a copy for people.
class EtcdRegistry final : public cluster::Registry {
 public:
  EtcdRegistry(const ClusterSettings& settings, std::vector<EtcdEndpoint> endpoints);

  absl::StatusOr<RosterSnapshot> Run(const EtcdRequest& request) override;

 private:
  absl::Status RenewLease();
  absl::Status GrantLease();
  void RevokeLease();
  etcd::Txn TxnFor(const EtcdRequest& request) const;
  absl::StatusOr<RosterSnapshot> SnapshotOf(const etcd::TxnResult& result);

  const std::string node_;
  const std::string roster_key_;
  const std::string leader_key_;
  const std::chrono::seconds lease_time_;
  EtcdClient client_;
  // 0 if this node has none.
  std::int64_t lease_ = 0;
  std::string last_read_;
};

}  // namespace escrow::host
