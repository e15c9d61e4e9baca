find_package(benchmark REQUIRED)
find_package(nlohmann_json REQUIRED)

# Any LAPACK implementation works. Unlike CMAKE_PREFIX_PATH, this prefix cannot change which Eigen is found.
set(SKETCHLS_LAPACK_PREFIX "" CACHE PATH "Prefix that is searched first for LAPACK; also read from the environment")
if(DEFINED ENV{SKETCHLS_LAPACK_PREFIX})
  set_property(CACHE SKETCHLS_LAPACK_PREFIX PROPERTY VALUE "$ENV{SKETCHLS_LAPACK_PREFIX}")
endif()
if(NOT "${SKETCHLS_LAPACK_PREFIX}" STREQUAL "${sketchls_searched_prefix}")
  get_property(cached_variables DIRECTORY PROPERTY CACHE_VARIABLES)
  list(FILTER cached_variables INCLUDE REGEX "^(BLAS|LAPACK)_.*_(LIBRARY|WORKS)$")
  foreach(variable IN LISTS cached_variables)
    unset(${variable} CACHE)
  endforeach()
  set(sketchls_searched_prefix "${SKETCHLS_LAPACK_PREFIX}" CACHE INTERNAL "")
endif()
find_library(SPQR_LIBRARY spqr REQUIRED)
find_library(CHOLMOD_LIBRARY cholmod REQUIRED)
find_path(SPQR_INCLUDE_DIR SuiteSparseQR.hpp PATH_SUFFIXES suitesparse REQUIRED)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
list(PREPEND CMAKE_PREFIX_PATH ${SKETCHLS_LAPACK_PREFIX})
find_package(LAPACK REQUIRED)
list(GET LAPACK_LIBRARIES 0 lapack_library)
cmake_path(IS_PREFIX SKETCHLS_LAPACK_PREFIX "${lapack_library}" NORMALIZE is_in_prefix)
if(SKETCHLS_LAPACK_PREFIX AND NOT is_in_prefix)
  unset(sketchls_searched_prefix CACHE)
  message(FATAL_ERROR "SKETCHLS_LAPACK_PREFIX is ${SKETCHLS_LAPACK_PREFIX}, but the LAPACK found is ${lapack_library}. "
                      "A conda-forge prefix needs the package openblas, since libopenblas has no libopenblas.so.")
endif()

add_library(bench_settings INTERFACE)
target_link_libraries(bench_settings INTERFACE sketchls_development benchmark::benchmark LAPACK::LAPACK ${CMAKE_DL_LIBS})
target_compile_definitions(bench_settings INTERFACE
  SKETCHLS_SOURCE_DIR="${PROJECT_SOURCE_DIR}" SKETCHLS_BENCH_BINARY_DIR="${CMAKE_CURRENT_BINARY_DIR}"
  SKETCHLS_BENCH_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE}")

# The harness and the baselines: a separate library, so that a change to the solvers does not rebuild them.
add_library(bench_harness STATIC support/comparison.cpp support/results.cpp support/table.cpp support/timing.cpp
                                 baselines/eigen.cpp baselines/lapack.cpp baselines/mkl.cpp baselines/sparse.cpp
                                 baselines/spqr.cpp)
target_include_directories(bench_harness SYSTEM PRIVATE ${SPQR_INCLUDE_DIR})
target_link_libraries(bench_harness PUBLIC bench_settings PRIVATE ${SPQR_LIBRARY} ${CHOLMOD_LIBRARY} nlohmann_json::nlohmann_json)

set(SKETCHLS_BENCH_FILES "*" CACHE STRING "The files of bench/ to build, without .cpp, such as dense;kernels")
list(TRANSFORM SKETCHLS_BENCH_FILES APPEND .cpp OUTPUT_VARIABLE patterns)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
add_executable(benchmarks support/main.cpp ${sources})
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(benchmarks PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(benchmarks PRIVATE bench_harness fit_readers)

# The programs that processes.cpp starts.
if(NOT ${CMAKE_CURRENT_SOURCE_DIR}/processes.cpp IN_LIST sources)
  return()
endif()
get_target_property(eigen_dirs Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
list(GET eigen_dirs 0 eigen_dir)
target_compile_definitions(benchmarks PRIVATE SKETCHLS_BENCH_CXX="${CMAKE_CXX_COMPILER}" SKETCHLS_BENCH_EIGEN="${eigen_dir}")

add_executable(avx2 programs/avx2.cpp)
target_link_libraries(avx2 PRIVATE bench_harness)

if(MPI_CXX_FOUND)
  add_executable(ranks programs/ranks.cpp)
  target_link_libraries(ranks PRIVATE bench_harness MPI::MPI_CXX)
  target_compile_definitions(benchmarks PRIVATE SKETCHLS_BENCH_MPI)
else()
  message(WARNING "MPI was not found, so the MPI benchmarks are not built")
endif()
