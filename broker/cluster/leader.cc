#include "broker/cluster/leader.h"

#include <glog/logging.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "broker/cluster/candidacy/log_comparison.h"
#include "common/status_macros.h"
#include "storage/log/segment.h"

namespace escrow::cluster {
namespace {

using core::Millis;

constexpr Millis kHeartbeatPeriod(200);
// For etcd to take a replica out, before clients are sent away.
constexpr Millis kTimeToDrop(1500);
// A leader that cannot reach enough nodes for this long lets another try.
constexpr Millis kLongestIsolation = std::chrono::seconds(3);
// Each further log that is compared is one more that may make up for older disks.
constexpr Millis kWaitForAllLogs = std::chrono::seconds(1);
constexpr Millis kLongestHandOver = std::chrono::seconds(1);
// While a part of the log that it has to replay is being mended.
constexpr Millis kPauseBetweenRecoveries(100);
constexpr Millis kPauseWhenUnfit = std::chrono::seconds(10);
// A replica is counted once it is within this part of the time-out.
constexpr int kJoiningMargin = 4;

}  // namespace

Leader::Leader(NodeContext& context, const Registry::RosterSnapshot& snapshot,
               const std::string& presumed_dead)
    : context_(context),
      phase_since_(context.awake),
      whole_at_(context.awake),
      in_touch_at_(context.awake) {
  LOG(INFO) << "Elected for epoch " << snapshot.roster.epoch();
  OnSnapshot(snapshot);
  if (const auto dead = replicators_.find(presumed_dead); dead != replicators_.end())
    dead->second.PresumeDead();
}

void Leader::OnSnapshot(const Registry::RosterSnapshot& snapshot) {
  if (has_stepped_down() || snapshot.revision <= revision_) return;
  revision_ = snapshot.revision;
  roster_ = snapshot.roster;
  const Names recorded = InSyncOf(roster_);
  LOG_IF(INFO, recorded != recorded_) << "In sync: " << absl::StrJoin(recorded, ", ");
  recorded_ = recorded;
  proposed_.clear();

  for (const peers::Roster::Member& member : roster_.members()) {
    if (member.name() == options().name) continue;
    peers::Greeting greeting;
    greeting.set_cluster_id(roster_.cluster_id());
    greeting.set_log_id(roster_.log_id());
    greeting.set_format(storage::kFormatVersion);
    greeting.set_epoch(epoch());
    greeting.set_from(options().name);
    greeting.set_to(member.name());
    replicators_.try_emplace(member.name(), context_, progress_, std::move(greeting));
  }
  for (auto& [name, replicator] : replicators_) {
    const peers::Roster::Member* member = FindMember(roster_, name);
    replicator.SetAddress(member != nullptr ? member->address() : "");
    if (member == nullptr || recorded_.contains(name)) joining_.erase(name);
  }
  if (CanSucceed(roster_.successor())) HandOver();
}

std::optional<peers::Roster> Leader::Propose() {
  if (!progress_.leads || phase_ >= Phase::kHandingOver) return std::nullopt;
  Names wanted;
  for (const std::string& name : joining_) {
    if (replicators_.at(name).acked() >= std::max(progress_.committed, established_at_))
      wanted.insert(name);
  }
  Names with_laggards = wanted;
  for (const std::string& name : recorded_) {
    with_laggards.insert(name);
    if (KeepsUp(name)) wanted.insert(name);
  }
  // A node that has yet to answer may be gone too, and the larger set is then likelier to resume.
  const auto connected =
      std::ranges::count_if(wanted, [&](const std::string& name) { return IsConnected(name); });
  if (std::cmp_less(connected, options().min_in_sync)) wanted = with_laggards;
  // Only a write settles whether an earlier proposal was taken. A successor that is still named is
  // this node, or cannot take over.
  if (wanted == recorded_ && proposed_.empty() && roster_.successor().empty()) return std::nullopt;
  proposed_.insert(wanted.begin(), wanted.end());
  peers::Roster proposal = roster_;
  SetInSync(proposal, wanted);
  proposal.clear_successor();
  return proposal;
}

FollowerReplicator* Leader::FindReplicator(LinkId link) {
  for (auto& [name, replicator] : replicators_) {
    if (replicator.link() == link) return &replicator;
  }
  return nullptr;
}

void Leader::Step() {
  if (phase_ == Phase::kComparing) Compare();
  if (!has_stepped_down()) Replicate();
  if (progress_.leads && !has_stepped_down()) AdvanceCommit();
  if (phase_ == Phase::kEstablishing && progress_.committed > LogPosition{} &&
      context_.awake >= next_recovery_)
    Recover();
  if (!has_stepped_down()) WatchReplicas();
  if (phase_ == Phase::kServing) WatchDisk();
  if (runtime() != nullptr) Serve();
  if (has_stepped_down()) return;
  Replicate();
  if (context_.awake < next_heartbeat_) return;
  next_heartbeat_ = context_.awake + kHeartbeatPeriod;
  const v1::GetClusterResponse report = Report();
  context_.last_outage = report.outage();
  for (auto& [name, replicator] : replicators_) replicator.Heartbeat(report);
}

void Leader::Replicate() {
  if (runtime_) {
    progress_.durable = runtime_->commits().durable();
    progress_.round = runtime_->commits().round();
    progress_.commits = &runtime_->commits();
    progress_.short_of_disk = runtime_->is_disk_short();
  }
  for (auto& [name, replicator] : replicators_) replicator.Step();
}

// Each node has promised this epoch before it tells its position.
void Leader::Compare() {
  Positions heard = {{options().name, context_.PositionIn(roster_.log_id())}};
  for (const auto& [name, replicator] : replicators_) {
    if (const auto& position = replicator.first_position()) heard[name] = *position;
  }
  const LogComparison comparison =
      CompareLogs(options().name, heard, recorded_, context_.identity.has_lost_end());
  switch (comparison.verdict) {
    case LogComparison::Verdict::kTooFewHeard:
      return majority_since_.reset();
    case LogComparison::Verdict::kBehind:
      successor_ = comparison.furthest;
      return StepDown("the log of " + successor_ + " goes further");
    case LogComparison::Verdict::kCurrentByMajority:
      if (!majority_since_) majority_since_ = context_.awake;
      if (context_.awake - *majority_since_ < kWaitForAllLogs) return;
      LOG(WARNING) << "Resuming with a majority of the in-sync nodes, without "
                   << absl::StrJoin(Missing(), ", ");
      return BeginEpoch();
    case LogComparison::Verdict::kCurrent:
      return BeginEpoch();
  }
}

// If etcd was restored, the nodes that know a later roster say so when they are greeted. An
// epoch that began before they could would fork the log.
bool Leader::IsUncontradicted() const {
  std::size_t heard = 1;
  for (const auto& [name, replicator] : replicators_) {
    if (replicator.is_connected()) {
      ++heard;
    } else if ((recorded_.contains(name) || recorded_.size() == 1) && KeepsUp(name)) {
      return false;
    }
  }
  return heard >= std::min(options().min_in_sync, recorded_.size());
}

bool Leader::NoteRoster() {
  const absl::Status saved = context_.identity.WriteUnder(context_.identity.kept().roster());
  if (!absl::IsResourceExhausted(saved)) context_.failure.Update(saved);
  if (!saved.ok()) StepDown(absl::StrCat("it cannot save the roster: ", saved.message()));
  return saved.ok();
}

void Leader::BeginEpoch() {
  if (!IsUncontradicted()) return;
  context_.MeasureDisk();
  if (context_.room() == 0) return StepDown("its disk is full");
  if (!NoteRoster()) return;
  phase_ = Phase::kEstablishing;
  context_.Trust();
  context_.jobs.Run(
      runtime::Lane::kLog, 0,
      [&replica = context_.replica, epoch = epoch(), name = options().name,
       now_ms = context_.now.wall_ms] { return replica.BeginEpoch(epoch, name, now_ms); },
      [this](const absl::Status& status) {
        context_.NoteLogFailure(status);
        if (absl::IsResourceExhausted(status)) return StepDown("its disk is full");
        progress_.leads = status.ok();
        progress_.durable = established_at_ = context_.replica.end();
      });
}

void Leader::AdvanceCommit() {
  if (recorded_.size() < options().min_in_sync) return;
  LogPosition position = progress_.durable;
  std::uint64_t round = progress_.round;
  for (const auto& [name, replicator] : replicators_) {
    if (!IsCounted(name)) continue;
    if (!replicator.knows_roster()) return;
    position = std::min(position, replicator.acked());
    round = std::min(round, replicator.acked_round());
  }
  // Only now: a deposed leader may take a restored roster, and must not count as a fork by itself.
  if (!NoteRoster()) return;
  // A log that lacks this epoch could still lose a comparison, and be cut.
  if (position < established_at_) return;
  progress_.committed = std::max(progress_.committed, position);
  confirmed_round_ = std::max(confirmed_round_, round);
}

void Leader::Recover() {
  phase_ = Phase::kRecovering;
  context_.is_ready = false;
  runtime::Options recovery = options().runtime;
  // Its ids must differ from those of every earlier runtime, this node's included.
  recovery.log.seed ^= epoch() * 0x9E37'79B9'7F4A'7C15;
  context_.jobs.Run(
      runtime::Lane::kIndex, 0,
      [&context = context_, recovery,
       now = context_.now]() -> absl::StatusOr<std::unique_ptr<runtime::Runtime>> {
        ESCROW_ASSIGN_OR_RETURN(auto standby, context.replica.TakeReplayer());
        return runtime::Runtime::Lead(
            {context.files, context.index_store, context.jobs, context.router}, recovery,
            std::move(standby), now);
      },
      [this](absl::StatusOr<std::unique_ptr<runtime::Runtime>> recovered) {
        if (!recovered.ok()) return OnRecoveryFailed(recovered.status());
        runtime_ = *std::move(recovered);
        if (has_stepped_down()) return;
        runtime_->SetFullestFollower(FullestFollower());
        runtime_->SetTime(context_.now);
        phase_ = Phase::kServing;
        LOG(INFO) << "Leading epoch " << epoch() << ", with "
                  << runtime_->state().transactions.by_serial().size() << " undecided transactions";
      });
}

void Leader::OnRecoveryFailed(const absl::Status& cause) {
  const bool is_alone = recorded_.size() == 1;
  const bool is_mendable = storage::IsMendable(cause);
  if (storage::IsBeingMended(cause) || (is_mendable && is_alone)) {
    if (!has_stepped_down()) phase_ = Phase::kEstablishing;
    next_recovery_ = context_.awake + kPauseBetweenRecoveries;
  } else if (is_mendable || absl::IsResourceExhausted(cause) ||
             (absl::IsDataLoss(cause) && !is_alone)) {
    // Another node may not need that part of the log, and this one can then copy the log anew.
    LOG(ERROR) << "This node cannot lead: " << cause.message();
    context_.unfit_until = context_.awake + kPauseWhenUnfit;
    StepDown(std::string(cause.message()));
  } else {
    // Not a DataLoss: clearing the index would not mend the log.
    context_.failure.Update(absl::FailedPreconditionError(cause.message()));
  }
}

void Leader::Serve() {
  runtime_->SetFullestFollower(FullestFollower());
  runtime_->Confirm(confirmed_round_, progress_.committed);
  runtime_->Step();
  if (recorded_.size() == 1) {
    // No ack will come to bring about another step.
    Replicate();
    AdvanceCommit();
    runtime_->Confirm(confirmed_round_, progress_.committed);
  }
  context_.NoteLogFailure(runtime_->log_failure());
  context_.failure.Update(runtime_->failure());
  if (absl::IsResourceExhausted(runtime_->log_failure())) return StepDown("its disk is full");
  if (phase_ != Phase::kHandingOver) return;
  const bool has_answered_all = !runtime_->commits().holds_effects() && context_.jobs.is_quiet();
  if (has_answered_all || context_.awake - phase_since_ > kLongestHandOver)
    StepDown("it is handing over");
}

void Leader::WatchReplicas() {
  const core::Deadline now = context_.awake;
  std::size_t in_touch = 1;
  for (const auto& [name, replicator] : replicators_) {
    in_touch += replicator.is_connected() ? 1 : 0;
    if (!KeepsUp(name)) joining_.erase(name);
    if (!recorded_.contains(name) && replicator.acked() > LogPosition{} &&
        replicator.HasKeptUp(options().replica_timeout / kJoiningMargin)) {
      joining_.insert(name);
    }
  }
  const bool has_compared = phase_ != Phase::kComparing || majority_since_;
  if (has_compared && (in_touch >= options().min_in_sync || recorded_.size() == 1))
    in_touch_at_ = now;
  const bool was_stalled = std::exchange(is_stalled_, now - in_touch_at_ > kLongestIsolation);
  LOG_IF(WARNING, is_stalled_ && !was_stalled)
      << "Stalled in epoch " << epoch() << ": " << Outage();

  const auto keeping_up =
      std::ranges::count_if(recorded_, [&](const std::string& name) { return KeepsUp(name); });
  const bool has_enough = std::cmp_greater_equal(keeping_up, options().min_in_sync);
  const bool is_whole = has_enough && Missing().empty();
  if (is_whole) whole_at_ = now;
  if (phase_ != Phase::kServing) return;
  if (is_whole && !context_.router.has_route()) {
    context_.router.SetRoute(*runtime_);
    // The followers wait to hear of it.
    next_heartbeat_ = now;
  } else if (context_.router.has_route() && (!has_enough || now - whole_at_ > kTimeToDrop)) {
    LOG(WARNING) << "Refusing calls: " << Outage();
    context_.router.LoseRoute(Outage(), now);
  }
}

// A large batch is synced beside the steps, so the lease and the heartbeats would outlast a disk
// that hangs.
void Leader::WatchDisk() {
  if (!runtime_->commits().is_writing() ||
      std::exchange(synced_, progress_.durable) != progress_.durable) {
    synced_at_ = context_.awake;
  } else if (recorded_.size() > 1 && context_.awake - synced_at_ > 2 * options().replica_timeout) {
    LOG(ERROR) << "The disk has not finished a write for "
               << FormatDuration(context_.awake - synced_at_);
    HandOver();
  }
}

void Leader::HandOver() {
  if (phase_ >= Phase::kHandingOver) return;
  for (const auto& [name, replicator] : replicators_) {
    if (CanSucceed(name) && (successor_.empty() || name == roster_.successor())) successor_ = name;
  }
  if (!context_.router.has_route()) return StepDown("it is handing over");
  phase_ = Phase::kHandingOver;
  phase_since_ = context_.awake;
  context_.router.Hold();
  runtime_->Drain();
}

void Leader::StepDown(const std::string& reason) {
  if (has_stepped_down()) return;
  LOG(INFO) << "Giving up epoch " << epoch() << ": " << reason;
  phase_ = Phase::kSteppedDown;
  context_.router.LoseRoute("the leader has stepped down: " + reason, context_.awake);
  for (auto& [name, replicator] : replicators_) replicator.Disconnect("this node no longer leads");
}

bool Leader::IsCounted(const std::string& name) const {
  return recorded_.contains(name) || proposed_.contains(name) || joining_.contains(name);
}

bool Leader::IsConnected(const std::string& name) const {
  const auto replicator = replicators_.find(name);
  return replicator == replicators_.end() || replicator->second.is_connected();
}

bool Leader::KeepsUp(const std::string& name) const {
  const auto replicator = replicators_.find(name);
  return replicator == replicators_.end() ? name == options().name
                                          : replicator->second.HasKeptUp(options().replica_timeout);
}

bool Leader::CanSucceed(const std::string& name) const {
  return name != options().name && recorded_.contains(name) && KeepsUp(name) &&
         replicators_.at(name).acked() > LogPosition{};
}

std::optional<runtime::FollowerDisk> Leader::FullestFollower() const {
  std::optional<runtime::FollowerDisk> fullest;
  for (const auto& [name, replicator] : replicators_) {
    const std::optional<peers::Ack::Disk>& disk = replicator.disk();
    if (!disk || !IsCounted(name)) continue;
    const LogPosition room_until{disk->room_until()};
    if (!fullest || room_until < fullest->room_until)
      fullest = {name, LogPosition{disk->start()}, room_until};
  }
  return fullest;
}

Names Leader::Missing() const {
  Names missing;
  for (const auto& [name, replicator] : replicators_) {
    if (IsCounted(name) && !KeepsUp(name)) missing.insert(name);
  }
  return missing;
}

std::string Leader::Outage() const {
  const Names missing = Missing();
  const std::string names = absl::StrJoin(missing, ", ");
  if (phase_ == Phase::kComparing && context_.identity.has_lost_end())
    return ExplainLostEnd(options().name);
  if (phase_ == Phase::kComparing && !context_.trusted) {
    return absl::StrCat("node ", options().name,
                        " has restarted, and cannot lead before it has compared logs with all "
                        "in-sync nodes, or a majority that have kept their disks",
                        missing.empty() ? "" : "; missing: ", names);
  }
  const auto present = std::ranges::count_if(recorded_, [&](const std::string& name) {
    return !missing.contains(name) && IsConnected(name);
  });
  if (std::cmp_less(present, options().min_in_sync)) {
    // A node that has left the in-sync set would help as well.
    Names absent = missing;
    for (const auto& [name, replicator] : replicators_) {
      if (!recorded_.contains(name) || !replicator.is_connected()) absent.insert(name);
    }
    return absl::StrCat("only ", present, " of the ", options().min_in_sync,
                        " in-sync replicas that --min-in-sync asks for can be written to",
                        absent.empty() ? "" : "; missing or behind: ", absl::StrJoin(absent, ", "));
  }
  if (!missing.empty())
    return absl::StrCat("in-sync replica ", names,
                        " is missing or behind, and etcd has not taken it out");
  return absl::StrCat("node ", options().name,
                      phase_ < Phase::kServing ? " is about to lead" : " is handing over");
}

Copies Leader::copies() const {
  Copies copies{.term = {epoch(), LinkId::kNone}, .committed = progress_.committed};
  if (runtime_) copies.floor = runtime_->state().floor;
  for (const auto& [name, replicator] : replicators_) {
    if (FindMember(roster_, name) == nullptr) continue;
    const bool is_matched = replicator.is_matched();
    copies.peers.push_back(
        {name, is_matched ? replicator.link() : LinkId::kNone, replicator.acked()});
  }
  return copies;
}

v1::GetClusterResponse Leader::Report() const {
  v1::GetClusterResponse report = Describe(roster_);
  report.set_leader(options().name);
  report.set_min_in_sync(static_cast<std::uint32_t>(options().min_in_sync));
  report.set_committed(ToInteger(progress_.committed));
  if (!context_.router.has_route()) report.set_outage(Outage());
  for (v1::NodeInfo& node : *report.mutable_nodes()) {
    const auto replicator = replicators_.find(node.name());
    const bool is_self = replicator == replicators_.end();
    const LogPosition position = is_self ? progress_.durable : replicator->second.acked();
    node.set_connected(is_self || replicator->second.is_connected());
    if (!node.connected()) continue;
    node.set_position(ToInteger(position));
    const LogPosition has = std::max(position, context_.replica.log()->start());
    node.set_lag_bytes(progress_.durable - std::min(has, progress_.durable));
  }
  context_.AddHealthTo(report);
  return report;
}

}  // namespace escrow::cluster
