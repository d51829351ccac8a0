#include "broker/cluster/founding/lineage.h"

namespace escrow::cluster {
namespace {

constexpr int kBitsForWrites = 40;

std::optional<std::uint64_t> StampAt(const peers::Lineage& lineage, std::uint64_t serial) {
  const std::uint64_t age = lineage.serial() - serial;
  if (serial > lineage.serial() || std::cmp_greater_equal(age, lineage.stamps_size()))
    return std::nullopt;
  return lineage.stamps(lineage.stamps_size() - 1 - static_cast<int>(age));
}

}  // namespace

void Extend(peers::Lineage& lineage, std::uint64_t stamp) {
  lineage.set_serial(lineage.serial() + 1);
  auto& stamps = *lineage.mutable_stamps();
  stamps.Add(stamp);
  if (stamps.size() > kStampsKept) stamps.erase(stamps.begin(), stamps.end() - kStampsKept);
}

std::uint64_t RecoveriesOf(const peers::Lineage& lineage) {
  return lineage.serial() >> kBitsForWrites;
}

peers::Lineage LineageOfRecovery(std::uint64_t number) {
  peers::Lineage lineage;
  lineage.set_serial(number << kBitsForWrites);
  return lineage;
}

bool DifferAt(const peers::Lineage& one, const peers::Lineage& other, std::uint64_t serial) {
  const std::optional<std::uint64_t> first = StampAt(one, serial);
  const std::optional<std::uint64_t> second = StampAt(other, serial);
  return first && second && first != second;
}

bool Descends(const peers::Lineage& later, const peers::Lineage& earlier) {
  return later.serial() >= earlier.serial() && !DifferAt(later, earlier, earlier.serial());
}

// A leader may be a few writes behind, such as the one with which this node has joined.
bool MayFollow(const peers::Lineage& own, const peers::Lineage& leaders) {
  return Descends(leaders, own) || (StampAt(own, leaders.serial()) && Descends(own, leaders));
}

peers::Digest DigestOf(const peers::Roster& roster) {
  peers::Digest digest;
  *digest.mutable_lineage() = roster.lineage();
  // The file CLUSTER is text, which cannot hold the fields of a later release.
  digest.DiscardUnknownFields();
  *digest.mutable_left_out() = roster.left_out();
  for (const peers::Roster::Member& member : roster.members()) digest.add_members(member.name());
  return digest;
}

}  // namespace escrow::cluster
