#include "broker/runtime/sifter.h"

#include <algorithm>
#include <memory>

namespace escrow::runtime {
namespace {

std::vector<bool> FindMatches(const storage::PinnedItems& items, const core::Filter& filter) {
  std::vector<bool> matches;
  v1::StoredMessage stored;
  items.Read([&](std::size_t /*rank*/, const absl::StatusOr<absl::string_view>& content) {
    // What cannot be read is handed out, and so reported, instead of being skipped for good.
    matches.push_back(!content.ok() ||
                      !stored.ParseFromArray(content->data(), static_cast<int>(content->size())) ||
                      filter.Matches(stored.message()));
  });
  return matches;
}

}  // namespace

void Sifter::Step() {
  const auto is_durable = [&](Extent body) { return body.end() <= commits_.durable(); };
  for (; !waiting_.empty() && std::ranges::all_of(waiting_.front().bodies, is_durable);
       waiting_.pop_front()) {
    Start(std::move(waiting_.front()));
  }
}

void Sifter::Start(core::Sift sift) {
  auto matches = std::make_shared<std::vector<bool>>();
  executor_.Submit(
      {.lane = Lane::kColdRead,
       .work = [matches, items = log_.Pin(sift.bodies),
                filter = std::move(sift.filter)] { *matches = FindMatches(items, *filter); },
       .then = [this, matches, ticket = sift.ticket] { core_.OnSifted(ticket, *matches); }});
}

}  // namespace escrow::runtime
