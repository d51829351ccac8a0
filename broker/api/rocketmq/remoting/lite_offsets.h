// Corrects the offsets that lite pull consumers commit, which follow only what their application
// has polled. They pass nothing that a filter has skipped, and lag behind an operator's seek.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "broker/api/rocketmq/remoting/door_context.h"

namespace escrow::api::rocketmq::remoting {

struct GroupQueue {
  std::string group;
  std::string topic;
  std::uint32_t queue = 0;
};

// For one connection.
class LiteOffsets {
 public:
  explicit LiteOffsets(DoorContext& door) : door_(door) {}
  LiteOffsets(const LiteOffsets&) = delete;
  LiteOffsets& operator=(const LiteOffsets&) = delete;
  ~LiteOffsets() { door_.lite_queues -= queues_.size(); }

  // The client has been told the group's offset.
  void OnQueried(const GroupQueue& place, std::uint64_t offset);
  // A pull has found nothing for the client in [from, to). Gives an offset to commit, if any.
  std::optional<std::uint64_t> OnSkipped(const GroupQueue& place, std::uint64_t from,
                                         std::uint64_t to);
  void OnMoved(const GroupQueue& place, std::uint64_t from, std::uint64_t to);
  // What to commit in place of the client's offset. 0 commits nothing.
  std::uint64_t Correct(const GroupQueue& place, std::uint64_t offset);

 private:
  struct Queue {
    // The group's offset is at least this.
    std::uint64_t committed = 0;
    std::uint64_t skipped_from = 0;
    std::uint64_t skipped_to = 0;
    // After a seek back, where the client had pulled to. Its offsets are old ones until one goes
    // down or passes this, or it asks for the group's.
    std::uint64_t stale_up_to = 0;
    std::uint64_t latest = 0;
  };

  // Null once the broker follows as many queues as it may.
  Queue* Find(const GroupQueue& place);

  DoorContext& door_;
  absl::flat_hash_map<std::uint64_t, Queue> queues_;
};

}  // namespace escrow::api::rocketmq::remoting
