#include "storage/log/damage_reports.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace escrow::storage {
namespace {

// Beyond this, settled reports are forgotten, and are judged again when a reader comes back.
constexpr std::size_t kMostReports = 1 << 16;
constexpr absl::string_view kBeingMendedTag = "escrow/being-mended";
constexpr absl::string_view kAwaitsPeerTag = "escrow/awaits-peer";

absl::Status ErrorFor(Prospect prospect, const absl::Status& damage) {
  if (prospect == Prospect::kLost) return absl::DataLossError(damage.message());
  const bool is_soon = prospect == Prospect::kBeingMended;
  absl::Status error = absl::UnavailableError(
      absl::StrCat(damage.message(), is_soon ? "; it is being mended from another node"
                                             : "; it waits for a node that may have it whole"));
  error.SetPayload(is_soon ? kBeingMendedTag : kAwaitsPeerTag, absl::Cord());
  return error;
}

}  // namespace

bool IsBeingMended(const absl::Status& status) {
  return status.GetPayload(kBeingMendedTag).has_value();
}

bool IsMendable(const absl::Status& status) {
  return IsBeingMended(status) || status.GetPayload(kAwaitsPeerTag).has_value();
}

absl::Status DamageReports::Add(Extent place, const absl::Status& damage) {
  const std::lock_guard lock(mutex_);
  if (const auto known = reports_.find(place.position); known != reports_.end())
    return ErrorFor(known->second.prospect, damage);
  if (reports_.size() == kMostReports && new_count_ < kMostReports) {
    std::erase_if(reports_, [](const auto& entry) {
      return entry.second.prospect != Prospect::kBeingMended;
    });
  }
  if (reports_.size() < kMostReports) {
    reports_.emplace(place.position, Report{.size = place.size});
    ++new_count_;
  }
  return ErrorFor(Prospect::kBeingMended, damage);
}

void DamageReports::Settle(Extent place, std::optional<Prospect> prospect) {
  const std::lock_guard lock(mutex_);
  const auto report = reports_.find(place.position);
  if (report == reports_.end()) return;
  if (report->second.prospect == Prospect::kBeingMended) --new_count_;
  if (prospect) {
    report->second.prospect = *prospect;
  } else {
    reports_.erase(report);
  }
  ++settlements_;
}

void DamageReports::Clear() {
  const std::lock_guard lock(mutex_);
  reports_.clear();
  new_count_ = 0;
  ++settlements_;
}

std::optional<LogPosition> DamageReports::FindNew() const {
  if (!has_new()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  for (const auto& [position, report] : reports_) {
    if (report.prospect == Prospect::kBeingMended) return position;
  }
  return std::nullopt;
}

std::vector<Extent> DamageReports::Between(LogPosition from, LogPosition to) const {
  const std::lock_guard lock(mutex_);
  std::vector<Extent> places;
  for (auto at = reports_.lower_bound(from); at != reports_.end() && at->first < to; ++at)
    places.push_back({at->first, at->second.size});
  return places;
}

}  // namespace escrow::storage
