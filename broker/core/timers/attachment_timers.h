// The streams that keep each owner attached, and when one without any is detached.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "broker/core/state/attachments.h"
#include "broker/core/timers/deadline_queue.h"

namespace escrow::core {

class AttachmentTimers {
 public:
  struct Presence {
    // The name or address of its latest stream.
    std::string client;
    absl::btree_set<SessionId> streams;
  };

  // For Apply().
  void Add(const AttachmentId& id) { presences_.try_emplace(id); }
  void Remove(const AttachmentId& id);

  void Bind(const AttachmentId& id, SessionId stream, const std::string& client);
  // If that was its last stream, it is due at `ends`.
  void Unbind(const AttachmentId& id, SessionId stream, Deadline ends);
  void Linger(const AttachmentId& id, Deadline ends) { lingers_.Set(id, ends); }

  const Presence& Of(const AttachmentId& id) const { return presences_.at(id); }
  std::vector<AttachmentId> BoundTo(SessionId stream) const;
  std::size_t bindings() const { return by_stream_.size(); }
  const DeadlineQueue<AttachmentId>& lingers() const { return lingers_; }

  // Temporary topics without an owner, which are due to be deleted.
  absl::btree_set<TopicId> ended_topics;

 private:
  absl::btree_map<AttachmentId, Presence> presences_;
  absl::btree_set<std::pair<SessionId, AttachmentId>> by_stream_;
  DeadlineQueue<AttachmentId> lingers_;
};

}  // namespace escrow::core
