escrow_executable(order-consumer order_consumer.cc)
target_link_libraries(order-consumer PRIVATE Escrow::consumer absl::strings)
