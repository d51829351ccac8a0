# What RocketMQ's protocols share. It links neither gRPC nor their generated types.
escrow_library(escrow_rocketmq_common
  common/caller.cc
  common/checker.cc
  common/clients.cc
  common/compression.cc
  common/messages.cc)
target_link_libraries(escrow_rocketmq_common
  PUBLIC escrow_api
  PRIVATE PkgConfig::glog PkgConfig::lz4 PkgConfig::xxhash PkgConfig::zlib PkgConfig::zstd)

escrow_library(escrow_rocketmq_grpc
  grpc/conversions.cc
  grpc/grpc_caller.cc
  grpc/grpc_door.cc
  grpc/handlers/consumer.cc
  grpc/handlers/producer.cc
  grpc/handlers/route.cc
  grpc/message_codec.cc
  grpc/receive_call.cc
  grpc/reply_coalescer.cc
  grpc/settings.cc
  grpc/telemetry_call.cc
  grpc/unary_call.cc)
target_link_libraries(escrow_rocketmq_grpc
  PUBLIC escrow_grpc_api escrow_rocketmq_common
  PRIVATE escrow_rocketmq_protos OpenSSL::Crypto PkgConfig::glog)

# The Remoting protocol's bytes, without sockets or sessions.
escrow_library(escrow_remoting_wire
  remoting/wire/bodies.cc
  remoting/wire/properties.cc
  remoting/wire/record.cc
  remoting/wire/sent_messages.cc)
target_link_libraries(escrow_remoting_wire
  PUBLIC escrow_remoting_frames escrow_rocketmq_common
  PRIVATE absl::str_format PkgConfig::simdjson PkgConfig::xxhash PkgConfig::zlib)

escrow_library(escrow_remoting
  remoting/connection.cc
  remoting/consumers.cc
  remoting/lite_offsets.cc
  remoting/handlers/admin_groups.cc
  remoting/handlers/admin_topics.cc
  remoting/handlers/handlers.cc
  remoting/handlers/members.cc
  remoting/handlers/offsets.cc
  remoting/handlers/pull.cc
  remoting/handlers/routes.cc
  remoting/handlers/sending.cc
  remoting/handlers/unsupported.cc
  remoting/net/frame_reader.cc
  remoting/net/frame_writer.cc
  remoting/net/poller.cc
  remoting/net/socket.cc
  remoting/producers.cc
  remoting/remoting_door.cc
  remoting/session.cc)
target_link_libraries(escrow_remoting
  PUBLIC escrow_remoting_wire
  PRIVATE OpenSSL::SSL PkgConfig::glog)
