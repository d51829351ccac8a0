#include "tests/sim/host.h"

#include "absl/strings/match.h"
#include "common/status_macros.h"

namespace escrow::sim {
namespace {

// A node that is told to stop has to be gone by then, pauses included.
constexpr Millis kTimeToStop = 1min;

bool WaitsForMending(const v1::Error& error) {
  return error.code() == v1::Error::RETRY_LATER &&
         (absl::StrContains(error.message(), "is being mended") ||
          absl::StrContains(error.message(), "may have it whole"));
}

}  // namespace

Host::Host(World& world, Model& model, int rank)
    : world_(world), model_(model), rank_(rank), disk_(world.random.Next()) {
  SetCapacity(world.scenario.disk_capacity);
  world_.After(0ms, [this] { Start(); });
}

absl::StatusOr<std::unique_ptr<runtime::Engine>> Host::Launch(runtime::Environment environment,
                                                              const runtime::Options& options) {
  ESCROW_ASSIGN_OR_RETURN(auto runtime, runtime::Runtime::Recover(environment, options, moment()));
  model_.OnStart();
  return runtime;
}

const runtime::Runtime* Host::runtime() const { return static_cast<runtime::Runtime*>(engine()); }

void Host::LetStart() {
  if (--holds_ == 0 && start_is_held_) Start();
}

void Host::Start() {
  start_is_held_ = holds_ > 0;
  if (start_is_held_) return;
  if (world_.stormy && world_.random.Percent(world_.scenario.failing_starts)) {
    disk_.FailAfter(world_.random.Between(0, 10));
  }
  runtime::Options options = world_.scenario.broker;
  options.retention.size = world_.retention_size;
  options.log.seed = world_.random.Next();
  // As opening the data directory does.
  disk_.SetBallast("", 0).IgnoreError();
  process_ = Process{};
  auto engine = Launch({disk_, index_, *this, *this}, options);
  if (!engine.ok()) {
    world_.Count("crash in recovery");
    return OnFailure(engine.status());
  }
  world_.Count("start");
  process_->engine = *std::move(engine);
  SetTime();
  Step();
}

void Host::OnFailure(const absl::Status& failure) {
  world_.Trace(failure.ToString());
  if (absl::IsResourceExhausted(failure)) {
    world_.Require(world_.reserve_was_taken, "promise 8: the broker has used up its own reserve");
    world_.Require(engine() == nullptr || process_->may_hit_full_disk,
                   "a full disk has ended a follower");
    world_.Count("write to a full disk");
    // It takes an operator to make room.
    SetCapacity(kRoomyDisk);
  } else if (world_.scenario.removes_nodes &&
             absl::StrContains(failure.message(), "has been removed")) {
    world_.Count("removed node");
  } else {
    world_.Require(absl::StrContains(failure.message(), "the simulated"),
                   "the broker gave up: ", failure.ToString());
    world_.Count("failed write or sync");
  }
  Crash();
}

void Host::Crash() {
  if (!process_) return;
  if (runtime() != nullptr && (!process_->lanes[runtime::Lane::kColdRead].empty() ||
                               runtime()->state().floor > SegmentsOnDisk().front())) {
    world_.Count("crash in retention");
  }
  Exit();
  const bool loses_power = !world_.random.Percent(35);
  world_.Count(loses_power ? "power cut" : "crash that keeps the page cache");
  if (loses_power) disk_.CutPower(world_.random.OneOf({0.0, 0.5, 0.9}));
  OnDown(loses_power);
}

void Host::Kill() {
  if (!process_) return;
  Exit();
  OnDown(/*lost_power=*/false);
}

void Host::CutPower(double survival) {
  if (!process_) return;
  Exit();
  disk_.CutPower(survival);
  OnDown(/*lost_power=*/true);
}

void Host::ShutDown() {
  OnceAwake([this] {
    if (std::exchange(process_->is_draining, true)) return;
    SetTime();
    engine()->Drain();
    StepSoon();
    if (!is_node()) return;
    Later(world_.random.UpTo(1500ms), [this] {
      while (!process_->sessions.empty()) HangUp(process_->sessions.begin()->first);
    });
    Schedule(kTimeToStop, [this] { world_.Fail(absl::StrCat("node ", rank_, " does not stop")); });
  });
}

void Host::Pause(Millis duration) {
  if (!process_ || std::exchange(process_->is_paused, true)) return;
  world_.After(duration, [this, life = exits_] {
    if (life != exits_) return;
    process_->is_paused = false;
    for (World::Event& event : std::exchange(process_->put_off, {})) {
      if (life == exits_) event();
    }
  });
}

void Host::LoseDiskBut(std::uint64_t bytes) {
  // What the broker has accepted and not yet written comes out of what is left.
  std::uint64_t accepted = runtime() != nullptr ? runtime()->commits().open_bytes() : 0;
  if (process_) {
    for (const runtime::Job& job : process_->lanes[runtime::Lane::kLog]) {
      if (job.work) accepted += job.bytes;
      process_->may_hit_full_disk = true;
    }
  }
  world_.Trace("the disk has ", bytes, " bytes left, and ", accepted, " are on their way to it");
  world_.reserve_was_taken |= bytes < accepted + world_.scenario.broker.retention.disk_reserve;
  SetCapacity(disk_.used_bytes() + bytes);
}

void Host::SetCapacity(std::uint64_t bytes) {
  capacity_ = bytes;
  disk_.set_capacity(bytes);
}

// FillDisk() may have made a small disk larger, and shrinking it now would take from the reserve.
void Host::GiveDiskBack() {
  SetCapacity(
      std::max({capacity_, world_.scenario.disk_capacity, disk_.used_bytes() + (32 * kKiB)}));
}

void Host::FillDisk() {
  world_.Count("disk filled");
  LoseDiskBut(world_.random.OneOf({0, 1, 3, 24, 48, 48, 72, 72}) * kKiB);
  world_.After(world_.random.UpTo(4s), [this] { GiveDiskBack(); });
}

void Host::Exit() {
  ++exits_;
  const std::map<SessionId, Millis> sessions = std::exchange(process_->sessions, {});
  process_->engine.reset();
  process_.reset();
  disk_.Heal();
  index_.writes_fail = false;
  if (index_.is_full) world_.Count("exit while the index has no room");
  MeddleWithIndex();
  for (const auto& [session, opened_at] : sessions) on_hang_up(session);
  while (!calls_.empty()) EndCall(calls_.begin()->first, nullptr);
  world_.After(OnExit(), [this] { Start(); });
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
  const SessionId session{(++sessions_opened_ * world_.scenario.nodes) + rank_};
  process_->sessions.emplace(session, world_.now());
  OnceAwake([=, this] {
    engine()->OpenSession(session, absl::StrCat("client", core::Raw(session)), nullptr);
  });
  return session;
}

void Host::Execute(SessionId session, v1::Command command) {
  OnceAwake([=, this, command = std::move(command)]() mutable {
    if (!process_->sessions.contains(session)) return;
    if (!engine()->HasRoom(session)) return Later(1ms, [=, this] { Execute(session, command); });
    SetTime();
    model_.OnCommand(session, command);
    engine()->Execute(session, command);
    WatchReserve();
    StepSoon();
  });
}

void Host::Call(v1::Command command, Millis patience, ReplyHandler then) {
  const std::optional<SessionId> session = OpenSession();
  if (!session) return world_.After(0ms, [then = std::move(then)] { then(nullptr); });
  calls_[*session] = std::move(then);
  world_.After(patience, [this, session] { EndCall(*session, nullptr); });
  Execute(*session, std::move(command));
}

void Host::EndCall(SessionId session, const v1::Reply* reply) {
  auto call = calls_.extract(session);
  if (call.empty()) return;
  world_.After(0ms, [this, session, then = std::move(call.mapped()),
                     copy = reply != nullptr ? std::optional(*reply) : std::nullopt] {
    CloseSession(session);
    then(copy ? &*copy : nullptr);
  });
}

void Host::Sent(SessionId session, std::size_t charged_bytes) {
  OnceAwake([=, this] {
    if (!process_->sessions.contains(session)) return;
    engine()->Sent(session, charged_bytes);
    StepSoon();
  });
}

void Host::CloseSession(SessionId session) {
  OnceAwake([=, this] {
    if (process_->sessions.erase(session) == 0) return;
    SetTime();
    engine()->CloseSession(session);
    StepSoon();
  });
}

void Host::Deliver(core::Effect&& effect) {
  if (engine() == nullptr) return;
  // Of what a node answers in the leader's place, a client repeats all but new work.
  const auto* reply = std::get_if<v1::Reply>(&effect.message);
  if (reply != nullptr) EndCall(effect.session, reply);
  if (reply != nullptr && effect.charged_bytes == 0 && !model_.OnTurnedAway(effect.session, *reply))
    return;
  // Out of its reserve, a broker turns away even decisions and acks. A simulated client repeats
  // those only on a new connection.
  const auto open = process_->sessions.find(effect.session);
  const Millis opened_at = open != process_->sessions.end() ? open->second : 0ms;
  if (reply != nullptr && reply->error().code() == v1::Error::RETRY_LATER &&
      world_.out_of_reserve_at >= opened_at && !model_.OnTurnedAway(effect.session, *reply)) {
    world_.Count("refusal on a full disk");
    return HangUp(effect.session);
  }
  if (reply != nullptr && world_.scenario.rots && WaitsForMending(reply->error()) &&
      !model_.OnTurnedAway(effect.session, *reply)) {
    world_.Count("call that has to wait for mending");
    return HangUp(effect.session);
  }
  std::visit([&](const auto& message) { model_.On(effect.session, message); }, effect.message);
  on_effect(std::move(effect));
}

void Host::Sever(SessionId session, const std::string& reason) {
  if (engine() == nullptr) return;
  world_.Count("severed session");
  world_.Trace("client", core::Raw(session), " is severed: ", reason);
  HangUp(session);
}

void Host::HangUp(SessionId session) {
  if (process_->sessions.erase(session) == 0) return;
  on_hang_up(session);
  Later(0ms, [=, this] { engine()->CloseSession(session); });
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
  const bool is_slow = lane == runtime::Lane::kLog && world_.now() < disk_slow_until_;
  Schedule(is_slow ? world_.random.UpTo(400ms) : JobTime(), [this, lane] {
    if (lane != runtime::Lane::kRegistry) ++jobs_run_;
    std::exchange(process_->lanes[lane].front().work, nullptr)();
    Later(JobTime() + TakeHoldUp(), [this, lane] {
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

void Host::Schedule(Millis delay, World::Event event, bool with_step) {
  world_.After(delay, [this, life = exits_, event = std::move(event), with_step]() mutable {
    if (life == exits_) RunOnceAwake(std::move(event), with_step);
  });
}

void Host::RunOnceAwake(World::Event&& event, bool with_step) {
  if (!process_) return;
  if (process_->is_paused) {
    process_->put_off.emplace_back([this, event = std::move(event), with_step]() mutable {
      RunOnceAwake(std::move(event), with_step);
    });
    return;
  }
  if (with_step) SetTime();
  event();
  if (with_step) Step();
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
  // Adding up the files at each step is slow, and no run gets near the end of a roomy disk.
  model_.OnFreeBytes(capacity_ >= kRoomyDisk ? capacity_ / 2 : disk_.unused_bytes());
  engine()->SetTime(moment());
  WatchReserve();
}

void Host::WatchReserve() {
  if (runtime() == nullptr) return;
  process_->may_hit_full_disk = true;
  if (runtime()->disk_room() < core::DiskRoom::kOnlyToFreeSpace) return;
  world_.Require(world_.reserve_was_taken, "promise 8: the broker has used up its own reserve");
  world_.out_of_reserve_at = world_.now();
  // As after a failed write, it takes an operator to make room.
  if (!world_.stormy) SetCapacity(kRoomyDisk);
}

void Host::Step() {
  runtime::Engine& engine = *process_->engine;
  const core::Deadline now = moment().steady;
  const auto floor = [this] {
    return runtime() != nullptr ? runtime()->state().floor : LogPosition{};
  };
  const LogPosition floor_before = floor();
  if (engine.NextCheckDue() <= now) engine.StartDueChecks();
  process_->is_stepping = true;
  engine.Step();
  process_->is_stepping = false;
  if (floor() > floor_before) {
    ++world_.trims;
    world_.Count("trim");
  }
  WatchReserve();
  OnStepped();

  absl::Status failure = engine.log_failure();
  // A node that is of no more use still hands over.
  if (!is_node()) failure.Update(engine.failure());
  if (!failure.ok()) return OnFailure(failure);
  if (!engine.failure().ok()) ShutDown();
  if (process_->is_draining && engine.IsSettled()) {
    failure = engine.failure();
    failure.Update(engine.Close());
    if (!failure.ok()) return OnFailure(failure);
    world_.Count("orderly stop");
    return Kill();
  }
  const core::Deadline next = std::min(engine.NextDeadline(), engine.NextCheckDue());
  if (next > now) return WakeAt(next);
  // A node may ask for another step at once.
  world_.Require(is_node(), "a deadline that has passed would make the host spin");
  StepSoon();
}

void Host::WakeAt(core::Deadline deadline) {
  const core::Deadline now = moment().steady;
  if (deadline == core::kNever || (process_->wake > now && process_->wake <= deadline)) return;
  process_->wake = deadline;
  Schedule(TimeFor(deadline - now), [this, deadline] {
    if (process_->wake != deadline) return;
    process_->wake = core::kNever;
    if (!is_node()) return StepSoon();
    // Most of a cluster's events are these ticks.
    SetTime();
    Step();
  });
}

}  // namespace escrow::sim
