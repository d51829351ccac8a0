#include "broker/cluster/membership.h"

#include <glog/logging.h>

#include <algorithm>

#include "broker/cluster/founding/lineage.h"
#include "broker/core/base/proto_text.h"
#include "common/status_macros.h"
#include "storage/log/segment.h"

namespace escrow::cluster {
namespace {

using Cluster = v1::GetClusterResponse;

constexpr std::size_t kMaxAdminRequests = 16;
constexpr const char* kNeedsInit =
    "the cluster has not been founded; start all its nodes, and run `escrowctl cluster init`";
constexpr const char* kNeedsRecovery =
    "etcd has lost the cluster's roster, or has gone back to an older one; if --etcd and --cluster "
    "are right, run `escrowctl cluster recover`";
constexpr const char* kDisplaced =
    "etcd has the roster of another cluster in the place of this node's; stop that cluster, delete "
    "its keys there, and run `escrowctl cluster recover`";

Names WithoutOf(const v1::InitClusterRequest& request) {
  return {request.without().begin(), request.without().end()};
}

}  // namespace

Membership::Membership(NodeContext& context)
    : context_(context), random_(context.options.runtime.log.seed + 1) {
  self_.set_name(context.options.name);
  self_.set_address(context.options.address);
  self_.set_incarnation(random_());
}

// INIT also says that any node which is asked to found the cluster knows of this one's data.
Cluster::Need Membership::needs() const {
  if (is_displaced_) return Cluster::RECOVERY;
  if (!roll_call_) return Cluster::NOTHING;
  if (HasMembers(*roll_call_) || HasBeenMember(context_.identity.kept())) return Cluster::RECOVERY;
  return IsRecorded(*roll_call_, OwnEntry()) ? Cluster::INIT : Cluster::NOTHING;
}

std::string Membership::Explain() const {
  if (is_displaced_) return kDisplaced;
  if (!roll_call_) return "";
  if (needs() != Cluster::RECOVERY) return kNeedsInit;
  const core::Refusal obstacle = FindObstacle(*roll_call_, context_.options.min_in_sync);
  return absl::StrCat(kNeedsRecovery, obstacle ? ". So far, " + obstacle->message() : "");
}

void Membership::Describe(Cluster& status) const {
  status.set_needs(needs());
  if (status.needs() == Cluster::RECOVERY && status.etcd_error().empty())
    status.set_etcd_error(Explain());
  if (status.needs() == Cluster::NOTHING || !roll_call_ || !status.nodes().empty()) return;
  peers::Roster reported;
  for (const Entry& entry : roll_call_->entries()) PutMember(reported, entry.member());
  *status.mutable_nodes() = cluster::Describe(reported).nodes();
}

std::optional<peers::Roster> Membership::Join(const Snapshot& snapshot) {
  return roll_call_ ? AnswerRollCall(*roll_call_) : Enroll(snapshot);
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

// Replacing a roster that has gone back also stops the nodes that know no better from using it.
std::optional<peers::Roster> Membership::AnswerRollCall(const peers::RollCall& recorded) {
  if (is_halted_ && !context_.jobs.is_quiet()) return std::nullopt;
  peers::Roster record;
  *record.mutable_roll_call() = recorded;
  if (!Record(*record.mutable_roll_call(), OwnEntry())) {
    while (!is_granting_) {
      if (admin_requests_.empty() || !admin_requests_.front().has_etcd_request) return std::nullopt;
      core::Refusal refusal = Initiate(admin_requests_.front().command, record);
      is_granting_ = !refusal;
      if (refusal) Answer(std::move(refusal));
    }
  }
  return EndRecovery(record.roll_call(), context_.options.min_in_sync).value_or(record);
}

Entry Membership::OwnEntry() const {
  const storage::CommitLog& log = *context_.replica.log();
  Entry entry;
  *entry.mutable_member() = self_;
  *entry.mutable_identity() = context_.identity.kept();
  entry.set_log_id(log.id());
  entry.set_has_data(!context_.replica.is_empty());
  entry.set_halted(is_halted_);
  if (is_halted_ || !is_member_)
    *entry.mutable_last() = context_.replica.PositionIn(log.id()).last();
  return entry;
}

core::Refusal Membership::Initiate(const v1::Command& command, peers::Roster& record) {
  if (!command.has_init_cluster()) return core::Refuse(v1::Error::INCOMPLETE, Explain());
  if (!command.init_cluster().recover()) {
    const peers::RollCall call = record.roll_call();
    return Found(call, OwnEntry(), random_() | 1, record);
  }
  return BeginRecovery(WithoutOf(command.init_cluster()), context_.options.min_in_sync,
                       *record.mutable_roll_call());
}

// A roster that can be believed needs a recovery only if all its in-sync nodes are gone.
std::optional<peers::Roster> Membership::GiveUpInSync(const v1::InitClusterRequest& request,
                                                      const peers::Roster& roster,
                                                      bool has_leader) const {
  const Names without = WithoutOf(request);
  if (!request.recover() || has_leader || !std::ranges::includes(without, InSyncOf(roster)))
    return std::nullopt;
  peers::Roster record;
  peers::RollCall& call = *record.mutable_roll_call();
  Record(call, OwnEntry());
  call.set_recovery(RecoveriesOf(roster.lineage()) + 1);
  for (const std::string& name : without) {
    if (FindMember(roster, name) != nullptr) call.add_without(name);
  }
  return record;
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
    const v1::Command& command = admin_requests_.front().command;
    if (command.has_init_cluster()) {
      std::optional<peers::Roster> record =
          GiveUpInSync(command.init_cluster(), snapshot.roster, now.has_leader);
      is_granting_ = record.has_value();
      if (is_granting_) return record;
      Answer(core::kAccepted);
      continue;
    }
    peers::Roster roster = snapshot.roster;
    core::Refusal refusal = Edit(command, now, roster);
    is_granting_ = !refusal;
    if (is_granting_) return roster;
    Answer(std::move(refusal));
  }
  return std::nullopt;
}

// A change that rests on an old snapshot fails its compare-and-swap, as taking the lease writes the
// roster too. Nothing would catch a refusal that does.
bool Membership::IsFreshFor(const Snapshot& snapshot, const AdminRequest& admin) const {
  return admin.has_etcd_request &&
         (roll_call_ || snapshot.roster.epoch() >= context_.identity.promised());
}

bool Membership::WantsPoll(const Snapshot& snapshot) const {
  return !admin_requests_.empty() && !IsFreshFor(snapshot, admin_requests_.front()) &&
         context_.failure.ok();
}

void Membership::OnRequestStarted(Registry::EtcdRequest& request) {
  request.if_revision = revision_;
  if (request.proposal && !request.proposal->has_roll_call())
    Extend(*request.proposal->mutable_lineage(), random_());
  for (AdminRequest& admin : admin_requests_) admin.has_etcd_request = true;
  before_request_ = {context_.identity.promised(), context_.identity.lineage(), witness_};
}

void Membership::OnRequestDone(absl::StatusOr<Snapshot>& snapshot) {
  if (snapshot.ok()) {
    // A cluster that an operator has founded in the place of a lost one must not stop this.
    const std::uint64_t cluster_id = snapshot->roster.cluster_id();
    is_displaced_ = is_member_ && cluster_id != 0 && cluster_id != context_.identity.cluster_id();
    if (is_displaced_) snapshot = absl::NotFoundError(kDisplaced);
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
  if (was_granting && snapshot->applied) Answer(core::kAccepted, /*changed=*/true);
  revision_ = snapshot->revision;
  // A recovery that it has had no part in has not removed it.
  if (RecoveriesOf(snapshot->roster.lineage()) > RecoveriesOf(before_request_.own))
    is_member_ = false;
  if (snapshot->roster.cluster_id() == 0 || HasGoneBack(*snapshot)) {
    OnRollCall(snapshot->roster.roll_call());
    snapshot = Snapshot();
    return;
  }
  roll_call_.reset();
  is_halted_ = false;
  believed_revision_ = revision_;
  context_.failure.Update(Accept(snapshot->roster));
}

// The epoch and the revision give away what an earlier release has written, without a stamp.
bool Membership::HasGoneBack(const Snapshot& snapshot) const {
  const peers::Roster& roster = snapshot.roster;
  if (roster.cluster_id() != context_.identity.cluster_id() || !CheckBelongs(roster).ok())
    return false;
  return !Descends(roster.lineage(), before_request_.own) ||
         !Descends(roster.lineage(), before_request_.witness) ||
         roster.epoch() < before_request_.promised ||
         (is_member_ && snapshot.revision < believed_revision_);
}

void Membership::OnRollCall(const peers::RollCall& call) {
  // A restored etcd may hold a recovery that has ended since, with reports that are stale.
  const bool is_stale =
      call.recovery() != 0 && call.recovery() <= RecoveriesOf(context_.identity.lineage());
  roll_call_ = is_stale ? peers::RollCall() : call;
  if (roll_call_->recovery() != 0 || HasForked(*roll_call_)) {
    is_halted_ = true;
    is_member_ = false;
    witness_.Clear();
  }
  LOG_EVERY_T(WARNING, 10) << "Waiting for an operator: " << Explain();
}

absl::Status Membership::CheckBelongs(const peers::Roster& roster) const {
  const Identity& identity = context_.identity;
  const std::string& directory = context_.options.directory;
  const bool has_data = !context_.replica.is_empty();
  const bool is_founder = roster.leader().empty() && InSyncOf(roster) == Names{name()} &&
                          roster.log_id() == context_.replica.log()->id();
  const bool is_free = !HasBeenMember(identity.kept()) && (!has_data || is_founder);
  if (identity.cluster_id() != roster.cluster_id() && !is_free) {
    return absl::InvalidArgumentError(absl::StrCat(
        directory,
        " has the data of another cluster, or of a single broker, and etcd's cluster was founded "
        "without it. Check --etcd and --cluster. To go on with this data, stop that cluster and "
        "delete its keys in etcd; to join it, start with an empty directory"));
  }
  if (has_data && RecoveriesOf(identity.lineage()) < RecoveriesOf(roster.lineage()) &&
      std::ranges::count(roster.left_out(), name()) > 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the cluster was recovered without this node, so ", directory,
                     " may hold confirmed work that the cluster lacks; to join it again, start "
                     "with an empty directory"));
  }
  if (roster.format() > storage::kFormatVersion)
    return storage::NewerFormatError("the cluster's log", roster.format());
  return absl::OkStatus();
}

absl::Status Membership::Accept(const peers::Roster& roster) {
  ESCROW_RETURN_IF_ERROR(CheckBelongs(roster));
  // On a full disk it neither follows nor leads until its promise is saved.
  const absl::Status saved = context_.identity.Join(roster);
  if (!absl::IsResourceExhausted(saved)) ESCROW_RETURN_IF_ERROR(saved);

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
  const bool can_judge = is_member_ || roll_call_ || command.has_init_cluster();
  const v1::InitClusterRequest& init = command.init_cluster();
  v1::Reply reply;
  reply.set_request_id(command.request_id());
  if (init.without_size() > (init.recover() ? 2 * kMaxMembers : 0)) {
    *reply.mutable_error() =
        core::Refuse(v1::Error::INVALID_ARGUMENT, "`without` needs `recover`, and takes up to ",
                     2 * kMaxMembers, " names");
  } else if (admin_requests_.size() < kMaxAdminRequests && can_judge) {
    return admin_requests_.push_back({session, command});
  } else {
    *reply.mutable_error() = core::Refuse(
        v1::Error::RETRY_LATER, "this node has not reached etcd, or is busy with other changes");
  }
  context_.router.Answer(session, std::move(reply));
}

void Membership::Answer(core::Refusal refusal, bool changed) {
  const AdminRequest admin = std::move(admin_requests_.front());
  admin_requests_.pop_front();
  LOG_IF(INFO, changed) << "An operator has changed the cluster: "
                        << core::ProtoLine(admin.command);
  v1::Reply reply;
  reply.set_request_id(admin.command.request_id());
  if (refusal) {
    *reply.mutable_error() = *std::move(refusal);
  } else if (admin.command.has_init_cluster()) {
    reply.mutable_init_cluster()->set_changed(changed);
  } else if (admin.command.has_remove_node()) {
    reply.mutable_remove_node();
  } else {
    reply.mutable_transfer_leadership();
  }
  context_.router.Answer(admin.session, std::move(reply));
}

}  // namespace escrow::cluster
