// Reads the whole log from the disk, slowly and again and again, to find damage before a reader
// does.
#pragma once

#include <optional>
#include <random>

#include "broker/cluster/node_context.h"
#include "broker/cluster/scrub/mender.h"

namespace escrow::cluster {

// A pass begins at a random segment and wraps around, so that a node which never stays up for a
// whole pass still gets to every segment.
class Patrol {
 public:
  Patrol(NodeContext& context, Mender& mender);

  // Starts a job if one is due.
  void Step(Copies::Term term);
  bool is_busy() const { return is_busy_; }

 private:
  struct Pass {
    LogPosition first{};
    LogPosition cursor{};
    // The log's end as it was, and after wrapping around, `first`.
    LogPosition until{};
    bool has_wrapped = false;
  };

  void Read();

  NodeContext& context_;
  Mender& mender_;
  std::mt19937_64 random_;
  Copies::Term term_;
  std::optional<Pass> pass_;
  core::Deadline next_pass_;
  core::Deadline next_read_;
  bool is_busy_ = false;
};

}  // namespace escrow::cluster
