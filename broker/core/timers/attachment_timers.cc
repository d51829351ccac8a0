#include "broker/core/timers/attachment_timers.h"

namespace escrow::core {

void AttachmentTimers::Remove(const AttachmentId& id) {
  for (const SessionId stream : Of(id).streams) by_stream_.erase({stream, id});
  presences_.erase(id);
  lingers_.Set(id, kNever);
}

void AttachmentTimers::Bind(const AttachmentId& id, SessionId stream, const std::string& client) {
  Presence& presence = presences_.at(id);
  presence.client = client;
  presence.streams.insert(stream);
  by_stream_.emplace(stream, id);
  lingers_.Set(id, kNever);
}

void AttachmentTimers::Unbind(const AttachmentId& id, SessionId stream, Deadline ends) {
  Presence& presence = presences_.at(id);
  presence.streams.erase(stream);
  by_stream_.erase({stream, id});
  if (presence.streams.empty()) lingers_.Set(id, ends);
}

std::vector<AttachmentId> AttachmentTimers::BoundTo(SessionId stream) const {
  std::vector<AttachmentId> ids;
  for (auto next = by_stream_.lower_bound({stream, {}});
       next != by_stream_.end() && next->first == stream; ++next) {
    ids.push_back(next->second);
  }
  return ids;
}

}  // namespace escrow::core
