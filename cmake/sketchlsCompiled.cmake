# Defines sketchls::compiled, which is sketchls::sketchls with the solvers' instantiations in a static library.
# It is built only if something links it, and always by the project that does, so that both have the same flags.
# The caller sets sketchls_TYPES to the scalar types to instantiate.
if(TARGET sketchls::compiled)
  return()
endif()

block()
  set(supported_types double float complex_double complex_float)
  foreach(type IN LISTS sketchls_TYPES)
    if(NOT type IN_LIST supported_types)
      message(FATAL_ERROR "SKETCHLS_COMPILED_TYPES must be a subset of \"${supported_types}\", but contains \"${type}\"")
    endif()
  endforeach()

  set(directory ${CMAKE_CURRENT_BINARY_DIR}/sketchls_compiled)
  # The settings have a source of their own, so that a program links only the scalar types that it uses.
  file(CONFIGURE OUTPUT ${directory}/settings.cpp
       CONTENT "#define SKETCHLS_DEFINE_SETTINGS\n#include <sketchls/core/compiled.hpp>\n")
  add_library(sketchls_compiled STATIC EXCLUDE_FROM_ALL ${directory}/settings.cpp)
  set_target_properties(sketchls_compiled PROPERTIES UNITY_BUILD OFF CXX_SCAN_FOR_MODULES OFF POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(sketchls_compiled PUBLIC SKETCHLS_PRECOMPILED)
  target_link_libraries(sketchls_compiled PUBLIC sketchls::sketchls)

  foreach(type IN LISTS supported_types)
    string(TOUPPER ${type} name)
    if(type IN_LIST sketchls_TYPES)
      file(CONFIGURE OUTPUT ${directory}/${type}.cpp
           CONTENT "#define SKETCHLS_EXTERN_${name}\n#include <sketchls/sketchls.hpp>\n")
      target_sources(sketchls_compiled PRIVATE ${directory}/${type}.cpp)
    else()
      target_compile_definitions(sketchls_compiled PUBLIC SKETCHLS_OMIT_${name})
    endif()
  endforeach()

  # install(EXPORT) rejects a dependency on an alias of a target that is in no export set, but writes the name of an
  # imported target as it is. The consumer of the exported library then gets that name from find_package(sketchls).
  add_library(sketchls::compiled INTERFACE IMPORTED GLOBAL)
  set_target_properties(sketchls::compiled PROPERTIES INTERFACE_LINK_LIBRARIES sketchls_compiled SYSTEM OFF)
endblock()
