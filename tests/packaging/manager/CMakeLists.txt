# A user's project in C alone.
cmake_minimum_required(VERSION 3.25)
project(Manager LANGUAGES C)

find_package(Escrow REQUIRED COMPONENTS xa)
add_executable(manager manager.c)
target_link_libraries(manager PRIVATE Escrow::xa)
