# The rules of replication. Like the runtime, they have no gRPC, thread or clock.
escrow_library(escrow_cluster
  candidacy/log_comparison.cc
  candidacy/pre_vote.cc
  election.cc
  follower.cc
  follower_replicator.cc
  forwarding/forwarded_sessions.cc
  forwarding/leader_forwarder.cc
  forwarding/router.cc
  founding/lineage.cc
  founding/roll_call.cc
  identity.cc
  leader.cc
  membership.cc
  node.cc
  replica.cc
  roster.cc
  scrub/audit.cc
  scrub/mender.cc
  scrub/open_log.cc
  scrub/patrol.cc
  scrub/scrubber.cc)
target_link_libraries(escrow_cluster
  PUBLIC escrow_runtime escrow_peer_protos
  PRIVATE PkgConfig::glog)
