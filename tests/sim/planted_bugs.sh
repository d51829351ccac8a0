# shellcheck shell=bash
# The bugs that tools/plant-bugs.sh plants, by the rules of docs/replication.md. A name in capitals
# is that of the Spin model's test FailsWithout.
#
#   bug NAME JUDGE FILE OLD NEW [OLD NEW]...
#
# OLD must stand in FILE exactly once. JUDGE is `clients` if the simulation has to catch the bug by
# what clients and operators see, and `rule` if it may also look into the nodes. A second entry of
# the same name edits another file.

# Rule 1: an epoch has one leader.

bug resumes-a-given-up-epoch rule broker/cluster/election.cc \
  'if (bid_ == leader.epoch()) bid_ = 0;' ''
# IN_SYNC_TO_LEAD
bug leads-out-of-sync clients broker/cluster/election.cc \
  'InSyncOf(roster).contains(membership_.name()) &&' ''
# COMPARE_AND_SWAP
bug overwrites-the-roster clients broker/cluster/election.cc \
  'request = std::move(request)] { *result = registry.Run(request); }' \
  'request = std::move(request)]() mutable {
     if (request.proposal && request.proposal->cluster_id() != 0) {
       const auto now = registry.Run({.lease = Lease::kKeep});
       if (now.ok() && now->roster.cluster_id() != 0) request.if_revision = now->revision;
     }
     *result = registry.Run(request);
   }'

# Rule 2: a node never follows an older epoch.

# PROMISES
bug ignores-promises clients broker/cluster/node.cc \
  'greeting.epoch() < identity.promised())' 'false)' \
  'follower_.has_leader() && follower_.epoch() < promised' 'false'
# EPOCH_FROM_ETCD
bug follows-before-asking-etcd rule broker/cluster/node.cc \
  'if (!election_.is_member()) return "it has not yet heard the epoch from etcd";' ''

# Rule 3: committed means synced on every node that might be in sync.

# DROPPING_THROUGH_ETCD
bug drops-without-etcd clients broker/cluster/leader.cc \
  'return recorded_.contains(name) || proposed_' 'if (!KeepsUp(name)) return false;
   return recorded_.contains(name) || proposed_'
# COUNTING_BEFORE_PROPOSING
bug counts-only-the-roster clients broker/cluster/leader.cc \
  ' || proposed_.contains(name) || joining_.contains(name);' ';'
# CATCHING_UP_TO_JOIN
bug joins-before-catching-up clients broker/cluster/leader.cc \
  'if (replicators_.at(name).acked() >= std::max(progress_.committed, established_at_))' '' \
  'replicator.acked() > LogPosition{} &&
        replicator.HasKeptUp(options().replica_timeout / kJoiningMargin)' 'replicator.is_connected()'
bug acks-before-its-sync clients broker/cluster/follower.cc \
  '  is_writing_ = true;' '  is_writing_ = true; durable_ = frame->back().end(); SendAck();'
# LEADERS_OWN_SYNC
bug commits-before-its-own-sync clients broker/cluster/leader.cc \
  'LogPosition position = progress_.durable;' \
  'LogPosition position = runtime_ ? runtime_->commits().open_position() : progress_.durable;'
bug commits-before-its-own-sync clients broker/runtime/group_commit.cc \
  'std::clamp(position, committed_, durable_)' 'std::max(position, committed_)'
bug shrinks-below-the-minimum rule broker/cluster/leader.cc \
  'if (std::cmp_less(connected, options().min_in_sync)) wanted = with_laggards;' ''

# Rule 4: reads wait for a round trip.

# ROUNDS
bug reads-without-rounds clients broker/cluster/leader.cc \
  'round = std::min(round, replicator.acked_round());' ''

# Rule 5: a restart ends trust.

# DISTRUST_AFTER_RESTART
bug trusted-after-a-restart clients broker/cluster/node.cc \
  'node->context_.now = now;' \
  'node->context_.now = now; node->context_.trusted = node->context_.identity.is_intact();'
# CATCHING_UP_FOR_TRUST
bug trusted-before-catching-up clients broker/cluster/follower.cc \
  'if (committed_ > LogPosition{} && durable_ >= committed_) context_.Trust();' 'context_.Trust();'
# COMPARISON
bug leads-with-a-shorter-log clients broker/cluster/candidacy/log_comparison.cc \
  'if (furthest != candidate) return {kBehind, furthest};' ''
# MAJORITY
bug resumes-without-a-majority clients broker/cluster/candidacy/log_comparison.cc \
  '2 * intact > in_sync.size()' 'intact > 0'
# INTACT_DISKS
bug counts-empty-disks clients broker/cluster/candidacy/log_comparison.cc \
  'intact += position.intact() ? 1 : 0;' '++intact;'
# CATCHING_UP_TO_BE_INTACT
bug intact-before-catching-up rule broker/cluster/follower.cc \
  '  if (!is_matched_) return;' '  if (!is_matched_) return;
   context_.identity.SetIntact(true).IgnoreError();'
# UNMARKING_AN_EMPTY_LOG
bug stays-intact-when-emptied rule broker/cluster/follower.cc \
  'const absl::Status saved = context_.Distrust();' 'const absl::Status saved;'

# Rule 6: an epoch begins with a batch of its own.

# FIRST_BATCH
bug commits-before-the-first-batch rule broker/cluster/leader.cc \
  'if (position < established_at_) return;' ''

# Rule 7: logs are truncated by epoch.

bug matches-without-the-epoch rule broker/cluster/follower_replicator.cc \
  'last->epoch == position.last().epoch() &&' ''
# REWIND
bug keeps-a-tail-that-differs rule broker/cluster/follower_replicator.cc \
  'last = log.FindLastBatch(mark.epoch(), ' 'last = log.FindLastBatch(UINT64_MAX, ' \
  'last->epoch == position.last().epoch() &&' ''

# Rule 8: work that was cut off is "unknown", never "refused".

bug refuses-what-was-cut-off clients broker/cluster/forwarding/router.cc \
  '}  // namespace
' 'std::map<std::pair<const Router*, SessionId>, std::uint64_t> last_executed;
   }' \
  '  sessions_[session] = {' '  last_executed.erase({this, session}); sessions_[session] = {' \
  'if (route_->HasRoom(routed.binding)) return' \
  'if (command.has_send()) last_executed[{this, session}] = command.request_id();
   if (route_->HasRoom(routed.binding)) return' \
  '  routed.sink->Deliver(std::move(effect));' \
  '  last_executed.erase({this, effect.session}); routed.sink->Deliver(std::move(effect));' \
  '  for (const auto& [binding, session] : bound) RejectQueued(session, reason);' \
  '  for (const auto& [binding, session] : bound) {
       if (const auto last = last_executed.extract({this, session}); last && sessions_.contains(session))
         sessions_.at(session).queue.emplace_back().first.set_request_id(last.mapped());
       RejectQueued(session, reason);
     }'

# Elections that the manual promises.

bug waits-for-the-lease clients broker/cluster/node.cc \
  'election_.OnLeaderHungUp(follower_.epoch());' ''
bug raises-the-epoch-alone clients broker/cluster/leader.cc \
  '  const bool was_stalled = ' '  if (now - in_touch_at_ > kLongestIsolation) return StepDown("");
   const bool was_stalled = '
bug ignores-a-followers-disk clients broker/cluster/leader.cc \
  'if (!disk || !IsCounted(name)) continue;' 'continue;'

# Founding and recovery.

bug founds-beside-the-data clients broker/cluster/founding/roll_call.cc \
  'with_data.empty() ? asked : *with_data.front()' 'asked'
bug founds-over-a-lost-roster clients broker/cluster/founding/roll_call.cc \
  'if (HasMembers(call) || WasMember(asked)) {' 'if (false) {'
bug recovers-without-all-nodes clients broker/cluster/founding/roll_call.cc \
  'if (!missing.empty()) {' 'if (false) {'
bug recovers-on-any-log clients broker/cluster/founding/roll_call.cc \
  '*std::ranges::max_element(participants, {}, height)' 'participants.front()'
bug notes-an-unsaved-roster rule broker/cluster/follower.cc \
  'const absl::Status saved = context_.identity.WriteUnder(roster);' \
  'absl::Status saved = context_.identity.WriteUnder(roster);
   if (absl::IsResourceExhausted(saved)) saved = absl::OkStatus();'
bug believes-a-restored-etcd clients broker/cluster/membership.cc \
  ' || HasGoneBack(*snapshot)' ''
