#include "tests/sim/cluster/bit_rot.h"

#include <algorithm>

#include "storage/log/log_tail.h"
#include "storage/offline/log_walk.h"

namespace escrow::sim {
namespace {

// Rot in a node's last write looks like a write that never finished, and so rolls its disk back.
bool IsInLastWrite(NodeHost& node, const storage::Segment& segment, LogPosition position) {
  auto file = node.disk().Open(segment.path, storage::OpenMode::kRead).value();
  storage::SegmentReader reader(
      std::make_shared<storage::OpenSegment>(storage::OpenSegment{segment, std::move(file)}));
  return storage::DurableByLaterFrames(reader, position).value() <= position;
}

}  // namespace

void BitRot::Strike() {
  // By position and epoch, how many nodes have the batch, and where it ends.
  std::map<std::pair<LogPosition, std::uint64_t>, std::pair<std::size_t, LogPosition>> batches;
  std::vector<storage::WalkResult> logs(deployment_.nodes.size());
  for (NodeHost& node : deployment_.nodes) {
    const auto note = [&](const storage::Boundary& batch, const storage::Item& item) {
      auto& [copies, end] = batches[{batch.position, batch.epoch}];
      copies += item.extent.position == batch.position + storage::kBatchHeaderSize ? 1 : 0;
      end = std::max(end, item.extent.end());
      return absl::OkStatus();
    };
    const std::string& directory = world_.scenario.broker.log.directory;
    if (!storage::WalkLog(node.disk(), {.directory = directory}, logs[node.rank()], note).ok())
      return;
  }
  std::vector<std::pair<LogPosition, LogPosition>> shared;
  for (const auto& [name, batch] : batches) {
    if (batch.first == logs.size()) shared.emplace_back(name.first, batch.second);
  }
  // A node is known to its peers by its last batch, and rot there is a lost disk.
  if (shared.size() < 2) return;
  shared.pop_back();

  Random& random = world_.random;
  const auto [begin, end] = random.Among(shared);
  const int keeper =
      keepers_.try_emplace(begin, random.Among(deployment_.nodes).rank()).first->second;
  const LogPosition position = begin + (random.Next() % (end - begin));
  int struck = 0;
  for (NodeHost& node : deployment_.nodes) {
    const storage::WalkResult& log = logs[node.rank()];
    const storage::Segment& segment = log.SegmentAt(begin);
    if (node.rank() == keeper || random.Percent(35)) continue;
    if (segment.base != log.segments.back().base && log.segments.size() > 2 && random.Percent(10)) {
      world_.Count("rot in a segment's header");
      FlipBit(node, segment.path, random.Next() % storage::kSegmentHeaderSize);
      continue;
    }
    if (segment.base == log.segments.back().base && IsInLastWrite(node, segment, begin)) continue;
    world_.Count(node.runtime() != nullptr ? "rot on the leader" : "rot on a follower");
    if (++struck == 2) world_.Count("the same rot on two nodes");
    FlipBit(node, segment.path, segment.FileOffset(position));
  }
}

void BitRot::FlipBit(NodeHost& node, const std::string& path, std::uint64_t offset) {
  world_.Trace("on node ", node.name(), ", ", path, " rots at ", offset);
  node.disk().FlipBit(path, offset);
  flips_.push_back({&node, path, offset, node.disk().Content(path)[offset]});
}

bool BitRot::IsAnyLeft() {
  std::erase_if(flips_, [](const Flip& flip) {
    const auto file = flip.node->disk().Open(flip.path, storage::OpenMode::kRead);
    return !file.ok() || *(*file)->Read(flip.offset, 1) != std::string(1, flip.rotten);
  });
  return !flips_.empty();
}

}  // namespace escrow::sim
