# Starts real programs on loopback and in temporary directories, for the benchmarks and the tests.
# It knows nothing of GoogleTest, and throws when something cannot be started.
escrow_library(escrow_launcher broker.cc etcd.cc loopback.cc process.cc sandbox.cc temp_dir.cc)
target_link_libraries(escrow_launcher PUBLIC Threads::Threads PRIVATE escrow_common)
target_compile_options(escrow_launcher PRIVATE -O0)
