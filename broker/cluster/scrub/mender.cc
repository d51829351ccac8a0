#include "broker/cluster/scrub/mender.h"

#include <glog/logging.h>

#include <algorithm>

#include "common/status_macros.h"
#include "storage/mend/mend.h"

namespace escrow::cluster {
namespace {

using core::Millis;
using storage::CommitLog;

constexpr std::uint64_t kBytesPerJob = kMiB;
// A link that fails is noticed sooner. This is for a release that ignores the request.
constexpr Millis kAnswerTimeout = std::chrono::seconds(30);
// A new leader knows what is committed only once its followers have answered.
constexpr Millis kWaitForCommit = std::chrono::seconds(2);
constexpr Millis kShortestPause = std::chrono::seconds(1);
constexpr Millis kLongestPause = std::chrono::minutes(10);

}  // namespace

void Mender::Run(auto work, auto then) {
  is_busy_ = true;
  context_.jobs.Run(
      runtime::Lane::kColdRead, 0,
      [log = context_.replica.log(), work = std::move(work)] { return work(*log); },
      [this, then = std::move(then)](const auto& result) {
        is_busy_ = false;
        result.ok() ? then(*result) : Abandon(result.status());
      });
}

void Mender::Suspect(LogPosition position) {
  cases_.try_emplace(context_.replica.log()->SegmentAt(position).base);
}

void Mender::OnFetched(LinkId link, peers::Fetched& fetched) {
  if (!visit_ || !visit_->request) return;
  Request& request = *visit_->request;
  if (request.peer.link == link && request.id == fetched.id()) request.answer = std::move(fetched);
}

std::uint64_t Mender::damaged_segments() const {
  return std::ranges::count_if(cases_, [](const auto& entry) { return entry.second.is_damaged; });
}

void Mender::Step(const Copies& copies) {
  Review(copies);
  if (!visit_) Begin();
  if (!visit_) return;
  if (visit_->request && visit_->request->answer) return Mend(copies);
  if (visit_->request && AwaitAnswer(copies)) return;
  if (visit_->spot) return Ask(copies);
  visit_->end && visit_->cursor >= *visit_->end ? Finish(copies.leads()) : Inspect();
}

void Mender::Review(const Copies& copies) {
  CommitLog& log = *context_.replica.log();
  std::vector<LinkId> links;
  links.reserve(copies.peers.size());
  for (const Copies::Peer& peer : copies.peers) links.push_back(peer.link);
  const bool is_new_term = std::exchange(term_, copies.term) != copies.term;
  if (is_new_term) visit_.reset();
  // Another copy may be within reach now, or one that was waited for is off the roster.
  if (std::exchange(links_, links) != links || is_new_term) {
    const core::Deadline soon = context_.now.steady + (is_new_term ? Millis(0) : kShortestPause);
    for (auto& [base, known] : cases_) known.due = std::min(known.due, soon);
  }
  std::erase_if(cases_,
                [&](const auto& entry) { return log.SegmentAt(entry.first).base != entry.first; });
  for (const Extent gone : log.damage_reports().Between({}, log.start()))
    log.damage_reports().Settle(gone, std::nullopt);
}

// Readers that wait come first.
void Mender::Begin() {
  CommitLog& log = *context_.replica.log();
  std::optional<LogPosition> position = log.damage_reports().FindNew();
  for (auto next = cases_.begin(); !position && next != cases_.end(); ++next) {
    if (next->second.due <= context_.now.steady) position = next->first;
  }
  if (!position) return;
  const LogPosition base = log.SegmentAt(*position).base;
  const std::optional<storage::Segment> next = log.SegmentAfter(base);
  cases_[base].due = core::kNever;
  visit_ = {
      .base = base,
      .cursor = base,
      .began = context_.awake,
      .reports = log.damage_reports().Between(base, next ? next->base : LogPosition{UINT64_MAX})};
}

void Mender::Inspect() {
  CommitLog& own = *context_.replica.log();
  // For a reader who waits, it has to see what the page cache has shown that reader.
  const auto mode =
      own.damage_reports().has_new() ? storage::OpenMode::kRead : storage::OpenMode::kReadUncached;
  Run(
      [from = visit_->cursor, mode](CommitLog& log) -> absl::StatusOr<storage::Inspection> {
        ESCROW_ASSIGN_OR_RETURN(auto found, storage::Inspect(log, from, kBytesPerJob, mode));
        if (!found.lacks_header) return found;
        ESCROW_RETURN_IF_ERROR(storage::MendHeader(log, from));
        ESCROW_ASSIGN_OR_RETURN(found, storage::Inspect(log, from, kBytesPerJob, mode));
        found.lacks_header = true;
        return found;
      },
      [this](const storage::Inspection& found) { OnInspected(found); });
}

void Mender::OnInspected(const storage::Inspection& found) {
  Visit& visit = *visit_;
  if (!visit.end) visit.end = found.end;
  visit.cursor = found.whole_until;
  if (!found.damage.ok()) visit.spot = Spot{.bytes = found.damaged_bytes};
  if (!visit.spot && !found.lacks_header) return;
  visit.has_found = true;
  if (std::exchange(cases_[visit.base].is_damaged, true)) return;
  LOG(WARNING) << "Mending "
               << (visit.spot
                       ? std::string(found.damage.message())
                       : "the header of " + context_.replica.log()->SegmentAt(visit.base).path);
}

bool Mender::AwaitAnswer(const Copies& copies) {
  const Request& request = *visit_->request;
  const bool is_linked =
      std::ranges::count(copies.peers, request.peer.link, &Copies::Peer::link) > 0;
  if (is_linked && context_.awake < request.expires_at) return true;
  visit_->silent.insert(request.peer.name);
  visit_->spot->asked.erase(request.peer.name);
  visit_->request.reset();
  return false;
}

void Mender::Ask(const Copies& copies) {
  Visit& visit = *visit_;
  const bool is_committed = visit.cursor < copies.committed;
  if (!is_committed && context_.awake < visit.began + kWaitForCommit) return;
  bool has_heard_all = true;
  for (const Copies::Peer& peer : copies.peers) {
    if (visit.spot->asked.contains(peer.name)) continue;
    if ((!is_committed && !copies.leads()) || peer.link == LinkId::kNone ||
        visit.silent.contains(peer.name)) {
      has_heard_all = false;
    } else if (peer.shares_until > visit.cursor) {
      visit.spot->asked.insert(peer.name);
      visit.request = Request{++last_request_, peer, context_.awake + kAnswerTimeout};
      peers::PeerMessage message;
      message.mutable_fetch()->set_id(last_request_);
      message.mutable_fetch()->set_position(ToInteger(visit.cursor));
      message.mutable_fetch()->set_bytes(std::max(visit.spot->bytes, kBytesPerJob));
      return context_.links.Send(peer.link, std::move(message));
    }
  }
  visit.awaits_peer |= !has_heard_all;
  Skip();
}

void Mender::Mend(const Copies& copies) {
  Request request = *std::exchange(visit_->request, std::nullopt);
  peers::Fetched& answer = *request.answer;
  visit_->awaits_peer |= answer.failed();
  // Only a whole batch stops the replay, and only the replay reads a follower's log.
  if (!copies.leads() && visit_->cursor < LogPosition{answer.start()} &&
      std::ranges::count(visit_->reports, Extent{visit_->cursor, 0}) > 0) {
    dead_end_ = {visit_->cursor, LogPosition{answer.start()}};
  }
  if (answer.bytes().empty()) return Ask(copies);
  storage::CopiedBatches copy{visit_->cursor, answer.salt(), std::move(*answer.mutable_bytes())};
  LogPosition until = request.peer.shares_until;
  if (visit_->cursor < copies.committed) until = std::min(until, copies.committed);
  Run([copy = std::move(copy), until](CommitLog& log) { return storage::Mend(log, copy, until); },
      [this](const storage::Mending& done) {
        if (std::exchange(visit_->cursor, done.whole_until) != done.whole_until)
          visit_->spot.reset();
      });
}

void Mender::Skip() {
  visit_->has_left = true;
  visit_->spot.reset();
  Run([from = visit_->cursor](CommitLog& log) { return storage::SkipDamage(log, from); },
      [this](LogPosition next) {
        // The search for a whole header passes over a batch whose own is damaged too. A reader who
        // waits there knows where it begins.
        for (const Extent place : visit_->reports) {
          if (place.size == 0 && place.position > visit_->cursor)
            next = std::min(next, place.position);
        }
        visit_->cursor = next;
      });
}

void Mender::Abandon(const absl::Status& cause) {
  Visit& visit = *visit_;
  visit.spot.reset();
  visit.end = visit.cursor;
  // Retention has made the work needless.
  if (absl::IsNotFound(cause)) return;
  LOG_EVERY_T(ERROR, 60) << "Cannot mend the log: " << cause.message();
  visit.has_found = visit.has_left = visit.awaits_peer = true;
  cases_[visit.base].is_damaged |= storage::IsDamage(cause);
}

void Mender::Finish(bool leads) {
  // A follower hears only the leader, who may yet get it from another.
  const auto prospect =
      leads && !visit_->awaits_peer ? storage::Prospect::kLost : storage::Prospect::kAwaitsPeer;
  Run(
      [reports = visit_->reports, prospect](CommitLog& log) -> absl::StatusOr<bool> {
        bool is_left = false;
        for (const Extent place : reports) {
          const bool is_damaged = log.IsStillDamaged(place);
          log.damage_reports().Settle(place, is_damaged ? std::optional(prospect) : std::nullopt);
          is_left |= is_damaged;
        }
        return is_left;
      },
      [this, prospect](bool has_open_reports) {
        const Visit visit = *std::exchange(visit_, std::nullopt);
        const auto known = cases_.find(visit.base);
        if (known == cases_.end()) return;
        Case& open = known->second;
        const storage::Segment segment = context_.replica.log()->SegmentAt(visit.base);
        if (!visit.has_found && !(has_open_reports && prospect != storage::Prospect::kLost)) {
          const bool is_mended = open.is_damaged && segment.base == visit.base;
          LOG_IF(INFO, is_mended) << "Mended " << segment.path;
          mended_segments_ += is_mended ? 1 : 0;
          cases_.erase(known);
          return;
        }
        const bool is_news = visit.has_left && std::exchange(open.logged, prospect) != prospect;
        LOG_IF(ERROR, is_news) << segment.path << " is still damaged; "
                               << (prospect == storage::Prospect::kLost
                                       ? "no node has those bytes whole"
                                       : "no node within reach has given those bytes");
        open.due = std::min(open.due, context_.now.steady + open.pause);
        open.pause = std::clamp(2 * open.pause, kShortestPause, kLongestPause);
      });
}

}  // namespace escrow::cluster
