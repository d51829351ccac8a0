// The real runtime on a simulated disk, with one session and every job done at once.
#pragma once

#include <string>
#include <vector>

#include "test-kit/src/inline_host.h"

namespace escrow::fuzz {

v1::ClientFrame FrameFromText(const std::string& commands);

class InlineBroker final : public testing::InlineHost {
 public:
  InlineBroker();

  // Recovers from `disk` and `store`, and opens the session.
  absl::Status Start();
  // Leaves a producer, a pending, a committed and a rolled back transaction, and open leases. The
  // ids and receipts, which are the same every time, are in `replies`.
  void Populate();

  void Execute(v1::ClientFrame frame);
  void Advance(core::Millis duration);
  // Ends the pulls that wait.
  void EndInput();
  std::size_t undecided() const { return broker->state().transactions.by_serial().size(); }

  std::vector<v1::Reply> replies;

 private:
  void OnEffect(core::Effect effect) override;
  void SettleUnharmed();
};

}  // namespace escrow::fuzz
