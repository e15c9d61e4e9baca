# A user's project. It fetches sketchls when given SKETCHLS_URL, and otherwise finds an installed copy.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

if(SKETCHLS_URL)
  include(FetchContent)
  FetchContent_Declare(sketchls GIT_REPOSITORY ${SKETCHLS_URL} GIT_TAG release)
  FetchContent_MakeAvailable(sketchls)
else()
  find_package(sketchls 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE sketchls::sketchls)

get_target_property(imposed_flags sketchls::sketchls INTERFACE_COMPILE_OPTIONS)
if(imposed_flags)
  message(FATAL_ERROR "sketchls imposes ${imposed_flags} on its users")
endif()
find_package(OpenMP QUIET)
if(OpenMP_CXX_FOUND)
  target_compile_definitions(consumer PRIVATE EXPECT_OPENMP)
endif()
