#include "broker/runtime/read/filter_runner.h"

#include <algorithm>
#include <memory>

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

std::vector<core::WantedBy> FindMatches(const storage::PinnedItems& items,
                                        const core::FilterJob& job) {
  using core::WantedBy;
  std::vector<WantedBy> wanted;
  OtherFilters others(job.others);
  v1::StoredMessage stored;
  items.Read([&](std::size_t /*rank*/, const absl::StatusOr<absl::string_view>& content) {
    // What cannot be read is handed out, and so reported, instead of being skipped for good.
    if (!content.ok() ||
        !stored.ParseFromArray(content->data(), static_cast<int>(content->size())) ||
        job.filter->Matches(stored)) {
      return wanted.push_back(WantedBy::kPull);
    }
    wanted.push_back(others.Match(stored) ? WantedBy::kOtherFilter : WantedBy::kNobody);
  });
  return wanted;
}

}  // namespace

void FilterRunner::Step() {
  const auto is_durable = [&](Extent body) { return body.end() <= commits_.durable(); };
  for (; !waiting_.empty() && std::ranges::all_of(waiting_.front().bodies, is_durable);
       waiting_.pop_front()) {
    Start(std::move(waiting_.front()));
  }
}

void FilterRunner::Start(core::FilterJob job) {
  auto wanted = std::make_shared<std::vector<core::WantedBy>>();
  const std::uint64_t ticket = job.ticket;
  storage::PinnedItems items = log_.Pin(job.bodies);
  executor_.Submit({.lane = Lane::kColdRead,
                    .work = [wanted, items = std::move(items),
                             job = std::move(job)] { *wanted = FindMatches(items, job); },
                    .then = [this, wanted, ticket] { core_.OnFiltered(ticket, *wanted); }});
}

}  // namespace escrow::runtime
