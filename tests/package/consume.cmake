# Builds and runs consumer/ in the directory WORK, getting the library under ROOT by ROUTE. To save time,
# sketchls::compiled is built for an empty list of scalar types, so the solver comes from the headers on every route,
# and only the route find_package compiles it.
cmake_minimum_required(VERSION 4.4)

function(run_command)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${WORK} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(configure_project source build)
  cmake_parse_arguments(PARSE_ARGV 2 extra "" "" "")  # unlike ARGN, this preserves an argument that is a list
  execute_process(
    COMMAND ${CMAKE_COMMAND} -S ${source} -B ${build} -G ${GENERATOR} -Wno-unused-cli -DCMAKE_CXX_COMPILER=${CXX}
            -DEigen3_DIR=${Eigen3_DIR} -DCMAKE_DISABLE_FIND_PACKAGE_Catch2=ON -DCMAKE_DISABLE_FIND_PACKAGE_benchmark=ON
            ${extra_UNPARSED_ARGUMENTS}
    WORKING_DIRECTORY ${WORK} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Builds the consumer, installs its library in `prefix`, and builds and runs a program that uses that library.
function(build_consumer_and_downstream prefix)
  run_command(${CMAKE_COMMAND} --build build)
  run_command(${CMAKE_COMMAND} --install build --prefix ${prefix})
  file(RENAME ${WORK}/build ${WORK}/moved_build)  # the exported library must not refer to the build tree
  configure_project(downstream downstream_build -DCMAKE_PREFIX_PATH=${prefix})
  run_command(${CMAKE_COMMAND} --build downstream_build)
  run_command(${WORK}/downstream_build/downstream)
  run_command(${WORK}/moved_build/consumer)
endfunction()

file(REMOVE_RECURSE ${WORK})
file(COPY ${CMAKE_CURRENT_LIST_DIR}/consumer ${CMAKE_CURRENT_LIST_DIR}/downstream DESTINATION ${WORK})
file(GLOB checkout ${ROOT}/CMakeLists.txt ${ROOT}/LICENSE ${ROOT}/cmake ${ROOT}/include ${ROOT}/tests ${ROOT}/examples ${ROOT}/bench)
file(COPY ${checkout} DESTINATION ${WORK}/sketchls)

if(ROUTE STREQUAL "find_package")
  configure_project(sketchls sketchls/build)
  run_command(${CMAKE_COMMAND} --install sketchls/build --prefix ${WORK}/default)
  configure_project(consumer default_build -DCMAKE_PREFIX_PATH=${WORK}/default
            "-DEXPECTED_SOURCES=settings;double;float;complex_double;complex_float")
  configure_project(sketchls sketchls/build -DSKETCHLS_COMPILED_TYPES=)
  run_command(${CMAKE_COMMAND} --install sketchls/build --prefix ${WORK}/installed)
  configure_project(sketchls sketchls/build -DSKETCHLS_OPENMP=OFF)
  run_command(${CMAKE_COMMAND} --install sketchls/build --prefix ${WORK}/serial)
  configure_project(consumer serial_build -DCMAKE_PREFIX_PATH=${WORK}/serial -DEXPECT_SERIAL=ON
            "-DSKETCHLS_COMPILED_TYPES=complex_float;double" "-DEXPECTED_SOURCES=settings;double;complex_float")
  # Nothing may lead back to the sources or to the first prefix.
  file(REMOVE_RECURSE ${WORK}/sketchls)
  file(RENAME ${WORK}/installed "${WORK}/moved here")
  configure_project(consumer build "-DCMAKE_PREFIX_PATH=${WORK}/moved here" -DSKETCHLS_TARGET=sketchls::compiled)
  build_consumer_and_downstream("${WORK}/moved here")
elseif(ROUTE STREQUAL "fetch_content")
  set(git git -C sketchls --git-dir=.git -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false)
  run_command(${git} init --quiet --initial-branch=release)
  run_command(${git} add --all)
  run_command(${git} commit --quiet --message=Snapshot)
  configure_project(consumer build -DSKETCHLS_URL=file://${WORK}/sketchls -DCMAKE_CXX_FLAGS=-DSKIP_SOLVE)
  build_consumer_and_downstream(${WORK}/installed)
else()
  file(MAKE_DIRECTORY ${WORK}/build)
  run_command(${COMPILER} -DSKIP_SOLVE consumer/main.cpp -o build/consumer)
  run_command(${WORK}/build/consumer)
endif()

file(REMOVE_RECURSE ${WORK})
