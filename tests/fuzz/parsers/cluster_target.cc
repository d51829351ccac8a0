// The file CLUSTER is refused, or keeps its cluster and its promise through a rewrite. No edit of a
// roster leaves it without a node in sync, and a refused edit changes nothing. No roll call makes a
// roster whose in-sync nodes are not all members.
#include <glog/logging.h>
#include <google/protobuf/text_format.h>

#include "broker/cluster/founding/lineage.h"
#include "broker/cluster/founding/roll_call.h"
#include "broker/cluster/identity.h"
#include "broker/cluster/roster.h"
#include "storage/data_directory.h"
#include "test-kit/src/simulated_disk.h"
#include "tests/fuzz/parsers/targets.h"

namespace escrow::fuzz {
namespace {

void CheckIdentityFile(absl::string_view content) {
  const cluster::Options options{.directory = "data", .name = "a"};
  testing::SimulatedDisk disk;
  CHECK_EQ(disk.CreateDirectories("data"), absl::OkStatus());
  CHECK_EQ(storage::ReplaceFile(disk, "data", storage::kClusterFileName, content),
           absl::OkStatus());
  absl::StatusOr<cluster::Identity> identity = cluster::Identity::Load(disk, options);
  if (!identity.ok()) {
    CHECK(absl::IsFailedPrecondition(identity.status()) ||
          absl::IsInvalidArgument(identity.status()))
        << identity.status();
    return;
  }
  CHECK_NE(identity->cluster_id(), 0U) << "a damaged file passes for a new node's";
  CHECK_EQ(identity->Promise(identity->promised() + 1), absl::OkStatus());
  const cluster::Identity again = cluster::Identity::Load(disk, options).value();
  CHECK(again.cluster_id() == identity->cluster_id() && again.promised() == identity->promised() &&
        again.kept().SerializeAsString() == identity->kept().SerializeAsString());
}

void CheckEdit(const v1::Command& command, const v1::peers::Roster& before) {
  v1::peers::Roster after = before;
  if (cluster::Edit(command, {.has_leader = true, .serves = true, .min_in_sync = 2}, after)) {
    CHECK_EQ(after.SerializeAsString(), before.SerializeAsString());
  } else if (command.has_remove_node()) {
    const std::string& name = command.remove_node().name();
    CHECK(name != before.leader() && cluster::FindMember(after, name) == nullptr);
    CHECK(!cluster::InSyncOf(after).contains(name));
    CHECK_EQ(after.in_sync().empty(), before.in_sync().empty());
  } else {
    CHECK(cluster::InSyncOf(after).contains(after.successor()));
  }
}

void CheckRollCall(v1::peers::RollCall call) {
  cluster::Entry asked;
  asked.mutable_member()->set_name("a");
  v1::peers::Roster founded;
  if (!cluster::Found(call, asked, 7, founded)) CHECK(!cluster::HasMembers(call));
  cluster::Record(call, asked);
  if (cluster::BeginRecovery({}, 2, call)) return;
  CHECK(!cluster::HasForked(call));
  const std::optional<v1::peers::Roster> recovered = cluster::EndRecovery(call, 2);
  if (!recovered) return;
  CHECK(!recovered->in_sync().empty());
  for (const std::string& name : recovered->in_sync())
    CHECK(cluster::FindMember(*recovered, name) != nullptr);
}

void CheckRoster(absl::string_view bytes) {
  v1::peers::Roster roster;
  if (!roster.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return;
  CHECK_EQ(cluster::Describe(roster).nodes_size(), roster.members_size());
  CHECK(cluster::MayFollow(roster.lineage(), roster.lineage()));
  CheckRollCall(roster.roll_call());
  for (const char* name : {"a", "b", ""}) {
    v1::Command command;
    command.mutable_transfer_leadership()->set_to(name);
    CheckEdit(command, roster);
    for (const bool force : {false, true}) {
      command.mutable_remove_node()->set_name(name);
      command.mutable_remove_node()->set_force(force);
      CheckEdit(command, roster);
    }
  }
}

}  // namespace

void FuzzCluster(absl::string_view input) {
  CheckIdentityFile(input);
  CheckRoster(input);
}

std::vector<std::string> ClusterSeeds() {
  v1::peers::Roster roster;
  CHECK(google::protobuf::TextFormat::ParseFromString(
      "cluster_id: 7 epoch: 3 leader: 'a' in_sync: ['a', 'b', 'c'] successor: 'b' "
      "members: [{ name: 'a' address: 'h:1' }, { name: 'b' }, { name: 'c' }]",
      &roster));
  v1::peers::Roster lost;
  CHECK(google::protobuf::TextFormat::ParseFromString(
      "roll_call { entries { member { name: 'b' } has_data: true halted: true last { end: 9 } "
      "identity { cluster_id: 7 node: 'b' roster { members: 'b' lineage { serial: 1 stamps: 5 } } "
      "} } }",
      &lost));
  return {"cluster_id: 7\nnode: \"a\"\npromised: 3\nfounding: true\n", roster.SerializeAsString(),
          lost.SerializeAsString()};
}

}  // namespace escrow::fuzz
