escrow_executable(order-consumer order_consumer.cc)
target_link_libraries(order-consumer PRIVATE Escrow::consumer absl::strings)

escrow_executable(bank bank.cc)
target_link_libraries(bank PRIVATE Escrow::consumer Escrow::databases)

escrow_executable(transactions transactions.cc)
target_link_libraries(transactions PRIVATE Escrow::consumer Escrow::databases)
