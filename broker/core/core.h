// The broker's rules, free of gRPC, threads, files and clocks.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "broker/core/apply/apply.h"
#include "broker/core/apply/checkpoint.h"
#include "broker/core/retention/disk_room.h"
#include "broker/core/retention/liveness.h"
#include "broker/core/sessions.h"

namespace escrow::core {

struct Rules;

// Takes commands and the time; gives records and effects to its journal. The same calls with the
// same seed give the same results. For one thread.
class Core {
 public:
  // `machine` has had the whole log applied, and outlives the core. The seed makes ids, so it must
  // differ at every start.
  Core(const Config& config, Journal& journal, History& history, Storage& storage,
       StateMachine& machine, std::uint64_t seed);
  ~Core();

  // The time for the calls that follow.
  void SetTime(Moment now);

  // Before any command. It begins the waits that a restart begins anew, without a look at each
  // lease, transaction or held message. It may write records.
  void FinishRecovery();

  // Session ids are above 0 and never used twice.
  void OpenSession(SessionId session, std::string address, Principal principal);
  // Its waiting pulls end, and it is asked no more about a producer group that it has lost.
  void ChangePrincipal(SessionId session, Principal principal);
  // Each command gets one reply. The command may be left in any state.
  void Execute(SessionId session, v1::Command& command);
  // The session will send no more: its waiting pulls end, and it is asked no more checks.
  void EndInput(SessionId session);
  void CloseSession(SessionId session);
  // As if the broker were shutting down: its client's open work is left to go on.
  void DropSession(SessionId session);
  // An effect of an open session has left the broker; see Effect::charged_bytes.
  void Sent(SessionId session, std::size_t bytes);
  const Sessions& sessions() const;

  // Serves waiting pulls and does what is due. Call it after commands, and at NextDeadline().
  void Tick();
  Deadline NextDeadline() const;
  // The same for check-backs.
  void RunChecks();
  Deadline NextCheckDue();

  // A check could not be sent, because one of its messages cannot be read.
  void OnUnreadable(const Effect& check, const absl::Status& cause);
  // For each body of the job, who wants it.
  void OnFiltered(std::uint64_t ticket, const std::vector<WantedBy>& wanted);
  // Ends a call of Storage::ReadLog().
  void Answer(SessionId session, v1::Reply reply, Refusal refusal = kAccepted);

  // Has new sends, halves and topics refused like this, or accepted again. With `disk_is_full`, no
  // check is recorded or counted, so that an outage cannot use up the disk's reserve.
  void RefuseNewWork(Refusal refusal, bool disk_is_full);
  void SetDiskRoom(DiskRoom room);
  // Before a shutdown: ends every wait and asks no more checks.
  void Drain();

  // Writes the checkpoint's next record.
  void Continue(Checkpoint& checkpoint);
  RetentionRules& retention();

  const State& state() const;

 private:
  const std::unique_ptr<Rules> rules_;
};

}  // namespace escrow::core
