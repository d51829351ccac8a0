#include "test-kit/src/inline_host.h"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "common/status_macros.h"

namespace escrow::testing {

absl::Status InlineHost::Recover() {
  jobs_.clear();
  effects_.clear();
  broker.reset();
  ++options.log.seed;
  ESCROW_ASSIGN_OR_RETURN(broker,
                          runtime::Runtime::Recover({disk, store, *this, *this}, options, now));
  return absl::OkStatus();
}

void InlineHost::Settle() {
  broker->SetTime(now);
  while (true) {
    for (core::Effect& effect : std::exchange(effects_, {})) OnEffect(std::move(effect));
    if (broker->NextCheckDue() <= now.steady) broker->StartDueChecks();
    BeforeStep();
    broker->Step();
    if (jobs_.empty() && effects_.empty() && broker->NextCheckDue() > now.steady) return;
    for (runtime::Job& job : std::exchange(jobs_, {})) {
      job.work();
      job.then();
    }
  }
}

void InlineHost::StepToward(core::Deadline end) {
  const core::Deadline next = std::min({end, broker->NextDeadline(), broker->NextCheckDue()});
  CHECK(next > now.steady) << "a deadline that has passed would make the host spin";
  now = {now.wall_ms + (next - now.steady).count(), next};
  Settle();
}

}  // namespace escrow::testing
