# Sets sketchls_DEPENDENCIES to the targets to link, and sketchls_MISSING to a message if one is absent.
# The caller sets sketchls_WITH_OPENMP.
set(sketchls_MISSING "")
set(sketchls_DEPENDENCIES Eigen3::Eigen)

if((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16) OR
   (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 22))
  set(sketchls_MISSING "sketchls needs GCC 16 or Clang 22, but ${CMAKE_CXX_COMPILER} is version \
${CMAKE_CXX_COMPILER_VERSION}. Name a newer one in CXX, and configure a fresh build directory.")
endif()

# No version is requested: "3.4" rejects Eigen 5, and a range rejects Eigen 3.4.0.
if(NOT TARGET Eigen3::Eigen)
  find_package(Eigen3 QUIET NO_MODULE)
  if(NOT Eigen3_FOUND OR Eigen3_VERSION VERSION_LESS 3.4)
    set(sketchls_MISSING "sketchls needs Eigen 3.4 or later. Install it, or point Eigen3_DIR at its CMake files.")
  endif()
endif()

if(sketchls_WITH_OPENMP)
  find_package(OpenMP QUIET COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    list(APPEND sketchls_DEPENDENCIES OpenMP::OpenMP_CXX)
  endif()
endif()
