// The real runtime on a simulated disk, with every job done at once and a clock that is moved by
// hand.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "broker/runtime/runtime.h"
#include "test-kit/src/model_store.h"
#include "test-kit/src/simulated_disk.h"

namespace escrow::testing {

class InlineHost : private runtime::Executor, private runtime::EffectSink {
 public:
  // Throws the runtime away with its sessions, and recovers from `disk` and `store` with `options`.
  absl::Status Recover();
  // Does all that there is to do at the present time.
  void Settle();
  // Moves the clock to the next deadline, or to `end` if that is sooner, and settles.
  void StepToward(core::Deadline end);

  runtime::Options options{.log = {.directory = "log"}};
  SimulatedDisk disk;
  ModelStore store;
  core::Moment now{.wall_ms = 1'800'000'000'000, .steady = core::Deadline(std::chrono::hours(1))};
  std::unique_ptr<runtime::Runtime> broker;

 private:
  // Its session may have closed. If not, the effect is to be reported as sent.
  virtual void OnEffect(core::Effect effect) = 0;
  virtual void BeforeStep() {}

  void Submit(runtime::Job job) final { jobs_.push_back(std::move(job)); }
  void Deliver(core::Effect&& effect) final { effects_.push_back(std::move(effect)); }

  std::deque<runtime::Job> jobs_;
  std::vector<core::Effect> effects_;
};

}  // namespace escrow::testing
