#include "broker/core/attachments/describe.h"

namespace escrow::core {
namespace {

void DescribeAttachment(const AttachmentTimers& timers, Moment now, const AttachmentId& id,
                        v1::AttachmentInfo& info) {
  info.set_client(timers.Of(id).client);
  info.set_connected(!timers.Of(id).streams.empty());
  if (!info.connected()) info.set_ends_in_ms(now.MillisUntil(timers.lingers().Get(id)));
}

}  // namespace

void DescribeOwners(const State& state, const Timers& timers, Moment now, v1::GroupInfo& info) {
  for (const auto& [id, attachment] :
       state.attachments.OwnersOf(AttachTarget::Of(info.group(), info.topic()))) {
    info.set_exclusive(attachment.exclusive);
    info.set_attached(info.attached() + 1);
    if (info.owners_size() < limits::kListedOwners)
      DescribeAttachment(timers.attachments, now, id, *info.add_owners());
  }
}

void DescribeOwner(const State& state, const Timers& timers, Moment now, v1::TopicInfo& info) {
  for (const auto& [id, attachment] : state.attachments.OwnersOf({.topic = info.name()}))
    DescribeAttachment(timers.attachments, now, id, *info.mutable_owner());
}

}  // namespace escrow::core
