if(TARGET Escrow::sqlite)
  escrow_executable(order-producer order_producer.cc)
  target_link_libraries(order-producer PRIVATE Escrow::producer Escrow::sqlite)
endif()
