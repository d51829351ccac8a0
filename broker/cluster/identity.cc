#include "broker/cluster/identity.h"

#include <google/protobuf/text_format.h>

#include "broker/core/base/proto_text.h"
#include "broker/core/base/refusal.h"
#include "common/status_macros.h"
#include "storage/data_directory.h"

namespace escrow::cluster {

absl::StatusOr<Identity> Identity::Load(storage::FileSystem& files, const Options& options) {
  Identity identity(files, options.directory);
  identity.kept_.set_node(options.name);
  const std::string path = options.directory + "/" + storage::kClusterFileName;
  const auto file = files.Open(path, storage::OpenMode::kRead);
  if (absl::IsNotFound(file.status())) return identity;
  ESCROW_RETURN_IF_ERROR(file.status());
  ESCROW_ASSIGN_OR_RETURN(const std::string text, (*file)->Read(0, 4 * kKiB));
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

absl::Status Identity::Found(std::uint64_t cluster_id, std::uint64_t epoch) {
  kept_.set_cluster_id(cluster_id);
  kept_.set_promised(std::max(promised(), epoch));
  kept_.set_founding(true);
  return Save();
}

absl::Status Identity::Join(std::uint64_t cluster_id) {
  if (kept_.cluster_id() == cluster_id && !is_founding() && is_saved_) return absl::OkStatus();
  kept_.set_cluster_id(cluster_id);
  kept_.clear_founding();
  return Save();
}

absl::Status Identity::Promise(std::uint64_t epoch) {
  if (epoch <= promised() && is_saved_) return absl::OkStatus();
  kept_.set_promised(std::max(promised(), epoch));
  return Save();
}

absl::Status Identity::SetIntact(bool intact) {
  if (intact == is_intact() && is_saved_) return absl::OkStatus();
  kept_.set_intact(intact);
  return Save();
}

absl::Status Identity::Save() {
  absl::Status status =
      storage::ReplaceFile(*files_, directory_, storage::kClusterFileName, core::ProtoText(kept_));
  is_saved_ = status.ok();
  return status;
}

}  // namespace escrow::cluster
