// The runtime's settings.
#pragma once

#include <cstdint>

#include "broker/core/base/config.h"
#include "storage/log/log_options.h"

namespace escrow::runtime {

struct RetentionOptions {
  core::Millis age = std::chrono::hours(72);
  // Of the log. 0 means no limit; any other is at least four segments.
  std::uint64_t size = 0;
  // Free disk that is kept for decisions, acks and retention. 0 fits it to the disk.
  std::uint64_t disk_reserve = 0;
};

// How a backlog's pulls give way to producers; see CatchUpPacer.
struct CatchUpOptions {
  // A pull is of a backlog if it reaches further back than this from the end of the log.
  std::uint64_t distance = 64 * kMiB;
  // What each subscription may read while producers are busy.
  std::uint64_t bytes_per_ms = 40 * kKiB;
  // Producers count as busy for this long for each message that they write.
  core::Millis busy_per_message{1};
  core::Millis longest_wait{100};
};

struct Options {
  core::Config core;
  storage::LogOptions log;
  RetentionOptions retention;
  CatchUpOptions catch_up;
  // The least log between two checkpoints. It bounds what a restart has to replay.
  std::uint64_t checkpoint_every = 32 * kMiB;
  core::Millis index_period = std::chrono::seconds(1);
};

}  // namespace escrow::runtime
