#include "broker/cluster/feed.h"

#include <glog/logging.h>

#include "broker/runtime/read_lane.h"

namespace escrow::cluster {
namespace {

constexpr core::Millis kRedialPause(200);
// A new leader does not wait longer for a node's first word, since the one it replaces is likely
// dead.
constexpr core::Millis kFirstWordTime(500);
constexpr std::size_t kBytesPerNote = kMiB;
constexpr std::uint64_t kUnackedBytes = 8 * kMiB;

}  // namespace

Feed::Feed(Premises& premises, const Progress& progress, peers::Greeting greeting)
    : premises_(premises),
      progress_(progress),
      greeting_(std::move(greeting)),
      kept_up_at_(premises.awake) {}

void Feed::SetAddress(const std::string& address) {
  if (std::exchange(address_, address) != address) HangUp("its entry in the roster has changed");
}

void Feed::Dial() {
  link_ = premises_.links.Dial(address_);
  guests_.emplace(premises_.links, link_, premises_.router);
  dialled_at_ = premises_.awake;
  peers::Note note;
  *note.mutable_greeting() = greeting_;
  premises_.links.Send(link_, std::move(note));
}

void Feed::HangUp(const std::string& reason) {
  if (link_ == LinkId::kNone) return;
  LOG_IF(INFO, std::exchange(last_complaint_, reason) != reason || sent_)
      << "No link to " << greeting_.to() << ": " << reason;
  guests_->Flush(/*beat=*/true);
  guests_.reset();
  premises_.links.Close(std::exchange(link_, LinkId::kNone));
  heard_at_ = kept_up_at_ = std::nullopt;
  first_position_ = unmatched_ = std::nullopt;
  sent_.reset();
  acked_ = {};
  acked_round_ = 0;
}

void Feed::OnNote(peers::Note& note) {
  if (note.has_refusal()) return HangUp("it says that " + note.refusal());
  heard_at_ = premises_.awake;
  if (note.has_forward()) {
    guests_->OnForward(*note.mutable_forward());
  } else if (note.has_ack()) {
    acked_ = LogPosition{note.ack().durable()};
    acked_round_ = note.ack().round();
  } else if (note.has_position()) {
    if (!first_position_) first_position_ = note.position();
    unmatched_ = note.position();
  }
}

void Feed::Step() {
  const core::Millis timeout = premises_.options.replica_timeout;
  if (link_ == LinkId::kNone) {
    if (address_.empty() || premises_.awake < dialled_at_ + kRedialPause) return;
    Dial();
  }
  if (premises_.awake - heard_at_.value_or(dialled_at_) > timeout) {
    return HangUp("it has been silent for " + FormatDuration(timeout));
  }
  if (unmatched_ && progress_.leads) Match(*std::exchange(unmatched_, std::nullopt));
  if (sent_ && !is_reading_) Ship();
  TrackLag();
  guests_->Flush(/*beat=*/false);
}

void Feed::Beat(const v1::GetClusterResponse& report) {
  if (link_ == LinkId::kNone) return;
  if (sent_) SendAppend(std::nullopt);
  guests_->Flush(/*beat=*/true);
  peers::Note note;
  *note.mutable_report() = report;
  premises_.links.Send(link_, std::move(note));
}

void Feed::Match(const peers::Position& position) {
  if (!position.has_last()) return Order(position, std::nullopt);
  premises_.jobs.Run(
      runtime::Lane::kColdRead, 0,
      [log = premises_.replica.log(), mark = position.last()] {
        return log->FindLastBatch(mark.epoch(), LogPosition{mark.end()});
      },
      [this, position,
       link = link_](const absl::StatusOr<std::optional<storage::BatchHeader>>& last) {
        if (link == link_)
          last.ok() ? Order(position, *last) : HangUp(std::string(last.status().message()));
      });
}

// `last` is the leader's last batch that the follower's log could share.
void Feed::Order(const peers::Position& position, const std::optional<storage::BatchHeader>& last) {
  const LogPosition start = premises_.replica.log()->start();
  const bool matches = last ? last->epoch == position.last().epoch() &&
                                  ToInteger(last->end()) == position.last().end()
                            : position.has_empty_at() && position.empty_at() == ToInteger(start);
  if (matches) {
    sent_ = last ? last->end() : start;
    return SendAppend(std::nullopt);
  }
  peers::Note note;
  if (last) {
    note.mutable_rewind()->set_epoch(last->epoch);
    note.mutable_rewind()->set_end(ToInteger(last->end()));
  } else {
    note.set_reseed(ToInteger(start));
  }
  premises_.links.Send(link_, std::move(note));
}

void Feed::Ship() {
  const LogPosition from = *sent_;
  if (from >= progress_.durable) {
    if (sent_round_ < progress_.round) SendAppend(std::nullopt);
    return;
  }
  if (from - acked_ >= kUnackedBytes) return;
  is_reading_ = true;
  premises_.jobs.Run(
      runtime::ReadLane(progress_.durable - from), kBytesPerNote,
      [log = premises_.replica.log(), from] { return log->Copy(from, kBytesPerNote); },
      [this, link = link_](absl::StatusOr<storage::CopiedBatches> copy) {
        is_reading_ = false;
        if (link != link_) return;
        if (!copy.ok())
          return HangUp(
              absl::StrCat("what it needs of the log cannot be read: ", copy.status().message()));
        sent_ = copy->end();
        SendAppend(*std::move(copy));
      });
}

void Feed::SendAppend(std::optional<storage::CopiedBatches> copy) {
  peers::Note note;
  peers::Append& append = *note.mutable_append();
  append.set_round(sent_round_ = progress_.round);
  append.set_committed(ToInteger(progress_.committed));
  if (copy) {
    peers::Batches& batches = *append.mutable_batches();
    batches.set_position(ToInteger(copy->position));
    batches.set_salt(copy->salt);
    batches.set_bytes(std::move(copy->bytes));
    if (copy->segment_created_at_ms)
      batches.set_segment_created_at_ms(*copy->segment_created_at_ms);
  }
  premises_.links.Send(link_, std::move(note));
}

void Feed::TrackLag() {
  // Nobody is behind a leader that has not begun.
  const bool is_level = progress_.leads ? acked_ >= progress_.durable : is_connected();
  if (is_level) {
    kept_up_at_ = premises_.awake;
  } else if (acked_ < target_) {
    return;
  } else if (acked_ > LogPosition{}) {
    kept_up_at_ = target_at_;
  }
  target_ = progress_.durable;
  target_at_ = premises_.awake;
}

bool Feed::HasKeptUp(core::Millis within) const {
  return kept_up_at_ && premises_.awake - *kept_up_at_ <=
                            (is_connected() ? within : std::min(within, kFirstWordTime));
}

}  // namespace escrow::cluster
