#include "broker/cluster/follower.h"

#include <glog/logging.h>

namespace escrow::cluster {

void Follower::Follow(LinkId link, const peers::Greeting& greeting) {
  HangUp("the leader has changed");
  LOG(INFO) << "Following " << greeting.from() << " in epoch " << greeting.epoch();
  link_ = link;
  greeting_ = greeting;
  heard_at_ = premises_.awake;
  *order_.emplace().mutable_greeting() = greeting;
  uplink_.emplace(premises_.links, link, premises_.router);
}

void Follower::HangUp(const std::string& reason) {
  if (!has_leader()) return;
  LOG(INFO) << "No longer following " << greeting_.from() << ": " << reason;
  premises_.router.LoseRoute("this node has lost its leader: " + reason, premises_.awake);
  peers::Note note;
  note.set_refusal(reason);
  premises_.links.Send(link_, std::move(note));
  premises_.links.Close(std::exchange(link_, LinkId::kNone));
  uplink_.reset();
  report_.reset();
  order_.reset();
  unwritten_.clear();
  is_matched_ = owes_ack_ = false;
  durable_ = committed_ = {};
  round_ = 0;
}

void Follower::OnNote(peers::Note& note) {
  heard_at_ = premises_.awake;
  if (note.has_append()) {
    OnAppend(*note.mutable_append());
  } else if (note.has_returned()) {
    uplink_->OnReturn(*note.mutable_returned());
  } else if (note.has_report()) {
    report_ = std::move(*note.mutable_report());
    premises_.last_outage = report_->outage();
    // Commands that went to a leader who never gets to serve would end in doubt, and not refused.
    if (report_->outage().empty()) premises_.router.SetRoute(*uplink_);
    SendAck();
    uplink_->Flush(/*beat=*/true);
  } else if (note.has_rewind() || note.has_reseed()) {
    order_ = std::move(note);
  }
}

void Follower::OnAppend(peers::Append& append) {
  if (!std::exchange(is_matched_, true)) durable_ = premises_.replica.end();
  round_ = append.round();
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
  if (has_leader() && premises_.awake - heard_at_ > premises_.options.replica_timeout) {
    HangUp("it has been silent for " + FormatDuration(premises_.options.replica_timeout));
  }
  if (order_ && premises_.jobs.is_quiet()) Obey();
  if (!is_matched_) return;
  if (!is_writing_ && !unwritten_.empty()) Write();
  if (!is_writing_ && owes_ack_) SendAck();
  if (committed_ > LogPosition{} && durable_ >= committed_) premises_.trusted = true;
  if (!is_tidying_ && premises_.now.steady >= next_tidying_) Tidy();
}

void Follower::Flush() {
  if (uplink_) uplink_->Flush(/*beat=*/false);
}

void Follower::Obey() {
  const peers::Note order = *std::exchange(order_, std::nullopt);
  if (order.has_greeting()) return SendPosition();
  premises_.jobs.Run(
      runtime::Lane::kIndex, 0,
      [order, &replica = premises_.replica, log_id = greeting_.log_id(),
       now_ms = premises_.now.wall_ms] {
        return order.has_rewind() ? replica.Rewind(order.rewind(), now_ms)
                                  : replica.Reseed(log_id, LogPosition{order.reseed()}, now_ms);
      },
      [this, link = link_](const absl::Status& status) {
        premises_.log_failure.Update(status);
        premises_.trusted &= !premises_.replica.is_empty();
        tidied_ = {};
        if (status.ok() && link == link_) SendPosition();
      });
}

void Follower::SendPosition() {
  peers::Note note;
  *note.mutable_position() = premises_.replica.PositionIn(greeting_.log_id());
  note.mutable_position()->set_trusted(premises_.trusted);
  premises_.links.Send(link_, std::move(note));
}

void Follower::Write() {
  std::vector<storage::CopiedBatches> frame;
  do {
    frame.push_back(std::move(unwritten_.front()));
    unwritten_.pop_front();
  } while (!unwritten_.empty() && !unwritten_.front().segment_created_at_ms);
  is_writing_ = true;
  const std::size_t bytes = frame.back().end() - frame.front().position;
  premises_.jobs.Run(
      runtime::Lane::kLog, bytes,
      [frame = std::move(frame), log = premises_.replica.log()] {
        return log->AppendCopies(frame);
      },
      [this, link = link_](const absl::Status& status) {
        is_writing_ = false;
        if (!absl::IsAborted(status)) premises_.log_failure.Update(status);
        if (link != link_) return;
        if (!status.ok()) return HangUp(std::string(status.message()));
        durable_ = premises_.replica.end();
        SendAck();
      });
}

void Follower::SendAck() {
  owes_ack_ = false;
  peers::Note note;
  note.mutable_ack()->set_round(round_);
  note.mutable_ack()->set_durable(ToInteger(durable_));
  premises_.links.Send(link_, std::move(note));
}

void Follower::Tidy() {
  const LogPosition until = std::min(committed_, durable_);
  if (until <= tidied_) return;
  is_tidying_ = true;
  premises_.jobs.Run(
      runtime::Lane::kIndex, 0,
      [&replica = premises_.replica, until] { return replica.Tidy(until); },
      [this, until](const absl::StatusOr<bool>& has_more) {
        is_tidying_ = false;
        premises_.failure.Update(has_more.status());
        if (has_more.value_or(false)) return;
        tidied_ = until;
        next_tidying_ = premises_.now.steady + premises_.options.runtime.index_period;
      });
}

}  // namespace escrow::cluster
