#include "tests/sim/host.h"

namespace escrow::sim {

Host::Host(World& world, Model& model) : world_(world), model_(model), disk_(world.random.Next()) {
  disk_.set_capacity(world.scenario.disk_capacity);
  world_.After(0ms, [this] { Start(); });
}

void Host::Start() {
  if (world_.stormy && world_.random.Percent(25)) disk_.FailAfter(world_.random.Between(0, 10));
  runtime::Options options = world_.scenario.broker;
  options.log.seed = world_.random.Next();
  process_ = Process{};
  auto runtime = runtime::Runtime::Recover({disk_, index_, *this, *this}, options, world_.moment());
  if (!runtime.ok()) {
    world_.Count("crash in recovery");
    return OnDiskFailure(runtime.status());
  }
  world_.Count("start");
  process_->runtime = *std::move(runtime);
  model_.OnStart();
  SetTime();
  Step();
}

void Host::OnDiskFailure(const absl::Status& failure) {
  world_.Trace(failure.ToString());
  if (absl::IsResourceExhausted(failure)) {
    world_.Require(reserve_was_taken_, "promise 8: the broker has used up its own reserve");
    world_.Count("write to a full disk");
    // It takes an operator to make room.
    disk_.set_capacity(kRoomyDisk);
  } else {
    world_.Require(absl::IsUnavailable(failure), "the broker gave up: ", failure.ToString());
    world_.Count("failed write or sync");
  }
  Crash();
}

void Host::Crash() {
  if (!process_) return;
  if (process_->runtime && (!process_->lanes[runtime::Lane::kColdRead].empty() ||
                            process_->runtime->state().floor > SegmentsOnDisk().front())) {
    world_.Count("crash in retention");
  }
  Exit();
  if (world_.random.Percent(35)) return world_.Count("crash that keeps the page cache");
  world_.Count("power cut");
  disk_.CutPower(world_.random.OneOf({0.0, 0.5, 0.9}));
}

void Host::ShutDown() {
  if (!process_) return;
  SetTime();
  process_->is_draining = true;
  process_->runtime->Drain();
  StepSoon();
}

void Host::LoseDiskBut(std::uint64_t bytes) {
  reserve_was_taken_ |= bytes < world_.scenario.broker.retention.disk_reserve;
  disk_.set_capacity(disk_.used_bytes() + bytes);
}

void Host::Exit() {
  ++exits_;
  process_.reset();
  disk_.Heal();
  index_.writes_fail = false;
  MeddleWithIndex();
  on_exit();
  world_.After(world_.random.UpTo(200ms), [this] { Start(); });
}

void Host::MeddleWithIndex() {
  if (world_.random.Percent(10)) {
    world_.Count("lost index");
    index_.rows.clear();
  } else if (!old_index_.empty() && world_.random.Percent(15)) {
    world_.Count("outdated index");
    index_.rows = old_index_;
  } else if (world_.random.Percent(40)) {
    old_index_ = index_.rows;
  }
}

std::vector<LogPosition> Host::SegmentsOnDisk() {
  std::vector<LogPosition> bases;
  const std::vector<std::string> names = *disk_.List(world_.scenario.broker.log.directory);
  for (const std::string& name : names) {
    if (name.ends_with(".log")) bases.push_back(LogPosition{std::stoull(name)});
  }
  return bases;
}

std::optional<SessionId> Host::OpenSession() {
  if (!process_ || process_->is_draining) return std::nullopt;
  const SessionId session{++last_session_};
  process_->sessions.insert(session);
  process_->runtime->OpenSession(session, absl::StrCat("client", last_session_),
                                 /*principal=*/nullptr);
  return session;
}

void Host::Execute(SessionId session, v1::Command command) {
  if (!process_ || !process_->sessions.contains(session)) return;
  if (!process_->runtime->HasRoom(session)) {
    return Later(1ms, [=, this] { Execute(session, command); });
  }
  SetTime();
  model_.OnCommand(session, command);
  process_->runtime->Execute(session, command);
  StepSoon();
}

void Host::Sent(SessionId session, std::size_t charged_bytes) {
  if (!process_ || !process_->sessions.contains(session)) return;
  process_->runtime->Sent(session, charged_bytes);
  StepSoon();
}

void Host::CloseSession(SessionId session) {
  if (!process_ || process_->sessions.erase(session) == 0) return;
  SetTime();
  process_->runtime->CloseSession(session);
  StepSoon();
}

void Host::Deliver(core::Effect effect) {
  std::visit([&](const auto& message) { model_.On(effect.session, message); }, effect.message);
  on_effect(std::move(effect));
}

void Host::Submit(runtime::Job job) {
  const runtime::Lane lane = job.lane;
  // Of the runtime's own accord, only retention reads old messages.
  if (process_->is_stepping && lane == runtime::Lane::kColdRead && job.bytes > 0) {
    world_.Count("move");
  }
  std::deque<runtime::Job>& queue = process_->lanes[lane];
  queue.push_back(std::move(job));
  if (queue.size() == 1) RunNextJob(lane);
}

// A job's work and its `then` are separate events, so anything can come between them.
void Host::RunNextJob(runtime::Lane lane) {
  world_.After(JobTime(), [this, lane, life = exits_] {
    if (life != exits_) return;
    ++jobs_run_;
    process_->lanes[lane].front().work();
    Later(JobTime(), [this, lane] {
      std::deque<runtime::Job>& queue = process_->lanes[lane];
      runtime::Job job = std::move(queue.front());
      queue.pop_front();
      if (!queue.empty()) RunNextJob(lane);
      job.then();
    });
  });
}

Millis Host::JobTime() {
  if (!world_.stormy) return world_.random.UpTo(1ms);
  const bool stalls = world_.random.Percent(1);
  return world_.random.UpTo(world_.scenario.job_time * (stalls ? 20 : 1));
}

void Host::Later(Millis delay, World::Event call) {
  world_.After(delay, [this, life = exits_, call = std::move(call)]() mutable {
    if (life != exits_) return;
    SetTime();
    call();
    Step();
  });
}

void Host::Wake() {
  if (process_) StepSoon();
}

// What else arrives in the same instant shares the step.
void Host::StepSoon() {
  if (std::exchange(process_->step_is_due, true)) return;
  Later(0ms, [this] { process_->step_is_due = false; });
}

void Host::SetTime() {
  model_.OnFreeBytes(*disk_.FreeBytes(""));
  process_->runtime->SetTime(world_.moment());
}

void Host::Step() {
  runtime::Runtime& runtime = *process_->runtime;
  const core::Deadline now = world_.moment().steady;
  const LogPosition floor = runtime.state().floor;
  if (runtime.NextCheckDue() <= now) runtime.StartDueChecks();
  process_->is_stepping = true;
  runtime.Step();
  process_->is_stepping = false;
  if (runtime.state().floor > floor) world_.Count("trim");

  absl::Status failure = runtime.log_failure();
  failure.Update(runtime.index_failure());
  if (!failure.ok()) return OnDiskFailure(failure);
  if (process_->is_draining && runtime.IsSettled()) {
    if (failure = runtime.Close(); !failure.ok()) return OnDiskFailure(failure);
    world_.Count("orderly stop");
    return Exit();
  }
  const core::Deadline next = std::min(runtime.NextDeadline(), runtime.NextCheckDue());
  world_.Require(next > now, "a deadline that has passed would make the host spin");
  WakeAt(next);
}

void Host::WakeAt(core::Deadline deadline) {
  const core::Deadline now = world_.moment().steady;
  if (deadline == core::kNever || (process_->wake > now && process_->wake <= deadline)) return;
  process_->wake = deadline;
  world_.After(deadline - now, [this, deadline, life = exits_] {
    if (life == exits_ && process_->wake == deadline) StepSoon();
  });
}

}  // namespace escrow::sim
