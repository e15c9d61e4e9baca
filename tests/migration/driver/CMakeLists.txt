# The C++ side of ../compare.py, which builds it.
cmake_minimum_required(VERSION 4.4)
project(migration_driver LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

add_subdirectory(../../.. sketchls)
add_executable(driver main.cpp)
target_link_libraries(driver PRIVATE sketchls::sketchls)
