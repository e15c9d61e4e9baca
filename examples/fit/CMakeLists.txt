find_package(FastFloat REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

# The readers do not depend on the solvers, so their tests and benchmarks compile quickly.
file(GLOB sources CONFIGURE_DEPENDS read/*.cpp)
add_library(fit_readers STATIC ${sources})
set_target_properties(fit_readers PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(fit_readers SYSTEM PUBLIC ${CSV_INCLUDE_DIR} PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(fit_readers PUBLIC FastFloat::fast_float PRIVATE sketchls_development ${CSV_LIBRARY}
                                  ${UTF8PROC_LIBRARY})

if(SKETCHLS_BUILD_FIT OR SKETCHLS_BUILD_TESTS)
  find_package(CLI11 REQUIRED)
  find_package(nlohmann_json REQUIRED)
  find_package(Threads REQUIRED)
  add_executable(fit main.cpp report.cpp solve.cpp solve_glm.cpp)
  # One translation unit takes less CPU time, but four finish sooner when nothing else is being built.
  set_target_properties(fit PROPERTIES UNITY_BUILD ${SKETCHLS_BUILD_TESTS})
  target_link_libraries(fit PRIVATE sketchls_development fit_readers CLI11::CLI11 nlohmann_json::nlohmann_json
                                    Threads::Threads)
endif()
