// The core joined to its storage, as step functions: no threads, and no clock of its own.
#pragma once

#include <memory>
#include <optional>

#include "broker/core/core.h"
#include "broker/runtime/engine.h"
#include "broker/runtime/group_commit.h"
#include "broker/runtime/index/index_writer.h"
#include "broker/runtime/index/indexed_history.h"
#include "broker/runtime/options.h"
#include "broker/runtime/ports.h"
#include "broker/runtime/read/filter_runner.h"
#include "broker/runtime/read/loader.h"
#include "broker/runtime/read/log_export.h"
#include "broker/runtime/recovery.h"
#include "broker/runtime/replayer.h"
#include "broker/runtime/retention/disk_gauge.h"
#include "broker/runtime/retention/retention.h"

namespace escrow::runtime {

// All of these outlive the runtime, and every job ends before it does.
struct Environment {
  storage::FileSystem& files;
  storage::KeyValueStore& index_store;
  Executor& executor;
  EffectSink& sink;
};

class Runtime final : public Engine, private core::Journal, private core::Storage {
 public:
  static absl::StatusOr<std::unique_ptr<Runtime>> Recover(Environment environment,
                                                          const Options& options, core::Moment now);
  // For a cluster's leader, on a log that is committed to its end. Effects then wait for Confirm().
  // It goes on from where `standby` has got to. It submits no job, so it can be one.
  static absl::StatusOr<std::unique_ptr<Runtime>> Lead(Environment environment,
                                                       const Options& options,
                                                       std::unique_ptr<Replayer> standby,
                                                       core::Moment now);

  void SetTime(core::Moment now) override;
  void Step() override;
  core::Deadline NextDeadline() const override;

  core::Deadline NextCheckDue() override { return core_.NextCheckDue(); }
  void StartDueChecks() override { core_.RunChecks(); }

  void OpenSession(SessionId session, std::string address, core::Principal principal) override;
  void ChangePrincipal(SessionId session, core::Principal principal) override;
  bool HasRoom(SessionId session) override;
  void Execute(SessionId session, v1::Command& command) override;
  void Sent(SessionId session, std::size_t charged_bytes) override;
  void EndInput(SessionId session) override;
  void CloseSession(SessionId session) override;
  void DropSession(SessionId session) override { core_.DropSession(session); }

  void Drain() override;
  // Whether all that was written is committed, and indexed if the disk has room for that.
  bool IsSettled() const override;
  absl::Status Close() override { return log_->Seal(); }

  absl::Status log_failure() const override;
  absl::Status failure() const override;

  // See GroupCommit.
  const GroupCommit& commits() const { return commits_; }
  void Confirm(std::uint64_t round, LogPosition position) { commits_.Confirm(round, position); }

  void SetFullestFollower(std::optional<FollowerDisk> disk) {
    disk_.SetFullestFollower(std::move(disk));
  }
  bool is_disk_short() const { return disk_.is_short(); }
  core::DiskRoom disk_room() const { return disk_room_; }

  const core::State& state() const { return core_.state(); }
  // Freeing a large one takes long, so whoever ends the runtime may keep it for a job to free.
  std::shared_ptr<const core::StateMachine> machine() const { return machine_; }
  const std::shared_ptr<storage::CommitLog>& log() const { return log_; }

 private:
  static absl::StatusOr<std::unique_ptr<Runtime>> Start(Environment environment,
                                                        const Options& options, Replayer& replayer,
                                                        bool replicated, core::Moment now);
  Runtime(Environment environment, const Options& options, Replayer::Result replayed,
          bool replicated, core::Moment now);

  Extent WriteBody(const v1::StoredMessage& message) override;
  void WriteRecord(const v1::records::Record& record) override;
  void Emit(Effect&& effect) override { commits_.ReleaseWhenCommitted(std::move(effect)); }
  void StartFilterJob(core::FilterJob job) override { filter_runner_.Add(std::move(job)); }

  void Describe(v1::GetStatusResponse& status) const override;
  core::Refusal ReadLog(SessionId session, const v1::ReadLogRequest& request,
                        const v1::Reply& reply) override {
    return export_.Read(session, request, reply, now_.steady);
  }

  // Why new work is refused, the most pressing cause first.
  enum class Pressure : std::uint8_t {
    kNone,
    kDraining,
    kDiskFull,
    kHeldAtLimit,
    kBackupBehind,
    kRetentionBehind,
    kIndexBehind
  };
  Pressure FindPressure() const;
  core::Refusal RefusalFor(Pressure pressure) const;
  void UpdatePressure();
  // A step has to follow, since more room makes things due.
  void UpdateDiskRoom();

  const Environment environment_;
  const Options options_;
  const std::shared_ptr<storage::CommitLog> log_;
  const std::shared_ptr<core::StateMachine> machine_;
  Timeline timeline_;
  storage::Index index_;
  GroupCommit commits_;
  IndexWriter index_writer_;
  IndexedHistory history_;
  core::Core core_;
  Checkpointer checkpointer_;
  SegmentDeleter deleter_;
  Retention retention_;
  DiskGauge disk_;
  LogExport export_;
  FilterRunner filter_runner_{*log_, commits_, environment_.executor, core_};
  Loader loader_{*log_, commits_,         environment_.executor, environment_.sink,
                 core_, options_.catch_up};

  v1::Counters counters_;
  core::Moment now_;
  bool draining_ = false;
  core::DiskRoom disk_room_ = core::DiskRoom::kEnough;
  Pressure pressure_ = Pressure::kNone;
};

}  // namespace escrow::runtime
