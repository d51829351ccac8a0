escrow_executable(order-producer order_producer.cc orders_database.cc)
target_link_libraries(order-producer PRIVATE Escrow::producer SQLite::SQLite3 absl::strings)
