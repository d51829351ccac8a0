// The runtime's settings.
#pragma once

#include <cstdint>

#include "broker/core/config.h"
#include "storage/log_options.h"

namespace escrow::runtime {

struct Options {
  core::Config core;
  storage::LogOptions log;
  // The least log between two checkpoints. It bounds what a restart has to replay.
  std::uint64_t checkpoint_every = 32 * kMiB;
  core::Millis index_period = std::chrono::seconds(1);
};

}  // namespace escrow::runtime
