#include "broker/cluster/scrub/open_log.h"

#include <glog/logging.h>

#include "broker/runtime/recovery.h"
#include "common/status_macros.h"
#include "storage/mend/salvage.h"

namespace escrow::cluster {

absl::StatusOr<std::shared_ptr<storage::CommitLog>> OpenNodeLog(storage::FileSystem& files,
                                                                storage::KeyValueStore& store,
                                                                storage::LogOptions options,
                                                                Identity& identity,
                                                                std::int64_t now_ms) {
  options.has_peers = true;
  const auto open = [&]() -> absl::StatusOr<std::shared_ptr<storage::CommitLog>> {
    std::vector<LogPosition> salvaged;
    if (options.at_damage != storage::AtDamage::kRefuse) {
      ESCROW_ASSIGN_OR_RETURN(salvaged, storage::SalvageSegments(files, options, now_ms));
    }
    ESCROW_ASSIGN_OR_RETURN(auto opened, runtime::OpenLog(files, store, options, now_ms));
    for (const LogPosition base : salvaged) {
      const absl::Status damage = opened.log->DamageAt(base, "the file was damaged");
      opened.log->damage_reports().Add({base, 0}, damage).IgnoreError();
    }
    return std::move(opened.log);
  };

  auto log = open();
  const bool is_only_copy =
      identity.cluster_id() == 0 || identity.kept().roster().members_size() == 1;
  if (!absl::IsDataLoss(log.status()) || is_only_copy) return log;
  LOG(WARNING) << log.status().message() << "; the other nodes will be asked for those bytes";
  options.at_damage = storage::AtDamage::kPassOver;
  log = open();
  if (!absl::IsDataLoss(log.status())) return log;

  LOG(WARNING) << "The end of the log is lost (" << log.status().message()
               << "), so this node counts as empty until it has caught up with a leader";
  ESCROW_RETURN_IF_ERROR(identity.NoteLostEnd());
  ESCROW_RETURN_IF_ERROR(store.Clear());
  options.at_damage = storage::AtDamage::kCutOffTail;
  return open();
}

}  // namespace escrow::cluster
