#include "broker/runtime/mover.h"

#include <glog/logging.h>

#include <utility>

#include "common/status_macros.h"
#include "storage/lost_body.h"

namespace escrow::runtime {
namespace {

constexpr std::size_t kBytesPerMove = kMiB;

}  // namespace

absl::Status Mover::Step(std::uint64_t free_bytes) {
  if (is_reading_ || !commits_.has_room()) return absl::OkStatus();
  absl::Status status = Write();
  if (status.ok() && is_busy()) status = Read(free_bytes);
  if (!status.ok()) left_.clear();
  return status;
}

absl::Status Mover::Read(std::uint64_t free_bytes) {
  std::vector<Extent> extents;
  std::size_t bytes = 0;
  for (auto next = left_.begin(); next != left_.end() && bytes < kBytesPerMove; ++next) {
    bytes += extents.emplace_back(next->entry.item).size;
  }
  if (free_bytes < 2 * bytes) return absl::ResourceExhaustedError("the disk is full");
  is_reading_ = true;
  executor_.Submit({.lane = Lane::kColdRead,
                    .bytes = bytes,
                    .work =
                        [this, items = log_.Pin(extents)] {
                          items.Read([&](std::size_t /*rank*/, const auto& content) {
                            content.ok() ? contents_.emplace_back(std::string(*content))
                                         : contents_.emplace_back(content.status());
                          });
                        },
                    .then = [this] { is_reading_ = false; }});
  return absl::OkStatus();
}

absl::Status Mover::Write() {
  const auto contents = std::exchange(contents_, {});
  for (const auto& content : contents) {
    if (!absl::IsDataLoss(content.status())) ESCROW_RETURN_IF_ERROR(content.status());
  }
  std::vector<core::LiveBody> moved;
  for (const auto& content : contents) {
    core::LiveBody body = left_.front();
    left_.pop_front();
    if (!rules_.CanMove(body)) continue;
    // A damaged message stays owed, and goes on saying what became of it.
    LOG_IF(ERROR, !content.ok()) << content.status().message();
    body.entry.item = content.ok()
                          ? commits_.AddBody(*content)
                          : commits_.AddBody(storage::LostBody(content.status().message()));
    moved.push_back(body);
  }
  rules_.RecordMoves(moved);
  return absl::OkStatus();
}

}  // namespace escrow::runtime
