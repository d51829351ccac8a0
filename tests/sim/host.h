// A broker's machine: the real runtime on a simulated disk, with its threads played by events.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "broker/runtime/runtime.h"
#include "test-kit/src/model_store.h"
#include "test-kit/src/simulated_disk.h"
#include "tests/sim/model/model.h"
#include "tests/sim/world.h"

namespace escrow::sim {

// A process that ends is started again after a while. The model hears all that goes in and out.
// This one runs a single broker, and NodeHost a node of a cluster.
class Host : private runtime::Executor, private runtime::EffectSink {
 public:
  // The ids of its sessions leave `rank` when divided by the number of nodes.
  Host(World& world, Model& model, int rank);

  // Nothing while the process is down.
  std::optional<SessionId> OpenSession();
  // These ignore a session that is no longer open.
  void Execute(SessionId session, v1::Command command);
  void Sent(SessionId session, std::size_t charged_bytes);
  void CloseSession(SessionId session);

  // One command on a session of its own, past the clients' network. `then` gets the reply, or null
  // once the process has ended or `patience` has run out.
  using ReplyHandler = std::function<void(const v1::Reply*)>;
  void Call(v1::Command command, Millis patience, ReplyHandler then);

  // Each ends the process at once: the first with or without a power cut, the second without, and
  // the third with one that this part of the unsynced sectors survives.
  void Crash();
  void Kill();
  void CutPower(double survival);
  // No process starts until each call of the first has been followed by one of the second.
  void KeepDown() { ++holds_; }
  void LetStart();
  // Ends it as a signal would.
  void ShutDown();
  // The process stands still, and what comes for it waits.
  void Pause(Millis duration);
  // Something else takes all but this much of the free space.
  void LoseDiskBut(std::uint64_t bytes);
  void GiveDiskBack();
  // Does both, down to about the reserve and for a few seconds.
  void FillDisk();
  // The log's writes take much longer.
  void SlowDownDisk(Millis duration) { disk_slow_until_ = world_.now() + duration; }
  // Has the process look at its clocks.
  void Wake();

  int rank() const { return rank_; }
  bool is_awake() const { return process_ && !process_->is_paused; }
  testing::SimulatedDisk& disk() { return disk_; }
  testing::ModelStore& index() { return index_; }
  // The first positions of the log's files.
  std::vector<LogPosition> SegmentsOnDisk();
  // Of those that work on the disk.
  std::uint64_t jobs_run() const { return jobs_run_; }

  std::function<void(core::Effect)> on_effect;
  // The host has ended the session's connection.
  std::function<void(SessionId)> on_hang_up;

 protected:
  virtual absl::StatusOr<std::unique_ptr<runtime::Engine>> Launch(runtime::Environment environment,
                                                                  const runtime::Options& options);
  // Null unless the process decides commands itself.
  virtual const runtime::Runtime* runtime() const;
  virtual bool is_node() const { return false; }
  virtual core::Moment moment() const { return world_.moment(); }
  // How long it takes until its steady clock has gone on by this much.
  virtual Millis TimeFor(Millis span) const { return span; }
  virtual void OnStepped() {}
  // Gives how long the process stays down.
  virtual Millis OnExit() { return world_.random.UpTo(200ms); }
  // Follows OnExit().
  virtual void OnDown(bool /*lost_power*/) {}
  // How much longer than a job's work the process waits for its end.
  virtual Millis TakeHoldUp() { return 0ms; }

  // Calls the process after `delay` and then steps it, unless it has ended by then.
  void Later(Millis delay, World::Event call) {
    Schedule(delay, std::move(call), /*with_step=*/true);
  }
  void ForgetOldIndex() { old_index_.clear(); }
  // Null while the process is down.
  runtime::Engine* engine() const { return process_ ? process_->engine.get() : nullptr; }

  World& world() const { return world_; }

 private:
  void Submit(runtime::Job job) override;
  void Deliver(core::Effect&& effect) override;
  void Sever(SessionId session, const std::string& reason) override;

  void Start();
  void Exit();
  void SetCapacity(std::uint64_t bytes);
  void EndCall(SessionId session, const v1::Reply* reply);
  void MeddleWithIndex();
  void OnFailure(const absl::Status& failure);
  void HangUp(SessionId session);
  void RunNextJob(runtime::Lane lane);
  // Runs the event after `delay` or at the end of a pause, unless the process has ended by then.
  void Schedule(Millis delay, World::Event event, bool with_step = false);
  void RunOnceAwake(World::Event&& event, bool with_step);
  // Now, or when the pause ends.
  void OnceAwake(World::Event event) { RunOnceAwake(std::move(event), /*with_step=*/false); }
  void StepSoon();
  void Step();
  void WakeAt(core::Deadline deadline);
  void SetTime();
  void WatchReserve();
  Millis JobTime();

  World& world_;
  Model& model_;
  const int rank_;
  testing::SimulatedDisk disk_;
  testing::ModelStore index_;
  std::map<std::string, std::string> old_index_;
  std::uint64_t sessions_opened_ = 0;
  std::uint64_t jobs_run_ = 0;
  std::uint64_t exits_ = 0;
  std::uint64_t capacity_ = 0;
  int holds_ = 0;
  bool start_is_held_ = false;
  Millis disk_slow_until_{};
  std::map<SessionId, ReplyHandler> calls_;

  // What a crash takes with it.
  struct Process {
    std::unique_ptr<runtime::Engine> engine;
    std::map<runtime::Lane, std::deque<runtime::Job>> lanes;
    // With the time of their opening.
    std::map<SessionId, Millis> sessions;
    std::vector<World::Event> put_off;
    core::Deadline wake = core::kNever;
    bool step_is_due = false;
    bool is_stepping = false;
    bool is_draining = false;
    bool is_paused = false;
    // It has led, or the disk was filled while it had a write under way.
    bool may_hit_full_disk = false;
  };
  std::optional<Process> process_;
};

using Hosts = std::vector<Host*>;

}  // namespace escrow::sim
