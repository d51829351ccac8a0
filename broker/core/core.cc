#include "broker/core/core.h"

#include <algorithm>

#include "broker/core/access/conceal.h"
#include "broker/core/admin/audit.h"
#include "broker/core/commands.h"
#include "broker/core/delivery/rations.h"
#include "broker/core/rules.h"

namespace escrow::core {

namespace {

Refusal CheckInOrder(const v1::Command& command, const Session& caller, const Pressure& pressure) {
  if (command.after() == 0 || command.after() == caller.last_in_order) return kAccepted;
  // The cause says more than its consequence.
  const Refusal& cause = pressure.new_work_refusal;
  if (cause && cause->code() == v1::Error::RETRY_LATER) return cause;
  return Refuse(v1::Error::RETRY_LATER, "an earlier request was turned away; repeat that first");
}

Refusal CheckDiskRoom(DiskRoom room, DiskUse use) {
  if (room < DiskRoom::kOnlyToFreeSpace || use == DiskUse::kNothing ||
      (room == DiskRoom::kOnlyToFreeSpace && use == DiskUse::kFreesSpace)) {
    return kAccepted;
  }
  return RefuseFullDisk();
}

// Reaping frees space. But no owner could come back to a broker that is shutting down.
bool MayReap(const Pressure& pressure) {
  return pressure.disk_room < DiskRoom::kNone && !pressure.draining;
}

void EndWaits(Rules& rules, SessionId session) {
  rules.polls.EndWaits(session);
  rules.queue_pulls.EndWaits(session);
  rules.members.EndWaits(session);
}

Refusal RunCommand(Rules& rules, v1::Command& command, Call& call) {
  const CommandSpec& spec = SpecOf(command);
  const Principal& principal = call.caller.principal;
  ESCROW_RETURN_IF_REFUSED(CheckInOrder(command, call.caller, rules.pressure));
  if (principal != nullptr) {
    Authorizer key(rules.state, rules.history, principal);
    ESCROW_RETURN_IF_REFUSED(key.CheckNotRevoked());
    ESCROW_RETURN_IF_REFUSED(spec.right(key, command));
  }
  ESCROW_RETURN_IF_REFUSED(CheckDiskRoom(rules.pressure.disk_room, spec.disk_use));

  std::optional<v1::AuditEntry> action =
      spec.audit != nullptr ? spec.audit(command, principal) : std::nullopt;
  if (action) ESCROW_RETURN_IF_REFUSED(ValidateOperator(action->by(), action->reason()));
  const std::uint64_t written_before = rules.writer.records_written();
  ESCROW_RETURN_IF_REFUSED(spec.handler(rules, command, call));
  if (action && rules.writer.records_written() > written_before) {
    Audit(rules.writer, *std::move(action), call);
    rules.queue_pulls.WakeAll();
  }
  return kAccepted;
}

}  // namespace

Core::Core(const Config& config, Journal& journal, History& history, Storage& storage,
           StateMachine& machine, std::uint64_t seed)
    : rules_(new Rules{config, journal, history, storage, machine, seed}) {}

Core::~Core() = default;

void Core::SetTime(Moment now) { rules_->now = now; }

void Core::FinishRecovery() {
  rules_->checks.Start();
  rules_->attacher.Start();
  rules_->timers.delivery.Start(rules_->now.steady);
  for (auto& [id, activity] : rules_->timers.producers) activity.last_active = rules_->now.steady;
  if (state().paused.rewound()) rules_->timeouts.AbandonRewoundBranches();
}

void Core::OpenSession(SessionId session, std::string address, Principal principal) {
  rules_->sessions.Open(session, std::move(address), std::move(principal));
}

void Core::ChangePrincipal(SessionId session, Principal principal) {
  Session& changed = rules_->sessions.Get(session);
  changed.principal = std::move(principal);
  const Producer* producer = changed.producer ? state().FindProducer(*changed.producer) : nullptr;
  if (producer != nullptr && !Rights(changed.principal).Owns(producer->group)) {
    rules_->checks.OnSessionClosed(session);
  }
  EndWaits(*rules_, session);
  rules_->members.Expel(session, /*all=*/false);
  rules_->attacher.OnRightsChanged(session, changed.principal);
}

void Core::Execute(SessionId session, v1::Command& command) {
  Call call = rules_->sessions.StartCall(session, command.request_id());
  Refusal refusal = RunCommand(*rules_, command, call);
  if (command.has_after() && (!refusal || refusal->code() != v1::Error::RETRY_LATER)) {
    call.caller.last_in_order = command.request_id();
  }
  Conceal(state(), rules_->history, call.caller.principal, call.reply, refusal);
  rules_->checks.ForgetMootChecks();
  if (!call.deferred) rules_->sessions.Answer(std::move(call), std::move(refusal));
}

void Core::Answer(SessionId session, v1::Reply reply, Refusal refusal) {
  if (!rules_->sessions.IsOpen(session)) return;
  rules_->sessions.Answer({session, rules_->sessions.Get(session), std::move(reply)},
                          std::move(refusal));
}

void Core::EndInput(SessionId session) {
  rules_->consumers.OnHangUp(rules_->sessions.Get(session).connection, rules_->now.steady);
  EndWaits(*rules_, session);
  rules_->members.Expel(session, /*all=*/true);
  rules_->checks.OnSessionClosed(session);
}

void Core::CloseSession(SessionId session) {
  EndInput(session);
  rules_->registry.OnSessionClosed(session);
  rules_->leases.OnSessionClosed(session, /*by_broker=*/rules_->pressure.draining);
  rules_->attacher.OnSessionClosed(session);
  rules_->sessions.Close(session);
}

void Core::DropSession(SessionId session) {
  const bool was_draining = std::exchange(rules_->pressure.draining, true);
  CloseSession(session);
  rules_->pressure.draining = was_draining;
}

void Core::Sent(SessionId session, std::size_t bytes) {
  rules_->sessions.Discharge(session, bytes);
}

const Sessions& Core::sessions() const { return rules_->sessions; }

void Core::Tick() {
  if (MayReap(rules_->pressure)) rules_->reaper.Tick();
  if (rules_->pressure.disk_room < DiskRoom::kOnlyToFreeSpace) {
    rules_->registry.Tick();
    rules_->timeouts.AbortOverdue();
    rules_->releaser.ReleaseDue();
    rules_->retries.EndDueLeases();
  }
  if (rules_->pressure.disk_room < DiskRoom::kNone) rules_->expiry_sweep.Tick();
  // The two kinds of pulls take turns at the filter jobs that become free.
  if (rules_->queues_filter_next) rules_->queue_pulls.StartFilterJobs();
  rules_->polls.Tick();
  rules_->queue_pulls.Tick();
  rules_->members.Tick();
}

Deadline Core::NextDeadline() const {
  const Deadline sweep =
      rules_->pressure.disk_room < DiskRoom::kNone ? rules_->expiry_sweep.NextDeadline() : kNever;
  const Deadline reaping = MayReap(rules_->pressure) ? rules_->reaper.NextDeadline() : kNever;
  const Deadline waits = std::min({rules_->polls.NextDeadline(), rules_->queue_pulls.NextDeadline(),
                                   rules_->members.NextDeadline(), sweep, reaping});
  if (rules_->pressure.disk_room >= DiskRoom::kOnlyToFreeSpace) return waits;
  return std::min({rules_->registry.NextDeadline(), rules_->timeouts.NextAbort(),
                   rules_->releaser.NextRelease(), FirstDue(rules_->timers.delivery.alarms()),
                   waits});
}

void Core::RunChecks() { rules_->checks.Run(); }

Deadline Core::NextCheckDue() { return rules_->checks.NextDue(); }

void Core::OnUnreadable(const Effect& check, const absl::Status& cause) {
  if (!rules_->sessions.IsOpen(check.session)) return;
  Sent(check.session, check.charged_bytes);
  rules_->checks.OnUnreadable(
      check.session, *TransactionId::Parse(std::get<v1::Check>(check.message).id()), cause);
}

void Core::OnFiltered(std::uint64_t ticket, const std::vector<WantedBy>& wanted) {
  const bool is_by_queue = (ticket & kQueueTicketBit) != 0;
  rules_->pull_budget.OnJobEnded();
  rules_->queues_filter_next = !is_by_queue;
  is_by_queue ? rules_->queue_pulls.OnFiltered(ticket, wanted)
              : rules_->polls.OnFiltered(ticket, wanted);
}

void Core::RefuseNewWork(Refusal refusal, bool disk_is_full) {
  rules_->pressure.new_work_refusal = std::move(refusal);
  rules_->checks.SpareTheDisk(disk_is_full);
}

void Core::SetDiskRoom(DiskRoom room) {
  const DiskRoom before = std::exchange(rules_->pressure.disk_room, room);
  if (before == room) return;
  if (before == DiskRoom::kEnough) ++rules_->pressure.shortages;
  OnDiskRoomChanged(state(), rules_->pressure, rules_->timers, before);
}

void Core::Drain() {
  rules_->pressure.draining = true;
  rules_->polls.EndAllWaits();
  rules_->queue_pulls.EndAllWaits();
  rules_->members.EndAllWaits();
  rules_->checks.Stop();
}

void Core::Continue(Checkpoint& checkpoint) {
  // Its thousands of small parts are slow to take from a heap that a large state has fragmented.
  google::protobuf::Arena arena;
  auto& record = *records::Record::default_instance().New(&arena);
  checkpoint.Next(state(), rules_->timers, rules_->now, record);
  rules_->writer.Write(record);
}

RetentionRules& Core::retention() { return rules_->retention; }

const State& Core::state() const { return rules_->state; }

}  // namespace escrow::core
