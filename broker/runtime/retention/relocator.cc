#include "broker/runtime/retention/relocator.h"

#include <glog/logging.h>

#include <utility>

#include "common/status_macros.h"
#include "storage/log/lost_body.h"

namespace escrow::runtime {
namespace {

constexpr std::size_t kBytesPerMove = kMiB;
// What a dead letter counts for beyond its body, since the record of its death has to be read too.
constexpr std::size_t kBytesPerDeath = 4 * kKiB;

std::optional<core::MessageId> MessageIdIn(const std::string& body) {
  v1::StoredMessage stored;
  return stored.ParseFromString(body) ? core::IdOf(stored) : std::nullopt;
}

}  // namespace

absl::Status Relocator::Step(std::uint64_t free_bytes) {
  if (is_reading_ || !commits_.has_room()) return absl::OkStatus();
  absl::Status status = Write();
  if (status.ok() && is_busy()) status = Read(free_bytes);
  if (!status.ok()) left_.clear();
  return status;
}

absl::Status Relocator::Read(std::uint64_t free_bytes) {
  std::vector<Extent> extents;
  std::size_t bytes = 0;
  std::size_t deaths = 0;
  for (const core::LiveBody& body : left_) {
    if (bytes + (deaths * kBytesPerDeath) >= kBytesPerMove) break;
    bytes += extents.emplace_back(body.entry.item).size + body.entry.death_bytes;
    if (body.entry.death_bytes > 0) ++deaths;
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

absl::Status Relocator::Write() {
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
    if (content.ok()) body.message = MessageIdIn(*content);
    moved.push_back(body);
  }
  rules_.RecordMoves(moved);
  return absl::OkStatus();
}

}  // namespace escrow::runtime
