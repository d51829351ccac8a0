#include "tools/bench/compare/orders/arrivals.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "tools/launcher/wait.h"

namespace escrow::bench {

void Arrivals::Add(std::int64_t order) {
  const auto now = std::chrono::system_clock::now();
  const std::lock_guard lock(mutex_);
  times_.try_emplace(order, now);
  if (times_.size() == awaited_) done_.notify_one();
}

void Arrivals::Note(const absl::Status& status) {
  const std::lock_guard lock(mutex_);
  failure_.Update(status);
  done_.notify_one();
}

absl::StatusOr<Arrivals::Times> Arrivals::Take(std::size_t count) {
  std::unique_lock lock(mutex_);
  awaited_ = count;
  const auto is_over = [&] { return times_.size() >= count || !failure_.ok(); };
  for (std::size_t before = times_.size(); !done_.wait_for(lock, launcher::kPatience, is_over);
       before = times_.size()) {
    if (times_.size() == before) {
      return absl::DataLossError(
          absl::StrCat(count, " orders were committed, but ", before, " delivered"));
    }
  }
  if (!failure_.ok()) return failure_;
  return std::exchange(times_, {});
}

}  // namespace escrow::bench
