# Only the comparison and its tests need RabbitMQ's client, so nothing here is built unless asked for.
if(ESCROW_BUILD_TESTS)
  set(need REQUIRED)
else()
  set(need QUIET)
endif()
pkg_check_modules(rabbitmq ${need} IMPORTED_TARGET librabbitmq)
if(NOT rabbitmq_FOUND OR NOT TARGET Escrow::postgres)
  return()
endif()

escrow_library(escrow_compare_lib
  plan.cc results.cc rounds.cc output/chart.cc output/page.cc output/tables.cc)
target_link_libraries(escrow_compare_lib PUBLIC escrow_bench_lib PRIVATE absl::str_format)

escrow_library(escrow_compare_contenders
  soak.cc
  classic/escrow_remoting.cc classic/java_load.cc classic/jvm.cc classic/rocketmq.cc
  contenders/amqp_link.cc contenders/disk_limit.cc contenders/escrow.cc contenders/grpc_limit.cc
  contenders/postgres.cc contenders/postgres_server.cc contenders/rabbitmq.cc contenders/rabbitmq_load.cc
  contenders/rabbitmq_server.cc contenders/segment_tracker.cc)
target_link_libraries(escrow_compare_contenders
  PUBLIC escrow_compare_lib
  PRIVATE escrow_bench_scale Escrow::grpc PkgConfig::rabbitmq)
target_compile_definitions(escrow_compare_contenders
  PRIVATE ESCROW_CLASSIC_LOAD="${CMAKE_CURRENT_SOURCE_DIR}/classic/ClassicLoad.java")

escrow_library(escrow_compare_orders
  orders/arrivals.cc orders/contenders.cc orders/guarded.cc orders/outboxed.cc orders/relay.cc orders/shop.cc
  orders/sql_link.cc)
target_link_libraries(escrow_compare_orders
  PUBLIC escrow_compare_lib
  PRIVATE escrow_compare_contenders escrow_bench_scale Escrow::producer Escrow::consumer Escrow::postgres
    PkgConfig::rabbitmq)

escrow_executable(escrow-compare output/json.cc machine.cc main.cc)
target_link_libraries(escrow-compare PRIVATE
  escrow_compare_contenders escrow_compare_orders escrow_launcher absl::synchronization absl::time
  CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(escrow-compare escrow-broker)

# These two measure nothing themselves.
target_compile_options(escrow_compare_lib PRIVATE -Og)
target_compile_options(escrow-compare PRIVATE -Og)
set_target_properties(escrow_compare_lib escrow_compare_contenders escrow_compare_orders escrow-compare
  PROPERTIES EXCLUDE_FROM_ALL ON)
