// Reads the leader's log through and verifies it, before a follower gives up its own copy. That
// copy may be the last whole one of a place whose damage the leader has not yet found.
#pragma once

#include "broker/cluster/node_context.h"

namespace escrow::cluster {

// It is for one link. A leader that is asked for a damaged batch mends it, from this node if need
// be, and the audit asks again until the batch comes whole.
class Audit {
 public:
  Audit(NodeContext& context, LinkId leader, LogPosition until)
      : context_(context),
        leader_(leader),
        cursor_(context.replica.log()->start()),
        until_(until) {}

  // Not while the mender is asking, since the leader keeps only one request of a link.
  void Step();
  void OnFetched(peers::Fetched& fetched);

  bool is_asking() const { return is_asking_; }
  bool has_passed() const { return cursor_ >= until_; }

 private:
  // Apart from the mender's, which count from 1.
  std::uint64_t request_id() const { return ~ToInteger(cursor_); }

  NodeContext& context_;
  const LinkId leader_;
  LogPosition cursor_;
  const LogPosition until_;
  bool is_asking_ = false;
  core::Deadline next_request_;
};

}  // namespace escrow::cluster
