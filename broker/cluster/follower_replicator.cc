#include "broker/cluster/follower_replicator.h"

#include <glog/logging.h>

#include "broker/runtime/read/read_lane.h"

namespace escrow::cluster {
namespace {

constexpr core::Millis kRedialPause(200);
// A new leader does not wait longer for a node's first word.
constexpr core::Millis kFirstReplyTimeout(500);
constexpr std::size_t kBytesPerAppend = kMiB;
constexpr std::uint64_t kUnackedBytes = 8 * kMiB;

// Only its epoch and its end are to be relied on.
absl::StatusOr<std::optional<storage::BatchHeader>> FindSharedBatch(storage::CommitLog& log,
                                                                    const peers::Mark& mark) {
  auto last = log.FindLastBatch(mark.epoch(), LogPosition{mark.end()});
  if (!storage::IsMendable(last.status()) && !storage::IsDamage(last.status())) return last;
  // One leader has written all of an epoch, so a later batch of it vouches for the damaged one.
  const auto later = log.FindLastBatch(mark.epoch(), log.tail().end);
  if (!later.ok() || !*later || (*later)->epoch != mark.epoch() ||
      ToInteger((*later)->end()) < mark.end()) {
    return last;
  }
  return storage::BatchHeader{.position = LogPosition{mark.end() - storage::kBatchHeaderSize},
                              .epoch = mark.epoch()};
}

}  // namespace

FollowerReplicator::FollowerReplicator(NodeContext& context, const Progress& progress,
                                       peers::Greeting greeting)
    : context_(context),
      progress_(progress),
      greeting_(std::move(greeting)),
      kept_up_at_(context.awake) {}

void FollowerReplicator::SetAddress(const std::string& address) {
  if (std::exchange(address_, address) != address)
    Disconnect("its entry in the roster has changed");
}

void FollowerReplicator::Dial() {
  link_ = context_.links.Dial(address_);
  forwarded_.emplace(context_.links, link_, context_.router);
  dialled_at_ = context_.awake;
  peers::PeerMessage message;
  *message.mutable_greeting() = greeting_;
  *message.mutable_greeting()->mutable_lineage() = context_.identity.lineage();
  context_.links.Send(link_, std::move(message));
}

void FollowerReplicator::Disconnect(const std::string& reason) {
  if (link_ == LinkId::kNone) return;
  LOG_IF(INFO, std::exchange(last_disconnect_reason_, reason) != reason || sent_)
      << "No link to " << greeting_.to() << ": " << reason;
  forwarded_->Flush(/*heartbeat=*/true);
  forwarded_.reset();
  context_.links.Close(std::exchange(link_, LinkId::kNone));
  heard_at_ = kept_up_at_ = std::nullopt;
  first_position_ = unmatched_ = std::nullopt;
  sent_.reset();
  mending_since_.reset();
  acked_ = {};
  acked_round_ = told_ = noted_ = 0;
  disk_.reset();
}

void FollowerReplicator::OnMessage(peers::PeerMessage& message) {
  if (message.has_refusal()) return Disconnect("it says that " + message.refusal());
  heard_at_ = context_.awake;
  if (message.has_forward()) {
    forwarded_->OnForward(*message.mutable_forward());
  } else if (message.has_ack()) {
    acked_ = LogPosition{message.ack().durable()};
    acked_round_ = message.ack().round();
    if (message.ack().has_disk()) disk_ = message.ack().disk();
  } else if (message.has_noted()) {
    noted_ = message.noted();
  } else if (message.has_position()) {
    if (!first_position_) first_position_ = message.position();
    unmatched_ = message.position();
  }
}

void FollowerReplicator::Step() {
  const core::Millis timeout = context_.options.replica_timeout;
  if (link_ == LinkId::kNone) {
    if (address_.empty() || context_.awake < dialled_at_ + kRedialPause) return;
    Dial();
  }
  if (context_.awake - heard_at_.value_or(dialled_at_) > timeout) {
    return Disconnect("it has been silent for " + FormatDuration(timeout));
  }
  if (progress_.leads && is_connected()) SendDigest();
  if (unmatched_ && progress_.leads) Match(*std::exchange(unmatched_, std::nullopt));
  if (sent_ && !is_reading_) SendBatches();
  TrackLag();
  forwarded_->Flush(/*heartbeat=*/false);
}

void FollowerReplicator::Heartbeat(const v1::GetClusterResponse& report) {
  if (link_ == LinkId::kNone) return;
  if (sent_) SendAppend(std::nullopt);
  forwarded_->Flush(/*heartbeat=*/true);
  peers::PeerMessage message;
  *message.mutable_report() = report;
  context_.links.Send(link_, std::move(message));
}

void FollowerReplicator::SendDigest() {
  const peers::Identity& identity = context_.identity.kept();
  if (told_ >= identity.roster().lineage().serial()) return;
  told_ = identity.roster().lineage().serial();
  peers::PeerMessage message;
  *message.mutable_digest() = identity.roster();
  context_.links.Send(link_, std::move(message));
}

void FollowerReplicator::Match(const peers::Position& position) {
  if (!position.has_last()) return ResumeOrResync(position, std::nullopt);
  context_.jobs.Run(
      runtime::Lane::kColdRead, 0,
      [log = context_.replica.log(), mark = position.last()] {
        return FindSharedBatch(*log, mark);
      },
      [this, position,
       link = link_](const absl::StatusOr<std::optional<storage::BatchHeader>>& last) {
        if (link == link_)
          last.ok() ? ResumeOrResync(position, *last)
                    : Disconnect(std::string(last.status().message()));
      });
}

// `last` is the leader's last batch that the follower's log could share.
void FollowerReplicator::ResumeOrResync(const peers::Position& position,
                                        const std::optional<storage::BatchHeader>& last) {
  const LogPosition start = context_.replica.log()->start();
  const bool matches = last ? last->epoch == position.last().epoch() &&
                                  ToInteger(last->end()) == position.last().end()
                            : position.has_empty_at() && position.empty_at() == ToInteger(start);
  if (matches) {
    sent_ = last ? last->end() : start;
    return SendAppend(std::nullopt);
  }
  peers::PeerMessage message;
  if (last) {
    message.mutable_rewind()->set_epoch(last->epoch);
    message.mutable_rewind()->set_end(ToInteger(last->end()));
  } else {
    message.set_reseed(ToInteger(start));
  }
  context_.links.Send(link_, std::move(message));
}

void FollowerReplicator::SendBatches() {
  const LogPosition from = *sent_;
  const bool is_writing = progress_.commits != nullptr && progress_.commits->is_writing();
  if (from > progress_.durable || (from == progress_.durable && !is_writing)) {
    if (sent_round_ < progress_.round) SendAppend(std::nullopt);
    return;
  }
  if (from - acked_ >= kUnackedBytes) return;
  if (from == progress_.durable) {
    sent_ = progress_.commits->open_position();
    return SendAppend(progress_.commits->CopyUnsynced());
  }
  const std::uint64_t settlements = context_.replica.log()->damage_reports().settlements();
  if (mending_since_ == settlements) return;
  is_reading_ = true;
  context_.jobs.Run(
      runtime::ReadLane(progress_.durable - from), kBytesPerAppend,
      [log = context_.replica.log(), from] { return log->Copy(from, kBytesPerAppend); },
      [this, settlements, link = link_](absl::StatusOr<storage::CopiedBatches> copy) {
        is_reading_ = false;
        if (link != link_) return;
        if (storage::IsBeingMended(copy.status())) {
          mending_since_ = settlements;
          return;
        }
        if (!copy.ok())
          return Disconnect(
              absl::StrCat("what it needs of the log cannot be read: ", copy.status().message()));
        sent_ = copy->end();
        SendAppend(*std::move(copy));
      });
}

void FollowerReplicator::SendAppend(std::optional<storage::CopiedBatches> copy) {
  peers::PeerMessage message;
  peers::Append& append = *message.mutable_append();
  append.set_round(sent_round_ = progress_.round);
  append.set_committed(ToInteger(progress_.committed));
  append.set_short_of_disk(progress_.short_of_disk);
  if (copy) {
    peers::Batches& batches = *append.mutable_batches();
    batches.set_position(ToInteger(copy->position));
    batches.set_salt(copy->salt);
    batches.set_bytes(std::move(copy->bytes));
    if (copy->segment_created_at_ms)
      batches.set_segment_created_at_ms(*copy->segment_created_at_ms);
  }
  context_.links.Send(link_, std::move(message));
}

void FollowerReplicator::TrackLag() {
  // It holds up every commit, whatever it has synced.
  if (progress_.leads && !knows_roster()) return;
  // Nobody is behind a leader that has not begun.
  const bool is_level = progress_.leads ? acked_ >= progress_.durable : is_connected();
  if (is_level) {
    kept_up_at_ = context_.awake;
  } else if (acked_ < target_) {
    return;
  } else if (acked_ > LogPosition{}) {
    kept_up_at_ = target_at_;
  }
  target_ = progress_.durable;
  target_at_ = context_.awake;
}

bool FollowerReplicator::HasKeptUp(core::Millis within) const {
  return kept_up_at_ && context_.awake - *kept_up_at_ <=
                            (is_connected() ? within : std::min(within, kFirstReplyTimeout));
}

}  // namespace escrow::cluster
