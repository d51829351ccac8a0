// Opens a node's log, even a damaged one if the cluster can mend it.
#pragma once

#include <memory>

#include "broker/cluster/identity.h"
#include "storage/index/key_value_store.h"
#include "storage/log/commit_log.h"

namespace escrow::cluster {

// Damage within the log stays, and is reported for the scrubber to mend. If the log's end is gone,
// the node may lack what it has confirmed, and first notes that it is no longer intact. A directory
// of no cluster, or of a cluster's only node, has no peers, and is refused as a single broker's is.
absl::StatusOr<std::shared_ptr<storage::CommitLog>> OpenNodeLog(storage::FileSystem& files,
                                                                storage::KeyValueStore& store,
                                                                storage::LogOptions options,
                                                                Identity& identity,
                                                                std::int64_t now_ms);

}  // namespace escrow::cluster
