# A project that uses the library which consumer/ installs, and never names sketchls.
cmake_minimum_required(VERSION 4.4)
project(downstream LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(exported REQUIRED)
add_executable(downstream main.cpp)
target_link_libraries(downstream PRIVATE exported::exported)
