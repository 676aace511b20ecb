# The extension stint._core, which links the core and no libtorch.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(CMAKE_UNITY_BUILD OFF)
find_package(nanobind 3 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_link_libraries(_core PRIVATE stint_headers stint_core)
stint_compile_options(_core)
# Hidden, it would have its own copy of each variable that a header of the core defines.
set_target_properties(_core PROPERTIES UNITY_BUILD ON CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/stint")
add_dependencies(stint _core)

# So that the build folder's python/ can be on PYTHONPATH.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" stint/*.py*)
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/stint")
foreach(module IN LISTS modules)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${module}" "${CMAKE_CURRENT_BINARY_DIR}/${module}" SYMBOLIC)
endforeach()
