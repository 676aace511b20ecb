cmake_minimum_required(VERSION 3.24)
project(stint VERSION 0.1.0 LANGUAGES C CXX)

option(STINT_TESTS "Build the tests, which need GoogleTest" OFF)
option(STINT_WERROR "Treat compiler warnings as errors" OFF)

set(STINT_HDF5_PLUGINS "" CACHE PATH "A folder of HDF5 filter plugins to search besides HDF5_PLUGIN_PATH")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)
include(cmake/module.cmake)

add_subdirectory(src)

if(STINT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
