#include "broker/runtime/runtime.h"

#include <algorithm>

#include "broker/runtime/index/indexing.h"
#include "broker/runtime/index/trails.h"
#include "broker/runtime/observe/counters.h"
#include "broker/runtime/observe/event_log.h"
#include "common/status_macros.h"

namespace escrow::runtime {
namespace {

// The index may fall this far behind before new work has to wait for it.
constexpr std::size_t kMaxUnwrittenIndexEntries = 2'000'000;
// Nothing else tells that another program has freed some of the disk.
constexpr core::Millis kRoomPollPeriod(250);

// A leader that hands over would drop the pulls that wait for their turn, and leave their messages
// leased. So during a drain, the loader is given a time by which every turn has come.
core::Deadline LoadersTime(core::Moment now, bool draining, const Options& options) {
  return draining ? now.steady + options.catch_up.longest_wait : now.steady;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Recover(Environment environment,
                                                          const Options& options,
                                                          core::Moment now) {
  ESCROW_ASSIGN_OR_RETURN(
      RecoveredLog recovered,
      OpenLog(environment.files, environment.index_store, options.log, now.wall_ms));
  Replayer replayer(std::move(recovered.log), environment.index_store, recovered.mark);
  ESCROW_RETURN_IF_ERROR(replayer.IndexAll());
  return Start(environment, options, replayer, /*replicated=*/false, now);
}

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Lead(Environment environment,
                                                       const Options& options,
                                                       std::unique_ptr<Replayer> standby,
                                                       core::Moment now) {
  return Start(environment, options, *standby, /*replicated=*/true, now);
}

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Start(Environment environment,
                                                        const Options& options, Replayer& replayer,
                                                        bool replicated, core::Moment now) {
  ESCROW_ASSIGN_OR_RETURN(Replayer::Result replayed, replayer.Finish(now));
  std::unique_ptr<Runtime> runtime(
      new Runtime(environment, options, std::move(replayed), replicated, now));
  runtime->counters_ = StartCounting(now.wall_ms);
  const LogPosition floor = runtime->state().floor;
  runtime->index_.HideBefore(floor);
  runtime->checkpointer_.NeedFrom(floor);
  runtime->deleter_.Schedule(floor, runtime->commits_.written());
  runtime->SetTime(now);
  runtime->core_.FinishRecovery();
  LogStart(runtime->state());
  return runtime;
}

Runtime::Runtime(Environment environment, const Options& options, Replayer::Result replayed,
                 bool replicated, core::Moment now)
    : environment_(environment),
      options_(options),
      log_(std::move(replayed.log)),
      machine_(std::move(replayed.machine)),
      timeline_(*log_, now),
      index_(std::move(*replayed.index)),
      commits_(*log_, environment.executor, replicated,
               [this](Effect&& effect) {
                 loader_.Release(std::move(effect), LoadersTime(now_, draining_, options_));
               }),
      index_writer_(index_, environment.index_store, environment.executor, replayed.stored,
                    options.index_period),
      history_(index_, *log_, commits_, timeline_),
      core_(options.core, *this, history_, *this, *machine_, ~options.log.seed),
      checkpointer_(core_, commits_, options.checkpoint_every),
      deleter_(*log_, environment.index_store, environment.executor, index_writer_),
      retention_({*log_, commits_, environment.executor, core_, checkpointer_, deleter_, timeline_},
                 options),
      disk_({environment.files, *log_, commits_, environment.index_store, index_, core_.state()},
            options),
      export_(*log_, commits_, environment.executor, core_, deleter_) {
  checkpointer_.ResumeAfter(replayed.checkpoint, replayed.checkpoint_bytes);
}

void Runtime::SetTime(core::Moment now) {
  now_ = now;
  core_.SetTime(now);
  timeline_.SetTime(now, commits_.written());
  UpdateDiskRoom();
  UpdatePressure();
}

void Runtime::Step() {
  core_.Tick();
  filter_runner_.Step();
  loader_.Step(LoadersTime(now_, draining_, options_));
  if (disk_room_ != core::DiskRoom::kNone) {
    if (!draining_) retention_.Step(now_, disk_);
    checkpointer_.Step(!draining_ && disk_.has_room_for_checkpoint(), disk_.is_short(),
                       now_.steady);
  }
  // The batch may need the ballast's room.
  disk_.Refresh(now_.steady);
  commits_.Write(timeline_.NowAt(commits_.open_position()));
  draining_ ? index_writer_.FlushSoon()
            : deleter_.Step(commits_, checkpointer_.last(), disk_.is_short(), now_.steady);
  index_writer_.Step(commits_, checkpointer_.last(), now_.steady);
  UpdatePressure();
  if (IsSettled()) commits_.ReleaseMemory();
}

core::Deadline Runtime::NextDeadline() const {
  core::Deadline next =
      std::min({core_.NextDeadline(), index_writer_.NextDeadline(), loader_.NextDeadline()});
  if (disk_room_ != core::DiskRoom::kEnough) next = std::min(next, now_.steady + kRoomPollPeriod);
  if (!draining_) next = std::min(next, deleter_.NextDeadline());
  if (disk_room_ == core::DiskRoom::kNone) return next;
  next = std::min(next, checkpointer_.NextDeadline());
  return draining_ ? next : std::min(next, retention_.NextDeadline());
}

Runtime::Pressure Runtime::FindPressure() const {
  if (draining_) return Pressure::kDraining;
  if (disk_.is_short()) return Pressure::kDiskFull;
  if (const std::uint64_t limit = options_.retention.size; limit > 0) {
    if (retention_.size() >= limit && !retention_.held_by().empty()) return Pressure::kHeldAtLimit;
    if (commits_.written() - deleter_.start() >= limit + limit / 4) {
      return deleter_.is_held() ? Pressure::kBackupBehind : Pressure::kRetentionBehind;
    }
  }
  return index_.unfrozen_entries() > kMaxUnwrittenIndexEntries ? Pressure::kIndexBehind
                                                               : Pressure::kNone;
}

core::Refusal Runtime::RefusalFor(Pressure pressure) const {
  const std::string& holder = retention_.held_by();
  const std::string* node = disk_.fuller_node();
  switch (pressure) {
    case Pressure::kNone:
      break;
    case Pressure::kDraining:
      return core::Refuse(v1::Error::RETRY_LATER, "the broker is shutting down");
    case Pressure::kDiskFull:
      return core::Refuse(v1::Error::STORAGE_FULL, "the broker's disk is nearly full",
                          node == nullptr ? "" : " on node " + *node, ": the last ",
                          FormatByteSize(disk_.reserve()), " are kept for decisions and acks",
                          disk_room_ == core::DiskRoom::kEnough
                              ? ""
                              : ", groups that acknowledge nothing get few deliveries",
                          holder.empty() ? "" : ", and retention is held back by ", holder,
                          "; consume or settle the backlog, or free some space");
    case Pressure::kHeldAtLimit:
      return core::Refuse(v1::Error::STORAGE_FULL, "the broker's log is at its limit of ",
                          FormatByteSize(options_.retention.size), ", held by ", holder,
                          "; consume or settle that backlog, give it up with `escrowctl group set "
                          "GROUP --let-expire`, or raise --retention-size");
    case Pressure::kBackupBehind:
      return core::Refuse(v1::Error::RETRY_LATER,
                          "the log is over its size because a backup is reading it; that ends "
                          "with the backup, or a minute after its last read");
    case Pressure::kRetentionBehind:
      return core::Refuse(v1::Error::RETRY_LATER,
                          "retention has fallen behind; send less, or raise --retention-size");
    case Pressure::kIndexBehind:
      return core::Refuse(v1::Error::RETRY_LATER,
                          "the broker's index has fallen behind; send less");
  }
  return core::kAccepted;
}

void Runtime::UpdateDiskRoom() {
  disk_.Refresh(now_.steady);
  if (const core::DiskRoom room = disk_.room(); std::exchange(disk_room_, room) != room) {
    core_.SetDiskRoom(room);
  }
}

void Runtime::UpdatePressure() {
  const auto is_full = [](Pressure p) {
    return p == Pressure::kDiskFull || p == Pressure::kHeldAtLimit;
  };
  const Pressure before = std::exchange(pressure_, FindPressure());
  // While it is full, the group that is named may change.
  if (pressure_ == before && !is_full(pressure_)) return;
  core::Refusal refusal = RefusalFor(pressure_);
  if (is_full(pressure_) != is_full(before) && !draining_) LogFullness(is_full(pressure_), refusal);
  core_.RefuseNewWork(std::move(refusal), pressure_ == Pressure::kDiskFull);
}

void Runtime::Describe(v1::GetStatusResponse& status) const {
  v1::GetStatusResponse::Storage& storage = *status.mutable_storage();
  storage.set_log_bytes(commits_.written() - log_->start());
  storage.set_retention_ms(options_.retention.age.count());
  storage.set_retention_bytes(options_.retention.size);
  storage.set_free_bytes(disk_.free_bytes());
  storage.set_reserve_bytes(disk_.reserve());
  storage.set_held_by(retention_.held_by());
  if (core::Refusal refusal = RefusalFor(pressure_)) *status.mutable_refusal() = *refusal;
  *status.mutable_pause() = state().paused.pause();
  status.set_undecided(state().transactions.by_serial().size());
  status.set_topics(state().topics.visible_count());
  status.set_version(ESCROW_VERSION);
  *status.mutable_counters() = counters_;
  status.set_now_ms(now_.wall_ms);
  status.set_branches(state().branches.by_name().size());
  if (const core::Transaction* oldest = state().transactions.FindOldestAwaited()) {
    status.set_oldest_undecided_at_ms(oldest->prepared_at_ms);
  }
}

Extent Runtime::WriteBody(const v1::StoredMessage& message) {
  const Extent extent = commits_.Add(storage::ItemKind::kBody, message);
  IndexBody(message, extent, index_);
  loader_.OnMessageWritten(extent, now_.steady);
  return extent;
}

void Runtime::WriteRecord(const v1::records::Record& record) {
  const Extent extent = commits_.Add(storage::ItemKind::kRecord, record);
  IndexRecord(record, extent, index_);
  IndexTrails(record, extent, index_);
  history_.OnWritten(record);
  for (const auto& moved : record.moved().bodies()) {
    const Extent body = core::BodyOf(moved.entry());
    IndexBody(commits_.FindUnsynced(body).value_or(""), body, index_);
  }
  Count(record, counters_);
  if (!record.has_moved() && !record.has_trimmed() && !record.has_checkpoint_head() &&
      !record.has_checkpoint_chunk()) {
    retention_.OnClientWrite();
  }
  LogRecord(record, state());
}

void Runtime::OpenSession(SessionId session, std::string address, core::Principal principal) {
  core_.OpenSession(session, std::move(address), std::move(principal));
}

void Runtime::ChangePrincipal(SessionId session, core::Principal principal) {
  core_.ChangePrincipal(session, std::move(principal));
}

bool Runtime::HasRoom(SessionId session) {
  return commits_.has_room() && !core_.sessions().IsClogged(session);
}

void Runtime::Execute(SessionId session, v1::Command& command) {
  core_.Execute(session, command);
  UpdateDiskRoom();
  if (pressure_ == Pressure::kNone) UpdatePressure();
}

void Runtime::Sent(SessionId session, std::size_t charged_bytes) {
  core_.Sent(session, charged_bytes);
}

void Runtime::EndInput(SessionId session) { core_.EndInput(session); }

void Runtime::CloseSession(SessionId session) { core_.CloseSession(session); }

void Runtime::Drain() {
  draining_ = true;
  core_.Drain();
  UpdatePressure();
}

bool Runtime::IsSettled() const {
  return commits_.written() ==
         (index_writer_.lacks_room() ? commits_.committed() : index_writer_.stored().covered);
}

absl::Status Runtime::log_failure() const {
  return commits_.failure().ok() ? deleter_.log_failure() : commits_.failure();
}

absl::Status Runtime::failure() const {
  absl::Status failure = history_.index_failure();
  failure.Update(index_writer_.failure());
  failure.Update(deleter_.index_failure());
  return failure;
}

}  // namespace escrow::runtime
