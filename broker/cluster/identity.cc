#include "broker/cluster/identity.h"

#include <google/protobuf/text_format.h>

#include "broker/cluster/founding/lineage.h"
#include "broker/core/base/proto_text.h"
#include "broker/core/base/refusal.h"
#include "common/status_macros.h"
#include "storage/data_directory.h"

namespace escrow::cluster {
namespace {

// An empty file beside CLUSTER.
constexpr const char* kLostEndFileName = "LOST-END";

}  // namespace

absl::StatusOr<Identity> Identity::Load(storage::FileSystem& files, const Options& options) {
  Identity identity(files, options.directory);
  identity.kept_.set_node(options.name);
  const auto lost_end =
      files.Open(options.directory + "/" + kLostEndFileName, storage::OpenMode::kRead);
  if (!absl::IsNotFound(lost_end.status())) ESCROW_RETURN_IF_ERROR(lost_end.status());
  identity.has_lost_end_file_ = lost_end.ok();
  const std::string path = options.directory + "/" + storage::kClusterFileName;
  const auto file = files.Open(path, storage::OpenMode::kRead);
  if (absl::IsNotFound(file.status())) return identity;
  ESCROW_RETURN_IF_ERROR(file.status());
  ESCROW_ASSIGN_OR_RETURN(const std::string text, (*file)->Read(0, 64 * kKiB));
  if (!google::protobuf::TextFormat::ParseFromString(text, &identity.kept_) ||
      identity.cluster_id() == 0) {
    return absl::FailedPreconditionError(
        path + " is damaged; empty the data directory, and the node copies the log anew");
  }
  if (identity.kept_.node() != options.name) {
    return absl::InvalidArgumentError(absl::StrCat(options.directory, " belongs to node ",
                                                   core::Quote(identity.kept_.node()), ", not ",
                                                   options.name, "; check --node and --data-dir"));
  }
  return identity;
}

absl::Status Identity::Join(const peers::Roster& roster) {
  // A leader may have told of a later roster. An earlier release changes one without a stamp.
  if (Descends(roster.lineage(), lineage())) {
    peers::Digest digest = DigestOf(roster);
    is_roster_saved_ &= digest.SerializeAsString() == kept_.roster().SerializeAsString();
    *kept_.mutable_roster() = std::move(digest);
  }
  is_saved_ &= kept_.cluster_id() == roster.cluster_id() && !kept_.founding();
  kept_.set_cluster_id(roster.cluster_id());
  kept_.clear_founding();
  ESCROW_RETURN_IF_ERROR(Promise(roster.epoch()));
  const absl::Status saved = SaveRoster();
  return absl::IsResourceExhausted(saved) ? absl::OkStatus() : saved;
}

absl::Status Identity::WriteUnder(const peers::Digest& roster) {
  const std::uint64_t serial = roster.lineage().serial();
  if (serial <= kept_.written_under()) return SaveRoster();
  if (serial > lineage().serial()) *kept_.mutable_roster() = roster;
  kept_.set_written_under(serial);
  is_roster_saved_ = false;
  return SaveRoster();
}

absl::Status Identity::Promise(std::uint64_t epoch) {
  if (epoch <= promised() && is_saved_) return absl::OkStatus();
  kept_.set_promised(std::max(promised(), epoch));
  return Save();
}

absl::Status Identity::SetIntact(bool intact) {
  if (intact != is_intact() || !is_saved_) {
    kept_.set_intact(intact);
    ESCROW_RETURN_IF_ERROR(Save());
  }
  // If it stays, the mark overrules it.
  if (intact && has_lost_end_file_)
    has_lost_end_file_ = !files_->Remove(directory_ + "/" + kLostEndFileName).ok();
  return absl::OkStatus();
}

absl::Status Identity::NoteLostEnd() {
  ESCROW_RETURN_IF_ERROR(storage::ReplaceFile(*files_, directory_, kLostEndFileName, ""));
  has_lost_end_file_ = true;
  return SetIntact(false);
}

absl::Status Identity::Save() {
  absl::Status status =
      storage::ReplaceFile(*files_, directory_, storage::kClusterFileName, core::ProtoText(kept_));
  is_saved_ = status.ok();
  is_roster_saved_ |= status.ok();
  return status;
}

absl::Status Identity::SaveRoster() {
  if (is_roster_saved_) return absl::OkStatus();
  const bool was_saved = is_saved_;
  absl::Status status = Save();
  is_saved_ |= was_saved;
  return status;
}

}  // namespace escrow::cluster
