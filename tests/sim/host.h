// The broker's machine: the real runtime on a simulated disk, with its threads played by events.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>

#include "broker/runtime/runtime.h"
#include "test-kit/src/model_store.h"
#include "test-kit/src/simulated_disk.h"
#include "tests/sim/model/model.h"
#include "tests/sim/world.h"

namespace escrow::sim {

// A process that ends is started again after a while. The model hears all that goes in and out.
class Host final : private runtime::Executor, private runtime::Outlet {
 public:
  Host(World& world, Model& model);

  // Nothing while the process is down.
  std::optional<SessionId> OpenSession();
  // These ignore a session that is no longer open.
  void Execute(SessionId session, v1::Command command);
  void Sent(SessionId session, std::size_t charged_bytes);
  void CloseSession(SessionId session);

  // Ends the process at once, with or without a power cut.
  void Crash();
  // Ends it as a signal would.
  void ShutDown();
  // Something else takes all but this much of the free space.
  void LoseDiskBut(std::uint64_t bytes);
  // Has the process look at its clocks.
  void Wake();

  testing::SimulatedDisk& disk() { return disk_; }
  testing::ModelStore& index() { return index_; }
  // The first positions of the log's files.
  std::vector<LogPosition> SegmentsOnDisk();
  std::uint64_t jobs_run() const { return jobs_run_; }

  std::function<void(core::Effect)> on_effect;
  std::function<void()> on_exit;

 private:
  void Submit(runtime::Job job) override;
  void Deliver(core::Effect effect) override;

  void Start();
  void Exit();
  void MeddleWithIndex();
  void OnDiskFailure(const absl::Status& failure);
  void RunNextJob(runtime::Lane lane);
  // Calls the runtime after `delay` and then steps it, unless the process has ended by then.
  void Later(Millis delay, World::Event call);
  void StepSoon();
  void Step();
  void WakeAt(core::Deadline deadline);
  void SetTime();
  Millis JobTime();

  World& world_;
  Model& model_;
  testing::SimulatedDisk disk_;
  testing::ModelStore index_;
  std::map<std::string, std::string> old_index_;
  std::uint64_t last_session_ = 0;
  std::uint64_t jobs_run_ = 0;
  std::uint64_t exits_ = 0;
  bool reserve_was_taken_ = false;

  // What a crash takes with it.
  struct Process {
    std::unique_ptr<runtime::Runtime> runtime;
    std::map<runtime::Lane, std::deque<runtime::Job>> lanes;
    std::set<SessionId> sessions;
    core::Deadline wake = core::kNever;
    bool step_is_due = false;
    bool is_stepping = false;
    bool is_draining = false;
  };
  std::optional<Process> process_;
};

}  // namespace escrow::sim
