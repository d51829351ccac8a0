#include "broker/runtime/runtime.h"

#include <algorithm>

#include "broker/runtime/commentary.h"
#include "broker/runtime/indexing.h"
#include "broker/runtime/loading.h"
#include "common/status_macros.h"

namespace escrow::runtime {
namespace {

constexpr std::size_t kFullBatch = 8 * kMiB;
// How far back from the end of the log the page cache is trusted to reach.
constexpr std::uint64_t kWarmBytes = 64 * kMiB;
// The index may fall this far behind before new work has to wait for it.
constexpr std::size_t kMaxUnwrittenIndexEntries = 2'000'000;
// Checkpoints take at most one part in this many of the log.
constexpr std::uint64_t kLogPerCheckpointByte = 5;

}  // namespace

absl::StatusOr<std::unique_ptr<Runtime>> Runtime::Recover(Surroundings surroundings,
                                                          const Options& options,
                                                          core::Moment now) {
  ESCROW_ASSIGN_OR_RETURN(
      RecoveredLog recovered,
      RecoverLogAndIndex(surroundings.files, surroundings.index_store, options.log, now.wall_ms));
  std::unique_ptr<Runtime> runtime(new Runtime(surroundings, options, std::move(recovered)));
  runtime->SetTime(now);
  ESCROW_RETURN_IF_ERROR(ReplayLog(*runtime->log_, runtime->checkpoint_position_, runtime->core_));
  return runtime;
}

Runtime::Runtime(Surroundings surroundings, const Options& options, RecoveredLog recovered)
    : surroundings_(surroundings),
      options_(options),
      log_(std::move(recovered.log)),
      index_(surroundings.index_store),
      commits_(*log_, surroundings.executor, [this](Effect effect) { Release(std::move(effect)); }),
      index_writer_(index_, surroundings.index_store, surroundings.executor, recovered.mark,
                    options.index_period),
      history_(index_, *log_, commits_),
      core_(options.core, *this, history_, ~options.log.seed),
      checkpoint_position_(recovered.mark.checkpoint) {}

void Runtime::SetTime(core::Moment now) {
  now_ = now;
  core_.SetTime(now);
}

void Runtime::Step() {
  core_.Tick();
  if (!commits_.is_writing()) AdvanceCheckpoint();
  commits_.Write(now_.wall_ms);
  if (draining_) index_writer_.Hurry();
  index_writer_.Step(commits_, checkpoint_position_, now_.steady);
  core_.RefuseNewWork(NewWorkRefusal());
  if (IsSettled()) commits_.ReleaseMemory();
}

core::Deadline Runtime::NextDeadline() const {
  return std::min(core_.NextDeadline(), index_writer_.NextDeadline());
}

void Runtime::AdvanceCheckpoint() {
  if (!checkpoint_) {
    const std::uint64_t period =
        std::max(options_.checkpoint_every, checkpoint_bytes_ * kLogPerCheckpointByte);
    if (draining_ || commits_.written() - checkpoint_position_ < period) return;
    checkpoint_.emplace(commits_.open_position());
    checkpoint_bytes_ = 0;
  }
  const LogPosition before = commits_.written();
  core_.Continue(*checkpoint_);
  checkpoint_bytes_ += commits_.written() - before;
  if (!checkpoint_->done()) return;
  checkpoint_position_ = checkpoint_->position();
  checkpoint_.reset();
}

core::Refusal Runtime::NewWorkRefusal() const {
  if (draining_) return core::Refuse(v1::Error::RETRY_LATER, "the broker is shutting down");
  if (index_.unfrozen_entries() > kMaxUnwrittenIndexEntries) {
    return core::Refuse(v1::Error::RETRY_LATER, "the broker's index has fallen behind; send less");
  }
  return core::kAccepted;
}

Extent Runtime::WriteBody(const v1::StoredMessage& message) {
  return commits_.Add(storage::ItemKind::kBody, message);
}

void Runtime::WriteRecord(const v1::records::Record& record) {
  IndexRecord(record, commits_.Add(storage::ItemKind::kRecord, record), index_);
  Comment(record);
}

void Runtime::Release(Effect effect) {
  if (effect.to_load.empty()) {
    surroundings_.outlet.Deliver(std::move(effect));
    return;
  }
  const LogPosition oldest = std::ranges::min(effect.to_load, {}, &Extent::position).position;
  Lane lane = commits_.durable() - oldest <= kWarmBytes ? Lane::kWarmRead : Lane::kColdRead;
  if (std::holds_alternative<v1::Check>(effect.message)) lane = Lane::kCheck;

  struct Load {
    storage::PinnedItems items;
    Effect effect;
    absl::Status result;
  };
  auto load = std::make_shared<Load>(Load{log_->Pin(effect.to_load), std::move(effect)});
  surroundings_.executor.Submit(
      {.lane = lane,
       .bytes = load->effect.charged_bytes,
       .work = [load] { load->result = LoadMessages(load->items, load->effect); },
       .then =
           [this, load] {
             if (load->result.ok()) {
               surroundings_.outlet.Deliver(std::move(load->effect));
             } else {
               core_.OnUnreadable(load->effect, load->result);
             }
           }});
}

void Runtime::OpenSession(SessionId session, std::string address) {
  core_.OpenSession(session, std::move(address));
}

bool Runtime::HasRoom(SessionId session) {
  return commits_.open_bytes() < kFullBatch && !core_.IsClogged(session);
}

void Runtime::Execute(SessionId session, v1::Command& command) { core_.Execute(session, command); }

void Runtime::Sent(SessionId session, std::size_t charged_bytes) {
  core_.Sent(session, charged_bytes);
}

void Runtime::EndInput(SessionId session) { core_.EndInput(session); }

void Runtime::CloseSession(SessionId session) { core_.CloseSession(session); }

void Runtime::Drain() {
  draining_ = true;
  core_.Drain();
  core_.RefuseNewWork(NewWorkRefusal());
}

bool Runtime::IsSettled() const { return index_writer_.stored().covered == commits_.written(); }

absl::Status Runtime::index_failure() const {
  return history_.index_failure().ok() ? index_writer_.failure() : history_.index_failure();
}

}  // namespace escrow::runtime
