#include "broker/core/state/attachments.h"

#include <utility>

namespace escrow::core {

void SaveAttachment(const AttachmentId& id, const Attachment& attachment, records::Attached& out) {
  out.set_group(id.target.group);
  out.set_topic(id.target.topic);
  out.set_owner(Raw(id.owner));
  out.set_exclusive(attachment.exclusive);
  out.set_linger_ms(attachment.linger_ms);
  out.set_access_key(attachment.access_key);
}

void Attachments::Put(const AttachmentId& id, Attachment attachment) {
  Remove(id);
  ++count_by_key_[attachment.access_key];
  by_id_.emplace(id, std::move(attachment));
}

void Attachments::Remove(const AttachmentId& id) {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return;
  const std::string& key = found->second.access_key;
  if (--count_by_key_.at(key) == 0) count_by_key_.erase(key);
  by_id_.erase(found);
}

const Attachment* Attachments::Find(const AttachmentId& id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second;
}

Attachments::Owners Attachments::OwnersOf(const AttachTarget& target) const {
  return {by_id_.lower_bound({target, OwnerId{0}}),
          by_id_.upper_bound({target, OwnerId{UINT64_MAX}})};
}

bool Attachments::IsExclusive(const AttachTarget& target) const {
  const Owners owners = OwnersOf(target);
  return !owners.empty() && owners.begin()->second.exclusive;
}

std::size_t Attachments::CountOfKey(const std::string& access_key) const {
  const auto found = count_by_key_.find(access_key);
  return found == count_by_key_.end() ? 0 : found->second;
}

}  // namespace escrow::core
