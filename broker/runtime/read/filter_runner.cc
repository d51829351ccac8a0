#include "broker/runtime/read/filter_runner.h"

#include <algorithm>
#include <memory>
#include <optional>

namespace escrow::runtime {
namespace {

// Parses them only if they are needed.
class OtherFilters {
 public:
  explicit OtherFilters(const std::vector<v1::Filter>& texts) : texts_(texts) {}

  bool Match(const v1::StoredMessage& message) {
    for (std::size_t i = 0; i < texts_.size(); ++i) {
      // One that this release cannot parse stays null, and so wants everything.
      if (i == parsed_.size()) core::Filter::Parse(texts_[i], parsed_.emplace_back());
      if (parsed_[i] == nullptr || parsed_[i]->Matches(message)) return true;
    }
    return false;
  }

 private:
  const std::vector<v1::Filter>& texts_;
  std::vector<std::shared_ptr<const core::Filter>> parsed_;
};

// Nothing while one of the messages is being mended.
std::optional<std::vector<core::WantedBy>> FindMatches(const storage::PinnedItems& items,
                                                       const core::FilterJob& job) {
  using core::WantedBy;
  std::vector<WantedBy> wanted;
  OtherFilters others(job.others);
  v1::StoredMessage stored;
  bool waits = false;
  items.Read([&](std::size_t /*rank*/, const absl::StatusOr<absl::string_view>& content) {
    waits |= storage::IsBeingMended(content.status());
    // What cannot be read is handed out, and so reported, instead of being skipped for good.
    if (!content.ok() ||
        !stored.ParseFromArray(content->data(), static_cast<int>(content->size())) ||
        job.filter->Matches(stored)) {
      return wanted.push_back(WantedBy::kPull);
    }
    wanted.push_back(others.Match(stored) ? WantedBy::kOtherFilter : WantedBy::kNobody);
  });
  return waits ? std::nullopt : std::optional(std::move(wanted));
}

}  // namespace

struct FilterRunner::Run {
  storage::PinnedItems items;
  core::FilterJob job;
  std::optional<std::vector<core::WantedBy>> wanted;
  // Those of the log's damage reports, when the last attempt began.
  std::uint64_t settlements = 0;
};

void FilterRunner::Step() {
  const auto is_durable = [&](Extent body) { return body.end() <= commits_.durable(); };
  for (; !waiting_.empty() && std::ranges::all_of(waiting_.front().bodies, is_durable);
       waiting_.pop_front()) {
    core::FilterJob& job = waiting_.front();
    Start(std::make_shared<Run>(Run{log_.Pin(job.bodies), std::move(job)}));
  }
  for (const std::shared_ptr<Run>& run : std::exchange(mending_, {}))
    run->settlements != log_.damage_reports().settlements() ? Start(run) : mending_.push_back(run);
}

void FilterRunner::Start(const std::shared_ptr<Run>& run) {
  run->settlements = log_.damage_reports().settlements();
  executor_.Submit({.lane = Lane::kColdRead,
                    .work = [run] { run->wanted = FindMatches(run->items, run->job); },
                    .then =
                        [this, run] {
                          run->wanted ? core_.OnFiltered(run->job.ticket, *run->wanted)
                                      : mending_.push_back(run);
                        }});
}

}  // namespace escrow::runtime
