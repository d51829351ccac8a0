#include "sdk-common/src/session/request_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/units.h"
#include "sdk-common/src/failure.h"

namespace escrow::sdk {
namespace {

// Small enough that the client, the broker and its disk can each work on another.
constexpr std::size_t kFrameBytes = 256 * kKiB;
constexpr std::size_t kFrameCommands = 512;
// Finding what is overdue takes a pass over all entries, so it is done no more often than this.
constexpr std::chrono::milliseconds kExpiryStep(10);
constexpr std::chrono::milliseconds kFirstPause(5);
constexpr std::uint32_t kMaxPauseDoublings = 6;

// Whether a refusal of the latest try also shows that the earlier ones had no effect.
bool SettlesEarlierTries(v1::Command::RequestCase type, v1::Error::Code code) {
  // A pull whose reply was lost has only taken leases, which run out.
  if (type == v1::Command::kPull || type == v1::Command::kRead) return true;
  // The broker recognizes a repeat before it looks at receipts or fences.
  if (type == v1::Command::kStage && code == v1::Error::LEASE_LOST) return true;
  return code == v1::Error::CONFLICT || code == v1::Error::FENCED ||
         code == v1::Error::INVALID_ARGUMENT || code == v1::Error::TOO_LARGE;
}

}  // namespace

Clock::time_point RequestTable::Entry::expiry() const {
  if (in_flight) return deadline + request.wait;
  return cancelled ? Clock::time_point() : deadline;
}

RequestId RequestTable::Add(Request request, Clock::time_point now) {
  const RequestId id{++last_id_};
  const bool started = request.started_at != Clock::time_point();
  const Clock::time_point deadline = (started ? request.started_at : now) + timeout_;
  next_expiry_ = std::min(next_expiry_, deadline);
  QueueOf(request).push_back(id);
  const bool barred = !fenced_.ok() && request.type == v1::Command::kPull;
  const RequestId after = request.starts_work() ? std::exchange(last_starting_, id) : RequestId{};
  entries_.emplace(id, Entry{.request = std::move(request), .deadline = deadline, .after = after});
  if (barred) Cancel(id, now);
  return id;
}

void RequestTable::Cancel(RequestId id, Clock::time_point now) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || std::exchange(found->second.cancelled, true)) return;
  if (!found->second.in_flight) {
    next_expiry_ = now;
    return;
  }
  v1::CancelRequest cancel;
  cancel.set_request_id(static_cast<std::uint64_t>(id));
  Add(Request(v1::Command::kCancel, cancel), now);
}

void RequestTable::CancelWaitingPulls(Clock::time_point now) {
  std::vector<RequestId> pulls;
  for (const auto& [id, entry] : entries_) {
    if (entry.request.wait.count() > 0) pulls.push_back(id);
  }
  for (const RequestId id : pulls) Cancel(id, now);
}

void RequestTable::Fence(absl::Status refusal, Clock::time_point now) {
  fenced_ = std::move(refusal);
  for (auto& [id, entry] : entries_) {
    if (entry.request.type == v1::Command::kPull) entry.cancelled = true;
  }
  next_expiry_ = now;
}

void RequestTable::TimeOut(RequestId id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  next_expiry_ = found->second.deadline = Clock::time_point() - found->second.request.wait;
}

std::string RequestTable::TakeFrame() {
  std::vector<std::pair<RequestId, const Entry*>> taken;
  std::size_t bytes = 0;
  // Returns whether it emptied the queue.
  const auto take_from = [&](std::deque<RequestId>& queue) {
    for (; !queue.empty(); queue.pop_front()) {
      Entry& entry = entries_.at(queue.front());
      if (entry.cancelled) continue;
      const bool fits =
          bytes + entry.request.frame_bytes() <= kFrameBytes && taken.size() < kFrameCommands;
      if (!fits && !taken.empty()) return false;
      entry.in_flight = true;
      bytes += entry.request.frame_bytes();
      taken.emplace_back(queue.front(), &entry);
    }
    return true;
  };
  if (take_from(finishing_) && resume_at_ == kNever) take_from(starting_);

  std::string frame;
  frame.reserve(bytes);
  for (const auto& [id, entry] : taken) {
    entry->request.AppendTo(frame, id,
                            entries_.contains(entry->after) ? entry->after : RequestId{});
  }
  if (!taken.empty() && taken.size() == entries_.size()) MarkAlone(frame);
  return frame;
}

void RequestTable::Answer(v1::Reply& reply, Clock::time_point now,
                          std::vector<Finished>& finished) {
  const auto found = entries_.find(RequestId{reply.request_id()});
  if (found == entries_.end() || !found->second.in_flight) return;
  Entry& entry = found->second;
  if (reply.has_error() && reply.error().code() == v1::Error::RETRY_LATER) {
    Defer(entry, reply.error(), now);
    return;
  }
  finished.push_back({std::move(entry.request.done), ResultOf(entry, reply)});
  entries_.erase(found);
}

void RequestTable::StreamEnded(Clock::time_point now) {
  // A cancel means nothing to another stream.
  absl::erase_if(entries_,
                 [](const auto& item) { return item.second.request.type == v1::Command::kCancel; });
  for (auto& [id, entry] : entries_) {
    if (!std::exchange(entry.in_flight, false)) continue;
    entry.maybe_applied = true;
    // The time that a pull spent waiting at the broker was not lost to trouble.
    if (entry.request.wait.count() > 0) entry.deadline = now + timeout_;
  }
  next_expiry_ = now;
  Requeue();
}

void RequestTable::Tick(Clock::time_point now, const std::string& trouble,
                        std::vector<Finished>& finished) {
  if (now >= resume_at_) Requeue();
  if (now < next_expiry_) return;

  next_expiry_ = kNever;
  // What each expired request came after.
  absl::flat_hash_map<RequestId, RequestId> expired;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto item = next++;
    Entry& entry = item->second;
    if (now < entry.expiry()) {
      next_expiry_ = std::min(next_expiry_, std::max(entry.expiry(), now + kExpiryStep));
      continue;
    }
    finished.push_back({std::move(entry.request.done), Overdue(entry, trouble)});
    expired.emplace(item->first, entry.after);
    entries_.erase(item);
  }
  for (auto& [id, entry] : entries_) {
    while (expired.contains(entry.after)) entry.after = expired.at(entry.after);
  }
  const auto gone = [this](RequestId id) { return !entries_.contains(id); };
  std::erase_if(finishing_, gone);
  std::erase_if(starting_, gone);
}

void RequestTable::Abandon(std::vector<Finished>& finished) {
  for (auto& [id, entry] : entries_) {
    finished.push_back(
        {std::move(entry.request.done),
         entry.in_doubt()
             ? OutcomeUnknown("the client was closed before the broker answered")
             : Failure(ErrorKind::kClosed, "the client was closed before the request was sent")});
  }
  entries_.clear();
  Requeue();
}

void RequestTable::FailAll(const absl::Status& cause, std::vector<Finished>& finished) {
  for (auto& [id, entry] : entries_) {
    const bool in_doubt =
        entry.in_doubt() && !SettlesEarlierTries(entry.request.type, v1::Error::UNAUTHENTICATED);
    finished.push_back(
        {std::move(entry.request.done), in_doubt ? OutcomeUnknown(cause.message()) : cause});
  }
  entries_.clear();
  Requeue();
}

bool RequestTable::has_only_dispensable() const {
  return std::ranges::all_of(entries_,
                             [](const auto& item) { return item.second.request.is_dispensable; });
}

std::deque<RequestId>& RequestTable::QueueOf(const Request& request) {
  return request.starts_work() ? starting_ : finishing_;
}

void RequestTable::Requeue() {
  resume_at_ = kNever;
  finishing_.clear();
  starting_.clear();
  for (const auto& [id, entry] : entries_) {
    if (!entry.in_flight) QueueOf(entry.request).push_back(id);
  }
  std::ranges::sort(finishing_);
  std::ranges::sort(starting_);
}

void RequestTable::Defer(Entry& entry, const v1::Error& refusal, Clock::time_point now) {
  entry.in_flight = false;
  const int factor = 1 << std::min(entry.deferrals++, kMaxPauseDoublings);
  resume_at_ = std::min(resume_at_, now + kFirstPause * factor);
  next_expiry_ = std::min(next_expiry_, entry.expiry());
  last_deferral_ = refusal.message();
}

absl::Status RequestTable::Overdue(const Entry& entry, const std::string& trouble) const {
  if (entry.cancelled && !fenced_.ok()) return fenced_;
  if (entry.cancelled) return Failure(ErrorKind::kClosed, "the pull was ended by Close");
  std::string cause = trouble;
  if (cause.empty()) {
    const bool deferred = !entry.in_flight && (entry.deferrals > 0 || resume_at_ != kNever);
    cause = deferred ? last_deferral_ : "the broker or the network is too slow";
  }
  const std::string within = absl::StrCat(" within ", FormatDuration(timeout_), " (", cause, ")");
  if (entry.in_doubt()) {
    return OutcomeUnknown(
        absl::StrCat("the broker did not answer", within, "; the request may have taken effect"));
  }
  return Failure(ErrorKind::kUnavailable,
                 absl::StrCat("no broker took the request", within, "; it is safe to try again"));
}

absl::StatusOr<v1::Reply*> RequestTable::ResultOf(const Entry& entry, v1::Reply& reply) const {
  if (static_cast<int>(reply.response_case()) == entry.request.type) return &reply;
  if (!reply.has_error()) return OutcomeUnknown("the broker's reply does not match the request");
  if (entry.maybe_applied && !SettlesEarlierTries(entry.request.type, reply.error().code())) {
    return OutcomeUnknown(
        absl::StrCat("the reply to an earlier try was lost, and the repeat was refused: ",
                     reply.error().message()));
  }
  // The broker forgets a fenced producer after a while.
  if (!fenced_.ok() && reply.error().code() == v1::Error::STALE_ID) return fenced_;
  return Failure(reply.error());
}

}  // namespace escrow::sdk
