cmake_minimum_required(VERSION 3.24)
project(stint VERSION 0.1.0 LANGUAGES C CXX)

option(STINT_CUDA "Build the GPU path, which needs CUDA, NCCL and a libtorch with CUDA" OFF)
option(STINT_PYTHON "Build the Python package, which needs nanobind" OFF)
option(STINT_TESTS "Build the tests, which need GoogleTest" OFF)
option(STINT_WERROR "Treat compiler warnings as errors" OFF)

set(STINT_HDF5_PLUGINS "" CACHE STRING "A folder of HDF5 filter plugins to search besides HDF5_PLUGIN_PATH")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Most of a file's time goes into the templates of libtorch, fmt and nlohmann_json, so files are
# compiled in groups. Private names must therefore differ within a module.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile each module's files in groups")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)

include(cmake/dependencies.cmake)
include(cmake/module.cmake)

add_subdirectory(src)
if(STINT_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()
if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
endif()

if(STINT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
