#include "broker/cluster/follower.h"

#include <glog/logging.h>

#include "common/status_macros.h"

namespace escrow::cluster {
namespace {

constexpr core::Millis kMeasurementPeriod(50);
// A new leader has at most about this much of the load left to replay.
constexpr core::Millis kReplayPeriod(100);

}  // namespace

void Follower::Follow(LinkId link, const peers::Greeting& greeting) {
  Disconnect("the leader has changed");
  LOG(INFO) << "Following " << greeting.from() << " in epoch " << greeting.epoch();
  link_ = link;
  greeting_ = greeting;
  heard_at_ = context_.awake;
  *resync_.emplace().mutable_greeting() = greeting;
  forwarder_.emplace(context_.links, link, context_.router);
}

void Follower::Disconnect(const std::string& reason) {
  if (!has_leader()) return;
  LOG(INFO) << "No longer following " << greeting_.from() << ": " << reason;
  context_.router.LoseRoute("this node has lost its leader: " + reason, context_.awake);
  peers::PeerMessage message;
  message.set_refusal(reason);
  context_.links.Send(link_, std::move(message));
  context_.links.Close(std::exchange(link_, LinkId::kNone));
  forwarder_.reset();
  report_.reset();
  unsaved_roster_.reset();
  resync_.reset();
  give_up_before_.reset();
  unwritten_.clear();
  is_matched_ = owes_ack_ = is_full_ = leader_is_short_ = false;
  durable_ = committed_ = {};
  round_ = 0;
  next_measurement_ = {};
}

void Follower::CopyAnew() {
  if (!has_leader()) return;
  LOG(WARNING) << "A part of the log cannot be mended, so all of it is copied anew";
  disowned_in_ = epoch();
  Disconnect("it needs a new copy of the log");
}

std::optional<Copies> Follower::copies() const {
  if (!is_matched_) return std::nullopt;
  return Copies{.term = {epoch(), link_},
                .committed = committed_,
                .peers = {{greeting_.from(), link_, durable_}}};
}

void Follower::OnMessage(peers::PeerMessage& message) {
  heard_at_ = context_.awake;
  if (message.has_append()) {
    OnAppend(*message.mutable_append());
  } else if (message.has_returned()) {
    forwarder_->OnReturn(*message.mutable_returned());
  } else if (message.has_report()) {
    report_ = std::move(*message.mutable_report());
    context_.last_outage = report_->outage();
    // Commands that went to a leader who never gets to serve would end in doubt, and not refused.
    if (report_->outage().empty()) context_.router.SetRoute(*forwarder_);
    if (unsaved_roster_) Note(*std::exchange(unsaved_roster_, std::nullopt));
    SendAck();
    forwarder_->Flush(/*heartbeat=*/true);
  } else if (message.has_rewind() || message.has_reseed()) {
    resync_ = std::move(message);
  }
}

void Follower::Note(peers::Digest roster) {
  const absl::Status saved = context_.identity.WriteUnder(roster);
  if (absl::IsResourceExhausted(saved)) {
    LOG_EVERY_T(WARNING, 60) << "This node falls behind the leader: " << saved.message();
    unsaved_roster_ = std::move(roster);
    return;
  }
  context_.failure.Update(saved);
  if (!saved.ok()) return;
  unsaved_roster_.reset();
  peers::PeerMessage message;
  message.set_noted(roster.lineage().serial());
  context_.links.Send(link_, std::move(message));
}

void Follower::OnAppend(peers::Append& append) {
  if (!std::exchange(is_matched_, true)) durable_ = context_.replica.end();
  round_ = append.round();
  leader_is_short_ = append.short_of_disk();
  committed_ = LogPosition{append.committed()};
  owes_ack_ = true;
  if (!append.has_batches()) return;
  peers::Batches& batches = *append.mutable_batches();
  storage::CopiedBatches& copy = unwritten_.emplace_back(storage::CopiedBatches{
      LogPosition{batches.position()}, batches.salt(), std::move(*batches.mutable_bytes())});
  if (batches.has_segment_created_at_ms())
    copy.segment_created_at_ms = batches.segment_created_at_ms();
}

void Follower::Step() {
  if (has_leader() && context_.awake - heard_at_ > context_.options.replica_timeout) {
    Disconnect("it has been silent for " + FormatDuration(context_.options.replica_timeout));
  }
  if (resync_ && context_.jobs.is_quiet()) Resync();
  if (!is_matched_) return;
  if (!is_writing_) Measure();
  if (!is_writing_ && !is_full_ && !unwritten_.empty()) Write();
  if (!is_writing_ && owes_ack_) SendAck();
  if (committed_ > LogPosition{} && durable_ >= committed_) context_.Trust();
  if (!is_replaying_) Replay();
}

void Follower::Flush() {
  if (forwarder_) forwarder_->Flush(/*heartbeat=*/false);
}

void Follower::Resync() {
  const peers::PeerMessage resync = *std::exchange(resync_, std::nullopt);
  if (resync.has_greeting()) return SendPosition();
  if (resync.has_reseed() && !Distrust()) return;
  context_.jobs.Run(
      runtime::Lane::kIndex, 0,
      [resync, &replica = context_.replica, log_id = greeting_.log_id(),
       now_ms = context_.now.wall_ms] {
        return resync.has_rewind() ? replica.Rewind(resync.rewind(), now_ms)
                                   : replica.Reseed(log_id, LogPosition{resync.reseed()}, now_ms);
      },
      [this, link = link_](const absl::Status& status) {
        const bool is_damaged = absl::IsDataLoss(status);
        if (!is_damaged) context_.NoteLogFailure(status);
        if (context_.replica.is_empty()) disowned_in_ = 0;
        context_.trusted &= !context_.replica.is_empty();
        replayed_ = indexed_ = {};
        context_.is_ready = context_.replica.is_ready();
        if (link != link_) return;
        if (is_damaged) return CopyAnew();
        status.ok() ? SendPosition() : Disconnect(std::string(status.message()));
      });
}

bool Follower::Distrust() {
  const absl::Status saved = context_.Distrust();
  if (!saved.ok()) Disconnect(absl::StrCat("it cannot begin a new log: ", saved.message()));
  return saved.ok();
}

void Follower::SendPosition() {
  const bool is_disowned = disowned_in_ == epoch();
  if ((is_disowned || context_.replica.is_empty()) && !Distrust()) return;
  peers::PeerMessage message;
  *message.mutable_position() = context_.PositionIn(greeting_.log_id());
  if (is_disowned) message.mutable_position()->Clear();
  context_.links.Send(link_, std::move(message));
}

// Each write is preceded by a measurement, so that the last of the disk is left for the rest.
void Follower::Measure() {
  if ((unwritten_.empty() || is_full_) && context_.now.steady < next_measurement_) return;
  next_measurement_ = context_.now.steady + kMeasurementPeriod;
  const std::size_t next = unwritten_.empty() ? 0 : unwritten_.front().bytes.size();
  context_.MeasureDisk(next);
  is_full_ = next > context_.room();
  if (is_full_) {
    LOG_EVERY_T(WARNING, 60)
        << "The disk is full, so this node falls behind the leader; free some space";
  }
}

void Follower::Write() {
  const LogPosition limit = unwritten_.front().position + context_.room();
  const auto frame = std::make_shared<std::vector<storage::CopiedBatches>>();
  do {
    frame->push_back(std::move(unwritten_.front()));
    unwritten_.pop_front();
  } while (!unwritten_.empty() && !unwritten_.front().segment_created_at_ms &&
           unwritten_.front().end() <= limit);
  is_writing_ = true;
  const std::size_t bytes = frame->back().end() - frame->front().position;
  context_.jobs.Run(
      runtime::Lane::kLog, bytes,
      [frame, log = context_.replica.log()] { return log->AppendCopies(*frame); },
      [this, frame, link = link_](const absl::Status& status) {
        is_writing_ = false;
        if (!absl::IsAborted(status)) context_.NoteLogFailure(status);
        if (link != link_) return;
        if (absl::IsResourceExhausted(status)) {
          LOG_EVERY_T(WARNING, 60) << "This node falls behind the leader: " << status.message();
          unwritten_.insert(unwritten_.begin(), std::make_move_iterator(frame->begin()),
                            std::make_move_iterator(frame->end()));
          is_full_ = true;
          next_measurement_ = context_.now.steady + kMeasurementPeriod;
          return;
        }
        if (!status.ok()) return Disconnect(std::string(status.message()));
        durable_ = context_.replica.end();
        SendAck();
      });
}

void Follower::SendAck() {
  owes_ack_ = false;
  peers::PeerMessage message;
  message.mutable_ack()->set_round(round_);
  message.mutable_ack()->set_durable(ToInteger(durable_));
  // It has measured since the logs were matched.
  if (next_measurement_ != core::Deadline{}) {
    peers::Ack::Disk& disk = *message.mutable_ack()->mutable_disk();
    disk.set_start(ToInteger(context_.replica.log()->start()));
    disk.set_room_until(ToInteger(context_.room_until));
  }
  context_.links.Send(link_, std::move(message));
}

void Follower::Replay() {
  const core::Moment now = context_.now;
  const LogPosition until = std::min(committed_, durable_);
  const bool is_short = leader_is_short_ || is_full_;
  const bool trims = now.steady >= next_indexing_ && (until > indexed_ || is_short);
  if (!trims && !give_up_before_ && (until <= replayed_ || now.steady < next_replay_)) return;
  is_replaying_ = true;
  context_.jobs.Run(
      runtime::Lane::kIndex, 0,
      [&replica = context_.replica, until, is_short, trims, now,
       start = std::exchange(give_up_before_, std::nullopt)]() -> absl::StatusOr<bool> {
        if (start) ESCROW_RETURN_IF_ERROR(replica.GiveUpBefore(*start));
        return trims ? replica.IndexAndTrim(until, is_short, now) : replica.Replay(until, now);
      },
      [this, until, trims](const absl::StatusOr<bool>& has_more) {
        is_replaying_ = false;
        const bool was_ready = std::exchange(context_.is_ready, context_.replica.is_ready());
        LOG_IF(INFO, context_.is_ready && !was_ready) << "Ready to lead: the state is in memory";
        if (!absl::IsResourceExhausted(has_more.status()) &&
            !storage::IsMendable(has_more.status()))
          context_.failure.Update(has_more.status());
        if (has_more.value_or(false)) return;
        if (has_more.ok()) replayed_ = until;
        next_replay_ = context_.now.steady + kReplayPeriod;
        if (!trims) return;
        if (has_more.ok()) indexed_ = until;
        next_indexing_ = context_.now.steady + context_.options.runtime.index_period;
      });
}

}  // namespace escrow::cluster
