# What the project's own programs share. None of it reaches a user of the library.
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The library, the warnings, and the include paths of "support/...".
add_library(sketchls_development INTERFACE)
target_link_libraries(sketchls_development INTERFACE
  $<IF:$<BOOL:${SKETCHLS_USE_COMPILED}>,sketchls::compiled,sketchls::sketchls>)
target_include_directories(sketchls_development INTERFACE
  ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/examples ${PROJECT_SOURCE_DIR}/bench)
set(warnings $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-Wall -Wextra -Wpedantic -Wshadow>
             # The macros of Catch2 and Google Benchmark use __COUNTER__.
             $<$<CXX_COMPILER_ID:Clang>:-Wno-c2y-extensions>)
target_compile_options(sketchls_development INTERFACE ${warnings})
target_compile_options(sketchls_compiled PRIVATE ${warnings})
set_target_properties(sketchls_compiled PROPERTIES CXX_STANDARD 23 CXX_EXTENSIONS OFF EXPORT_COMPILE_COMMANDS ON)

if(SKETCHLS_BUILD_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
endif()
