// The real runtime on a simulated disk, with one session and every job done at once.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "broker/runtime/runtime.h"
#include "tests/fakes/model_store.h"
#include "tests/fakes/simulated_disk.h"

namespace escrow::fuzz {

v1::ClientFrame FrameFromText(const std::string& commands);

class InlineBroker final : private runtime::Executor, private runtime::Outlet {
 public:
  InlineBroker();

  // Recovers from `disk` and `index`, and opens the session.
  absl::Status Start();
  // Leaves a producer, a pending, a committed and a rolled back transaction, and open leases. The
  // ids and receipts, which are the same every time, are in `replies`.
  void Populate();

  void Execute(v1::ClientFrame frame);
  void Advance(core::Millis duration);
  // Ends the pulls that wait.
  void EndInput();
  std::size_t undecided() const { return runtime_->state().transactions.by_serial().size(); }

  runtime::Options options;
  testing::SimulatedDisk disk;
  testing::ModelStore index;
  std::vector<v1::Reply> replies;

 private:
  void Submit(runtime::Job job) override { jobs_.push_back(std::move(job)); }
  void Deliver(core::Effect effect) override { effects_.push_back(std::move(effect)); }
  void Settle();

  core::Moment now_{.wall_ms = 1'800'000'000'000};
  std::unique_ptr<runtime::Runtime> runtime_;
  std::deque<runtime::Job> jobs_;
  std::vector<core::Effect> effects_;
};

}  // namespace escrow::fuzz
