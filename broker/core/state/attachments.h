// Which owners are attached to which groups, temporary topics and names. See attach.proto.
#pragma once

#include <compare>
#include <cstdint>
#include <ranges>
#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "broker/core/base/ids.h"
#include "broker/core/base/records.h"

namespace escrow::core {

// A group on a topic; without a group, a temporary topic; without a topic, a name.
struct AttachTarget {
  // The group that is named as its temporary topic has that topic's owner.
  static AttachTarget Of(const std::string& group, const std::string& topic) {
    return {group == topic && IsTemporaryName(topic) ? "" : group, topic};
  }

  std::string group;
  std::string topic;

  auto operator<=>(const AttachTarget&) const = default;
};

struct AttachmentId {
  AttachTarget target;
  OwnerId owner{};

  auto operator<=>(const AttachmentId&) const = default;
};

struct Attachment {
  bool exclusive = false;
  std::uint32_t linger_ms = 0;
  // Empty on a broker without keys.
  std::string access_key;

  bool operator==(const Attachment&) const = default;
};

void SaveAttachment(const AttachmentId& id, const Attachment& attachment, records::Attached& out);

class Attachments {
 public:
  using ById = absl::btree_map<AttachmentId, Attachment>;
  using Owners = std::ranges::subrange<ById::const_iterator>;

  void Put(const AttachmentId& id, Attachment attachment);
  void Remove(const AttachmentId& id);

  const Attachment* Find(const AttachmentId& id) const;
  Owners OwnersOf(const AttachTarget& target) const;
  bool IsExclusive(const AttachTarget& target) const;
  std::size_t CountOfKey(const std::string& access_key) const;
  const ById& all() const { return by_id_; }

 private:
  ById by_id_;
  absl::flat_hash_map<std::string, std::size_t> count_by_key_;
};

}  // namespace escrow::core
