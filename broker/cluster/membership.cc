#include "broker/cluster/membership.h"

#include <glog/logging.h>

#include "broker/core/base/proto_text.h"
#include "common/status_macros.h"
#include "storage/log/segment.h"

namespace escrow::cluster {
namespace {

constexpr std::size_t kMaxAdminRequests = 16;
constexpr const char* kRosterLost =
    "etcd has no record of this node's cluster. Check --etcd and --cluster; if etcd has lost its "
    "data, start the node that led last with --refound";

}  // namespace

Membership::Membership(NodeContext& context)
    : context_(context), random_(context.options.runtime.log.seed + 1) {
  self_.set_name(context.options.name);
  self_.set_address(context.options.address);
  self_.set_incarnation(random_());
}

std::optional<peers::Roster> Membership::Join(const Snapshot& snapshot) {
  return snapshot.revision == 0 ? Found() : Enroll(snapshot);
}

std::optional<peers::Roster> Membership::Found() {
  Identity& identity = context_.identity;
  const bool was_member = identity.cluster_id() != 0 && !identity.is_founding();
  if (was_member && !context_.options.refound) {
    LOG_EVERY_T(ERROR, 10) << kRosterLost;
    return std::nullopt;
  }
  const storage::CommitLog& log = *context_.replica.log();
  if (!identity.is_founding())
    context_.failure.Update(identity.Found(random_() | 1, log.tail().epoch));
  if (!context_.failure.ok()) return std::nullopt;
  peers::Roster roster;
  roster.set_cluster_id(identity.cluster_id());
  roster.set_log_id(log.id());
  roster.set_format(storage::kFormatVersion);
  roster.set_epoch(identity.promised());
  roster.add_in_sync(self_.name());
  PutMember(roster, self_);
  return roster;
}

std::optional<peers::Roster> Membership::Enroll(const Snapshot& snapshot) {
  peers::Roster roster = snapshot.roster;
  PutMember(roster, self_);
  if (roster.members_size() <= kMaxMembers) return roster;
  context_.failure.Update(absl::FailedPreconditionError(
      absl::StrCat("the cluster is at its limit of ", kMaxMembers,
                   " nodes; take old ones off with `escrowctl cluster remove`")));
  return std::nullopt;
}

std::optional<peers::Roster> Membership::Grant(const Snapshot& snapshot, bool hears_leader) {
  const ClusterState now = {
      // A leader outlives its lease while it cannot reach etcd.
      .has_leader = snapshot.lease_held || hears_leader,
      // The lease alone may be a candidate's, who has yet to find out whose disk is current. Until
      // there is a route, the last report may be of the leader before.
      .serves = snapshot.lease_held && context_.trusted && context_.router.has_route() &&
                context_.last_outage.empty(),
      .min_in_sync = context_.options.min_in_sync};
  while (!admin_requests_.empty() && IsFreshFor(snapshot, admin_requests_.front())) {
    peers::Roster roster = snapshot.roster;
    core::Refusal refusal = Edit(admin_requests_.front().command, now, roster);
    is_granting_ = !refusal;
    if (is_granting_) return roster;
    Answer(std::move(refusal));
  }
  return std::nullopt;
}

// A change that rests on an old snapshot fails its compare-and-swap, as taking the lease writes the
// roster too. Nothing would catch a refusal that does.
bool Membership::IsFreshFor(const Snapshot& snapshot, const AdminRequest& admin) const {
  return admin.has_etcd_request && snapshot.roster.epoch() >= context_.identity.promised();
}

bool Membership::WantsPoll(const Snapshot& snapshot) const {
  return !admin_requests_.empty() && !IsFreshFor(snapshot, admin_requests_.front()) &&
         context_.failure.ok();
}

void Membership::OnRequestStarted() {
  for (AdminRequest& admin : admin_requests_) admin.has_etcd_request = true;
  promised_before_request_ = context_.identity.promised();
}

void Membership::OnRequestDone(absl::StatusOr<Snapshot>& snapshot) {
  // A node that is started empty founds a cluster in the place of a lost one, which must not stop
  // this.
  if (snapshot.ok() && is_member_ &&
      snapshot->roster.cluster_id() != context_.identity.cluster_id()) {
    snapshot = absl::NotFoundError(kRosterLost);
  }
  const bool was_granting = std::exchange(is_granting_, false);
  if (!snapshot.ok()) {
    while (!admin_requests_.empty()) {
      Answer(core::Refuse(v1::Error::RETRY_LATER,
                          "etcd cannot be reached: ", snapshot.status().message(),
                          "; `escrowctl cluster status` shows whether the change was made"));
    }
    return;
  }
  if (was_granting && snapshot->applied) Answer(core::kAccepted);
  if (snapshot->revision != 0) context_.failure.Update(Accept(snapshot->roster));
}

absl::Status Membership::Accept(const peers::Roster& roster) {
  Identity& identity = context_.identity;
  const std::string& directory = context_.options.directory;
  const bool is_blank =
      context_.replica.is_empty() && (identity.cluster_id() == 0 || identity.is_founding());
  if (identity.cluster_id() != roster.cluster_id() && !is_blank) {
    return absl::InvalidArgumentError(
        absl::StrCat(directory,
                     " has the data of another cluster, or of a single broker; "
                     "only a cluster's first node may bring data. Check --etcd and --cluster. If "
                     "etcd has lost its data, keep this directory and see --refound; otherwise "
                     "start with an empty directory"));
  }
  if (roster.format() > storage::kFormatVersion)
    return storage::NewerFormatError("the cluster's log", roster.format());
  if (!is_blank && roster.epoch() < promised_before_request_) {
    return absl::FailedPreconditionError(
        "etcd has gone back to an earlier state, so its in-sync set cannot be believed; "
        "delete the cluster's keys there, and start the node that led last with --refound");
  }
  // On a full disk it neither follows nor leads until they are saved.
  for (const absl::Status& saved :
       {identity.Join(roster.cluster_id()), identity.Promise(roster.epoch())}) {
    if (!absl::IsResourceExhausted(saved)) ESCROW_RETURN_IF_ERROR(saved);
  }

  const peers::Roster::Member* member = FindMember(roster, self_.name());
  const bool is_listed = member != nullptr && member->incarnation() == self_.incarnation();
  if (is_member_ && member == nullptr) {
    return absl::FailedPreconditionError(
        "this node has been removed from the cluster; started again, it joins anew");
  }
  if (is_member_ && !is_listed) {
    return absl::InvalidArgumentError(absl::StrCat("another process has started as node ",
                                                   self_.name(), ", at ", member->address(),
                                                   "; give each its own --node"));
  }
  is_member_ = is_listed;
  return absl::OkStatus();
}

void Membership::Request(SessionId session, const v1::Command& command) {
  if (admin_requests_.size() < kMaxAdminRequests && is_member_)
    return admin_requests_.push_back({session, command});
  v1::Reply reply;
  reply.set_request_id(command.request_id());
  *reply.mutable_error() = core::Refuse(
      v1::Error::RETRY_LATER, "this node has not reached etcd, or is busy with other changes");
  context_.router.Answer(session, std::move(reply));
}

void Membership::Answer(core::Refusal refusal) {
  const AdminRequest admin = std::move(admin_requests_.front());
  admin_requests_.pop_front();
  v1::Reply reply;
  reply.set_request_id(admin.command.request_id());
  if (refusal) {
    *reply.mutable_error() = *std::move(refusal);
  } else {
    LOG(INFO) << "An operator has changed the cluster: " << core::ProtoLine(admin.command);
    admin.command.has_remove_node() ? void(reply.mutable_remove_node())
                                    : void(reply.mutable_transfer_leadership());
  }
  context_.router.Answer(admin.session, std::move(reply));
}

}  // namespace escrow::cluster
