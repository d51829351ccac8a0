// The faults of a disk that no peer can make up for, and that therefore end a node.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>
#include <stdexcept>

#include "broker/cluster/scrub/open_log.h"
#include "tests/broker/cluster/virtual_cluster.h"

namespace escrow::cluster {
namespace {

// Fails with the error of a real disk, which is the same as for a sector that cannot be read.
class DiskThatCannotRemoveSegments final : public storage::FileSystem {
 public:
  explicit DiskThatCannotRemoveSegments(storage::FileSystem& disk) : disk_(disk) {}

  absl::Status Remove(const std::string& path) override {
    return path.ends_with(".log") ? absl::ErrnoToStatus(EIO, "cannot remove") : disk_.Remove(path);
  }

  absl::StatusOr<std::shared_ptr<storage::File>> Open(const std::string& path,
                                                      storage::OpenMode mode) override {
    return disk_.Open(path, mode);
  }
  absl::StatusOr<std::vector<std::string>> List(const std::string& directory) override {
    return disk_.List(directory);
  }
  absl::Status Rename(const std::string& from, const std::string& to) override {
    return disk_.Rename(from, to);
  }
  absl::Status CreateDirectories(const std::string& path) override {
    return disk_.CreateDirectories(path);
  }
  absl::Status SyncDirectory(const std::string& path) override { return disk_.SyncDirectory(path); }
  absl::StatusOr<std::uint64_t> FreeBytes(const std::string& directory) override {
    return disk_.FreeBytes(directory);
  }
  absl::Status SetBallast(const std::string& directory, std::uint64_t bytes) override {
    return disk_.SetBallast(directory, bytes);
  }

 private:
  storage::FileSystem& disk_;
};

TEST(FailingDisk, AFailedWriteWhileTheLogIsReplacedEndsTheNode) {
  VirtualCluster cluster;
  cluster.b.Kill();
  cluster.b.ReplaceDisk({});
  DiskThatCannotRemoveSegments disk(cluster.b.disk());
  cluster.b.StartOn(disk);
  EXPECT_THAT([&] { cluster.Pass(std::chrono::seconds(5)); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("cannot remove")));
  cluster.b.Kill();
}

// Writes a batch on a node of a cluster of these members, damages its header, and opens the log.
absl::Status OpenWithoutTheEnd(const std::vector<std::string>& members) {
  testing::SimulatedDisk disk;
  testing::ModelStore index;
  const storage::LogOptions options = {.directory = "log"};
  Identity identity = Identity::Load(disk, {.directory = "node", .name = "a"}).value();
  peers::Roster roster;
  roster.set_cluster_id(1);
  for (const std::string& name : members) roster.add_members()->set_name(name);
  EXPECT_EQ(identity.Join(roster), absl::OkStatus());

  const auto log = OpenNodeLog(disk, index, options, identity, 0).value();
  EXPECT_EQ(Replica(log, index).BeginEpoch(1, "a", 0), absl::OkStatus());
  EXPECT_EQ(log->Seal(), absl::OkStatus());
  const storage::Segment segment = log->SegmentAt(log->start());
  disk.FlipBit(segment.path, segment.FileOffset(log->start()));
  return OpenNodeLog(disk, index, options, identity, 0).status();
}

TEST(FailingDisk, TheEndOfALogIsGivenUpOnlyIfAnotherNodeMayHaveIt) {
  EXPECT_EQ(OpenWithoutTheEnd({"a", "b"}), absl::OkStatus());
  EXPECT_EQ(OpenWithoutTheEnd({"a"}).code(), absl::StatusCode::kDataLoss);
}

}  // namespace
}  // namespace escrow::cluster
