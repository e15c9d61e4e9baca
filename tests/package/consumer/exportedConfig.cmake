include(CMakeFindDependencyMacro)
find_dependency(sketchls 0.3)
include("${CMAKE_CURRENT_LIST_DIR}/exportedTargets.cmake")
