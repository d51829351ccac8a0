# The rules of replication. Like the runtime, they have no gRPC, thread or clock.
escrow_library(escrow_cluster
  electing.cc
  feed.cc
  follower.cc
  guests.cc
  identity.cc
  leader.cc
  node.cc
  replica.cc
  roster.cc
  router.cc
  uplink.cc)
target_link_libraries(escrow_cluster
  PUBLIC escrow_runtime escrow_peer_protos
  PRIVATE PkgConfig::glog)
