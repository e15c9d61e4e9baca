include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/sketchls)
write_basic_package_version_file(sketchlsConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
configure_file(cmake/sketchlsConfig.cmake.in sketchlsConfig.cmake @ONLY)

install(TARGETS sketchls EXPORT sketchlsTargets)
install(EXPORT sketchlsTargets NAMESPACE sketchls:: DESTINATION ${package_dir})
install(DIRECTORY include/sketchls TYPE INCLUDE)
install(FILES cmake/sketchlsDependencies.cmake cmake/sketchlsCompiled.cmake ${PROJECT_BINARY_DIR}/sketchlsConfig.cmake
              ${PROJECT_BINARY_DIR}/sketchlsConfigVersion.cmake DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)
