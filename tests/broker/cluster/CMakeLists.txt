escrow_test(roster_test LABEL unit
  SOURCES
    election_timing_test.cc failing_disk_test.cc virtual_cluster.cc
    group_commit_test.cc message_chunker_test.cc roll_call_test.cc roster_test.cc
    "${PROJECT_SOURCE_DIR}/broker/host/cluster/message_chunker.cc"
  LINKS escrow_cluster escrow_inline_host escrow_link_protos)

escrow_test(cluster_test LABEL e2e
  SOURCES
    basic_attachment_test.cc
    basic_etcd_test.cc basic_forwarding_test.cc basic_health_test.cc basic_membership_test.cc
    basic_operating_test.cc basic_peers_test.cc basic_test.cc founding_test.cc
    election_test.cc etcd_client_test.cc
  LINKS
    Escrow::producer Escrow::consumer absl::time escrow_etcd_client escrow_health_service
    escrow_link_service escrow_rocketmq_protos escrow_storage
    escrow_test_cluster nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::httplib)
add_dependencies(cluster_test escrowctl)

escrow_test(follower_disk_test LABEL e2e
  SOURCES follower_disk_test.cc scrub_test.cc
  LINKS
    Escrow::producer Escrow::consumer absl::time escrow_services escrow_storage escrow_test_cluster
    nlohmann_json::nlohmann_json)
add_dependencies(follower_disk_test escrowctl)

add_subdirectory(faults)
escrow_test(ride_through_test LABEL e2e
  SOURCES official_client_test.cc ride_through_test.cc
  LINKS escrow_test_faults nlohmann_json::nlohmann_json)
