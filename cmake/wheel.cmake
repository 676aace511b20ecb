# What scikit-build-core puts into the wheel, beside python/stint.

set(stint_native "${SKBUILD_PLATLIB_DIR}/stint/native")

# Until auditwheel has copied them in, libraries are looked for where they were at build time.
set_target_properties(stint stint_core stint_library PROPERTIES
  INSTALL_RPATH "$ORIGIN;${CMAKE_BUILD_RPATH}" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS stint stint_core stint_library
  RUNTIME DESTINATION "${stint_native}" LIBRARY DESTINATION "${stint_native}" NAMELINK_SKIP)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/native;${CMAKE_BUILD_RPATH}" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS _core LIBRARY DESTINATION "${SKBUILD_PLATLIB_DIR}/stint")
file(CONFIGURE OUTPUT torch-version CONTENT "@STINT_TORCH_VERSION@")
install(FILES "${PROJECT_BINARY_DIR}/torch-version" DESTINATION "${stint_native}")

set(STINT_BUNDLED_PLUGINS "" CACHE STRING "HDF5 filter plugins to copy into the wheel's plugins/")
install(PROGRAMS ${STINT_BUNDLED_PLUGINS} DESTINATION "${stint_native}/plugins")

# As in any other install. The recipes find their data by relative paths.
install(DIRECTORY data docs examples recipes slurm DESTINATION "${SKBUILD_DATA_DIR}/share/stint"
  USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(FILES CHANGELOG.md README.md DESTINATION "${SKBUILD_DATA_DIR}/share/stint")
