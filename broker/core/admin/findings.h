// What is stuck, and what to do about it. Clients only show what these rules find.
#pragma once

#include "escrow/v1/admin.pb.h"

namespace escrow::core {

class Backlogs;
class Checkers;
class History;
class Rights;
class WaitReasons;
struct Moment;
struct State;
struct Timers;

// What the rules look at.
struct FindingSources {
  const State& state;
  History& history;
  const Moment& now;
  const Timers& timers;
  const Checkers& checkers;
  const WaitReasons& wait_reasons;
  Backlogs& backlogs;
};

// Adds to a status the findings that these rights may see. It examines up to twice
// `limits::kExaminedPerPage` transactions and 100 conflicts, and each group and branch once.
void AddFindings(const FindingSources& sources, const Rights& rights,
                 const v1::GetStatusRequest& request, v1::GetStatusResponse& status);

}  // namespace escrow::core
