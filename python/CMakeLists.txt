find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 2.12 CONFIG REQUIRED)

# The build tree holds an importable package: the module, its stub, and links to the Python files.
set(package_directory ${CMAKE_CURRENT_BINARY_DIR}/sketchls)
file(MAKE_DIRECTORY ${package_directory})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} sketchls/*.py sketchls/py.typed)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source} SYMBOLIC COPY_ON_ERROR)
endforeach()

# NOMINSIZE, because the module instantiates the kernels of the sketches and the families.
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS src/module.cpp)
set_target_properties(_core PROPERTIES CXX_STANDARD 23
                      LIBRARY_OUTPUT_DIRECTORY ${package_directory} CXX_SCAN_FOR_MODULES OFF)
target_link_libraries(_core PRIVATE sketchls::compiled $<TARGET_NAME_IF_EXISTS:sketchls_development>)
target_compile_definitions(_core PRIVATE SKETCHLS_VERSION="${PROJECT_VERSION}")
if(SKBUILD)
  set_target_properties(sketchls_compiled PROPERTIES CXX_VISIBILITY_PRESET hidden)
endif()
if(LINUX)
  # The interpreter or NumPy may have loaded a C++ runtime that is older than the compiler's.
  target_link_options(_core PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
endif()
nanobind_add_stub(core_stub MODULE _core OUTPUT ${package_directory}/_core.pyi PYTHON_PATH ${package_directory}
                  DEPENDS _core)

install(TARGETS _core LIBRARY DESTINATION sketchls)
install(FILES ${package_directory}/_core.pyi DESTINATION sketchls)
