find_package(Catch2 REQUIRED)
include(Catch)

# Every translation unit parses the headers and instantiates Eigen afresh, so fewer units cost less in total.
set(SKETCHLS_TEST_UNITS 2 CACHE STRING "Number of translation units that the library's tests are merged into")
set(SKETCHLS_TEST_FILES "." CACHE STRING "Regular expression that selects the files of library_tests, such as ^ridge/")

# The undefined-behaviour sanitizer is slow to compile, so the preset that has it turns it off for these sources.
set(SKETCHLS_SECONDARY_FLAGS "" CACHE STRING "Compiler flags for the library's test cases and its non-double solvers")
get_target_property(sources sketchls_compiled SOURCES)
list(FILTER sources INCLUDE REGEX "/(float|complex_[a-z]+)\\.cpp$")
if(sources AND SKETCHLS_SECONDARY_FLAGS)
  set_property(SOURCE ${sources} TARGET_DIRECTORY sketchls_compiled PROPERTY COMPILE_OPTIONS ${SKETCHLS_SECONDARY_FLAGS})
endif()

# The problem generators and the oracles, compiled once for all the translation units that link this.
add_library(test_support STATIC support/instantiations.cpp)
target_link_libraries(test_support PUBLIC sketchls_development)
target_compile_options(test_support PRIVATE ${SKETCHLS_SECONDARY_FLAGS}
                       INTERFACE "SHELL:-include support/instantiations.hpp")

# A Catch2 program built as `units` translation units, with one CTest test per test case.
function(add_catch_program name units)
  list(LENGTH ARGN count)
  math(EXPR batch "(${count} + ${units} - 1) / ${units}")
  add_executable(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${batch})
  target_link_libraries(${name} PRIVATE sketchls_development Catch2::Catch2WithMain)
  if(Catch2_VERSION VERSION_LESS 3)
    set(fail_if_unmatched --warn NoTests)
  endif()
  catch_discover_tests(${name} EXTRA_ARGS ${fail_if_unmatched} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                       PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED:")
endfunction()

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
list(FILTER sources EXCLUDE REGEX "^(allocation|compile_errors|docs|fit|mpi|package|portability)/")
list(REMOVE_ITEM sources support/instantiations.cpp)
list(FILTER sources INCLUDE REGEX "${SKETCHLS_TEST_FILES}")
if(sources)
  add_catch_program(library_tests ${SKETCHLS_TEST_UNITS} ${sources})
  target_link_libraries(library_tests PRIVATE test_support fit_readers)
  # The solvers and the oracles are compiled elsewhere, so GCC's -O1 would take longer here than it saves.
  target_compile_options(library_tests PRIVATE ${SKETCHLS_SECONDARY_FLAGS} $<$<CXX_COMPILER_ID:GNU>:-Og>)
endif()

# This program replaces the allocation functions. So does AddressSanitizer, which therefore excludes it; the program
# has its own checks for leaks and double frees.
if(LINUX AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=[a-z,]*address")
  add_catch_program(allocation_tests 1 allocation/fault_injector.cpp allocation/solvers.cpp)
  # Optimising the calls of the solvers would take longer than it saves.
  set_source_files_properties(allocation/solvers.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
  target_link_options(allocation_tests PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free)
endif()

find_package(nlohmann_json REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS fit/*.cpp)
add_catch_program(fit_tests 1 ${sources})
target_compile_options(fit_tests PRIVATE -O0)
target_link_libraries(fit_tests PRIVATE fit_readers nlohmann_json::nlohmann_json)
target_compile_definitions(fit_tests PRIVATE FIT_PROGRAM="$<TARGET_FILE:fit>")
add_dependencies(fit_tests fit)

file(GLOB sources CONFIGURE_DEPENDS mpi/*.cpp)
if(SKETCHLS_BUILD_MPI AND sources)
  add_executable(mpi_tests ${sources})
  set_target_properties(mpi_tests PROPERTIES UNITY_BUILD ON)
  target_link_libraries(mpi_tests PRIVATE test_support MPI::MPI_CXX Catch2::Catch2WithMain)
  foreach(ranks 1 2 5)
    add_test(NAME mpi/${ranks}_ranks COMMAND ${PROJECT_SOURCE_DIR}/cmake/mpiexec-local ${ranks} $<TARGET_FILE:mpi_tests>)
    set_tests_properties(mpi/${ranks}_ranks PROPERTIES TIMEOUT 120 PROCESSORS ${ranks})
  endforeach()
endif()

# Continuous integration also runs this on emulated processors, and builds it for other systems.
add_executable(portability portability/accuracy.cpp)
target_link_libraries(portability PRIVATE sketchls_development)
add_test(NAME portability/accuracy COMMAND portability)
add_test(NAME portability/pinned COMMAND portability baseline)
add_test(NAME portability/misspelt COMMAND portability)
set_tests_properties(portability/pinned PROPERTIES ENVIRONMENT SKETCHLS_INSTRUCTION_SET=baseline)
set_tests_properties(portability/misspelt PROPERTIES ENVIRONMENT SKETCHLS_INSTRUCTION_SET=avx3
                     PASS_REGULAR_EXPRESSION "SKETCHLS_INSTRUCTION_SET must be")

# The compiler with nothing but include paths, for the tests that compile.
get_target_property(eigen_dirs Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
list(TRANSFORM eigen_dirs PREPEND -isystem OUTPUT_VARIABLE eigen_flags)
set(plain_compiler ${CMAKE_CXX_COMPILER} -std=c++23 -I${PROJECT_SOURCE_DIR}/include ${eigen_flags})

file(GLOB sources CONFIGURE_DEPENDS compile_errors/*.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_test(NAME compile_errors/${name}
           COMMAND ${CMAKE_COMMAND} "-DCOMPILER=${plain_compiler}" -DSOURCE=${source}
                   -P ${PROJECT_SOURCE_DIR}/cmake/expect_compile_error.cmake)
endforeach()

foreach(route find_package fetch_content include_path)
  add_test(NAME package/${route}
           COMMAND ${CMAKE_COMMAND} -DROUTE=${route} -DROOT=${PROJECT_SOURCE_DIR} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${route}
                   "-DCOMPILER=${plain_compiler}" -DCXX=${CMAKE_CXX_COMPILER} -DGENERATOR=${CMAKE_GENERATOR}
                   -DEigen3_DIR=${Eigen3_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/package/consume.cmake)
  set_tests_properties(package/${route} PROPERTIES COST 20)
endforeach()

list(TRANSFORM MPI_CXX_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_flags)
add_test(NAME docs/samples
         COMMAND ${CMAKE_COMMAND} "-DCOMPILER=${plain_compiler};${mpi_flags};-I${PROJECT_SOURCE_DIR}/examples"
                 -DWITH_MPI=${SKETCHLS_BUILD_MPI} -DROOT=${PROJECT_SOURCE_DIR} -DUNIT=${CMAKE_CURRENT_BINARY_DIR}/samples.cpp
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/docs/compile_samples.cmake)
set_tests_properties(docs/samples PROPERTIES COST 30)

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
add_test(NAME docs/tables COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/bench/manual/render.py --check)
add_test(NAME docs/renderer COMMAND Python3::Interpreter -B -m unittest discover -s ${PROJECT_SOURCE_DIR}/bench/manual)
