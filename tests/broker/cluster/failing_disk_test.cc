// Nodes whose disks rot, lose files, fill up or fail.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>
#include <stdexcept>

#include "absl/strings/match.h"
#include "broker/cluster/scrub/open_log.h"
#include "storage/offline/log_walk.h"
#include "tests/broker/cluster/virtual_cluster.h"

namespace escrow::cluster {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Machine = VirtualCluster::Machine;

// Fails with the errors of a real disk. EIO is the same as for a sector that cannot be read.
class RefusingDisk final : public storage::FileSystem {
 public:
  explicit RefusingDisk(storage::FileSystem& disk) : disk_(disk) {}

  absl::Status Remove(const std::string& path) override {
    if (path.ends_with(".log") && removal_error != 0) return Refuse(removal_error, "cannot remove");
    return disk_.Remove(path);
  }
  absl::Status Rename(const std::string& from, const std::string& to) override {
    if (from.ends_with(".log") && rename_error != 0) return Refuse(rename_error, "cannot rename");
    return disk_.Rename(from, to);
  }
  absl::StatusOr<std::shared_ptr<storage::File>> Open(const std::string& path,
                                                      storage::OpenMode mode) override {
    if (path.ends_with("CLUSTER.tmp") && lacks_inodes) return Refuse(ENOSPC, "cannot open");
    return disk_.Open(path, mode);
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& directory) override {
    return disk_.List(directory);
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

  // These two are for segments.
  int removal_error = 0;
  int rename_error = 0;
  bool lacks_inodes = false;
  int refusals = 0;

 private:
  absl::Status Refuse(int error, absl::string_view what) {
    ++refusals;
    return absl::ErrnoToStatus(error, what);
  }

  storage::FileSystem& disk_;
};

class DiskStory : public ::testing::Test, public VirtualCluster {
 protected:
  explicit DiskStory(std::uint64_t log_limit = 0) : VirtualCluster({.size = log_limit}) {}
  void TearDown() override { KillAll(); }

  void KillAll() {
    for (Machine* machine : {&a, &b, &c}) machine->Kill();
  }

  // With a leading again.
  void RestartOnRefusingDisks() {
    KillAll();
    a.StartOn(disk_of_a);
    Pass(500ms);
    b.StartOn(disk_of_b);
    c.Start();
    ASSERT_LT(a.TimeToSend(), 10s);
    ASSERT_EQ(&leader(), &a);
    Pass(1s);
    ASSERT_EQ(roster().in_sync_size(), 3);
  }

  void FillSegments(int count) {
    for (int sent = 0; sent < 2 * count; ++sent)
      ASSERT_LT(a.TimeToSend(10s, std::string(33 * kKiB, '.')), 10s);
  }

  static std::vector<std::string> SegmentsOf(Machine& machine) {
    std::vector<std::string> paths;
    for (const std::string& name :
         machine.disk().List("log").value_or(std::vector<std::string>())) {
      if (name.ends_with(".log")) paths.push_back("log/" + name);
    }
    return paths;
  }

  struct Place {
    std::string path;
    std::uint64_t batch = 0;
    std::uint64_t item = 0;
  };

  // Nothing if the log lacks that body, or has any damage.
  static std::optional<Place> Find(Machine& machine, const std::string& body) {
    std::optional<std::pair<LogPosition, LogPosition>> found;
    const auto look = [&](const storage::Boundary& batch, const storage::Item& item) {
      if (absl::StrContains(item.content, body)) found = {batch.position, item.extent.position};
      return absl::OkStatus();
    };
    storage::WalkResult walk;
    const absl::Status walked = storage::WalkLog(machine.disk(), {.directory = "log"}, walk, look);
    if (!walked.ok() || !walk.damage.empty() || !found) return std::nullopt;
    const storage::Segment& segment = walk.SegmentAt(found->first);
    return Place{segment.path, segment.FileOffset(found->first),
                 segment.FileOffset(found->second) + storage::kItemHeaderSize};
  }

  static void LoseTheEnd(Machine& machine) {
    const std::string last = SegmentsOf(machine).back();
    ASSERT_EQ(machine.disk().Open(last, storage::OpenMode::kWrite).value()->Truncate(10),
              absl::OkStatus());
  }

  RefusingDisk disk_of_a{a.disk()};
  RefusingDisk disk_of_b{b.disk()};
};

TEST_F(DiskStory, AFailedWriteWhileTheLogIsReplacedEndsTheNode) {
  b.Kill();
  b.ReplaceDisk({});
  disk_of_b.removal_error = EIO;
  b.StartOn(disk_of_b);
  EXPECT_THAT([&] { Pass(5s); },
              ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("cannot remove")));
}

// After a restart, such a node would believe a restored etcd that has c in sync.
TEST_F(DiskStory, NothingIsConfirmedUnderARosterThatTheFollowerCannotSave) {
  RestartOnRefusingDisks();
  disk_of_b.lacks_inodes = true;
  c.Kill();
  EXPECT_EQ(a.TimeToSend(10s), 10s);
  EXPECT_THAT(roster().in_sync(), ElementsAre("a", "b"));
  b.reaches_etcd = false;
  disk_of_b.lacks_inodes = false;
  EXPECT_LT(a.TimeToSend(), 1s);
}

TEST_F(DiskStory, NothingIsConfirmedUnderARosterThatTheLeaderCannotSave) {
  RestartOnRefusingDisks();
  disk_of_a.lacks_inodes = true;
  c.Kill();
  EXPECT_EQ(b.TimeToSend(10s), 10s);
  disk_of_a.lacks_inodes = false;
  EXPECT_LT(b.TimeToSend(), 5s);
}

TEST_F(DiskStory, AFollowerThatCannotSaveTheRosterIsDroppedUntilItCan) {
  RestartOnRefusingDisks();
  c.Kill();
  ASSERT_LT(a.TimeToSend(), 5s);
  disk_of_b.lacks_inodes = true;
  c.Start();
  EXPECT_TRUE(PassUntil([&] { return InSyncOf(roster()) == Names{"a", "c"}; }));
  EXPECT_LT(a.TimeToSend(), 1s);
  disk_of_b.lacks_inodes = false;
  EXPECT_TRUE(PassUntil([&] { return roster().in_sync_size() == 3; }));
}

TEST_F(DiskStory, ALogWithoutItsOldestFileIsKeptUntilTheLeaderHasAllOfItWhole) {
  FillSegments(2);
  a.TimeToSend(1s, "whole on b alone");
  FillSegments(2);
  Pass(2s);
  b.Kill();
  for (Machine* machine : {&a, &c}) {
    const Place place = Find(*machine, "whole on b alone").value();
    machine->disk().FlipBit(place.path, place.item + 1);
  }
  const std::string oldest = SegmentsOf(b).front();
  ASSERT_EQ(b.disk().Remove(oldest), absl::OkStatus());
  b.Start();
  Pass(10s);
  EXPECT_EQ(SegmentsOf(b).front(), oldest);
  EXPECT_TRUE(Find(a, "whole on b alone"));
  EXPECT_TRUE(Find(b, "whole on b alone"));
}

TEST_F(DiskStory, NodesThatHaveAllLostTheEndOfTheLogWaitForAnOperator) {
  FillSegments(2);
  Pass(2s);
  KillAll();
  for (Machine* machine : {&a, &b, &c}) LoseTheEnd(*machine);
  for (int starts = 0; starts < 2; ++starts) {
    KillAll();
    for (Machine* machine : {&a, &b, &c}) machine->Start();
    EXPECT_EQ(a.TimeToSend(15s), 15s);
  }
  EXPECT_THAT(a.Outage(), HasSubstr("has lost the end of its log"));

  for (Machine* machine : {&b, &c}) {
    machine->Kill();
    machine->ReplaceDisk({});
    ASSERT_EQ(a.RemoveByForce(machine->name()), "");
  }
  b.Start();
  EXPECT_LT(a.TimeToSend(), 5s);
}

TEST_F(DiskStory, ANodeThatHasLostTheEndOfItsLogCatchesUpWithOneThatHasNot) {
  FillSegments(2);
  a.TimeToSend(1s, "last words");
  Pass(2s);
  KillAll();
  for (Machine* machine : {&a, &b}) LoseTheEnd(*machine);
  for (Machine* machine : {&a, &b, &c}) machine->Start();
  ASSERT_LT(a.TimeToSend(), 10s);
  EXPECT_TRUE(Find(a, "last words"));
  Pass(1s);
  EXPECT_THAT(a.disk().List("node").value(), ElementsAre("CLUSTER"));
}

class RetentionStory : public DiskStory {
 protected:
  RetentionStory() : DiskStory(512 * kKiB) {}
};

// The search for a header that follows the first damaged one passes over the second.
TEST_F(RetentionStory, AReplayThatWaitsBehindTwoDamagedHeadersGivesUpWhatTheLeaderHasDeleted) {
  Pass(2s);
  a.TimeToSend(1s, "first order");
  // The index is written once a second, so the next replay begins between the two.
  Pass(300ms);
  a.TimeToSend(1s, "second order");
  FillSegments(4);
  b.Kill();
  for (const Place& place : {Find(b, "first order").value(), Find(b, "second order").value()})
    b.disk().FlipBit(place.path, place.batch);
  const std::string damaged = SegmentsOf(b).front();
  while (SegmentsOf(a).front() == damaged) {
    ASSERT_NO_FATAL_FAILURE(FillSegments(1));
    Pass(2s);
  }
  ASSERT_LT(SegmentsOf(a).front(), SegmentsOf(b).back());
  b.Start();
  EXPECT_TRUE(PassUntil([&] { return SegmentsOf(b) == SegmentsOf(a); }));
}

TEST_F(RetentionStory, ASegmentThatAFullDiskCannotRenameIsDeleted) {
  RestartOnRefusingDisks();
  const std::uint64_t epoch = roster().epoch();
  const std::string oldest = SegmentsOf(a).front();
  disk_of_a.rename_error = disk_of_b.rename_error = ENOSPC;
  FillSegments(10);
  Pass(3s);
  EXPECT_GT(disk_of_a.refusals, 0);
  EXPECT_EQ(roster().epoch(), epoch);
  EXPECT_NE(SegmentsOf(a).front(), oldest);
  EXPECT_EQ(SegmentsOf(b), SegmentsOf(a));
}

// A file system that copies on write needs room even for that.
TEST_F(RetentionStory, ASegmentThatAFullDiskCannotDeleteIsDeletedLater) {
  RestartOnRefusingDisks();
  const std::uint64_t epoch = roster().epoch();
  for (RefusingDisk* disk : {&disk_of_a, &disk_of_b})
    disk->removal_error = disk->rename_error = ENOSPC;
  FillSegments(10);
  Pass(3s);
  EXPECT_GT(disk_of_a.refusals, 0);
  for (RefusingDisk* disk : {&disk_of_a, &disk_of_b}) disk->removal_error = disk->rename_error = 0;
  Pass(3s);
  EXPECT_EQ(roster().epoch(), epoch);
  EXPECT_EQ(SegmentsOf(a), SegmentsOf(c));
  EXPECT_EQ(SegmentsOf(b), SegmentsOf(c));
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
