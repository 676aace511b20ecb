include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(stint_package "${CMAKE_INSTALL_LIBDIR}/cmake/stint")
set(stint_share "${CMAKE_INSTALL_DATADIR}/stint")

# Libraries are looked for beside the program, and then where they were at build time.
set_target_properties(stint stint_core stint_library PROPERTIES
  INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR};${CMAKE_BUILD_RPATH}" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS stint)
install(TARGETS stint_core stint_library EXPORT stintTargets FILE_SET HEADERS)
install(EXPORT stintTargets NAMESPACE stint:: DESTINATION "${stint_package}")

configure_package_config_file(cmake/stintConfig.cmake.in stintConfig.cmake
  INSTALL_DESTINATION "${stint_package}")
write_basic_package_version_file(stintConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/stintConfig.cmake" "${PROJECT_BINARY_DIR}/stintConfigVersion.cmake"
  cmake/libtorch.cmake DESTINATION "${stint_package}")

# The recipes find their data by relative paths.
install(DIRECTORY data docs examples recipes slurm DESTINATION "${stint_share}"
  USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(FILES CHANGELOG.md LICENSE README.md DESTINATION "${stint_share}")

set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
