set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
      "import importlib.util; print(importlib.util.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE STINT_TORCH_HINTS OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT STINT_TORCH_HINTS)
    message(FATAL_ERROR "Stint is built for the PyTorch that it will run beside. Install that first, "
                        "and give pip --no-build-isolation")
  endif()
  find_library(torch_LIBRARY torch PATHS "${STINT_TORCH_HINTS}/lib" NO_DEFAULT_PATH)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/libtorch.cmake")
if(STINT_CUDA)
  include("${CMAKE_CURRENT_LIST_DIR}/cuda.cmake")
endif()
# PyPI's PyTorch brings its own, and one process must not have two.
if(EXISTS "${STINT_TORCH_PREFIX}/lib/libgomp.so.1" AND NOT EXISTS "${STINT_TORCH_PREFIX}/lib/libgomp.so")
  set(OpenMP_gomp_LIBRARY "${STINT_TORCH_PREFIX}/lib/libgomp.so.1" CACHE FILEPATH "" FORCE)
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(cxxopts REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)

# libtorch's headers may hold another version of fmt, which the files that use libtorch then get.
cmake_path(IS_PREFIX STINT_TORCH_PREFIX "${fmt_DIR}" NORMALIZE stint_shares_fmt)
if(NOT stint_shares_fmt)
  target_compile_definitions(stint::torch INTERFACE FMT_HEADER_ONLY)
endif()

# Before 0.8, yaml-cpp's target has no namespace.
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

# For libraries that ship no CMake package, or one that asks for more than Stint uses.
function(stint_find_library name header)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES lib${name} REQUIRED)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  add_library(stint::${name} UNKNOWN IMPORTED)
  set_target_properties(stint::${name} PROPERTIES
    IMPORTED_LOCATION "${${name}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${${name}_INCLUDE_DIR}")
endfunction()

stint_find_library(xxhash xxhash.h)
stint_find_library(deflate libdeflate.h)
stint_find_library(isal isa-l/crc.h)
stint_find_library(lzf lzf.h)
stint_find_library(lz4 lz4.h)
stint_find_library(archive archive.h)
stint_find_library(jpeg jpeglib.h)
stint_find_library(png png.h)
stint_find_library(webp webp/decode.h)
stint_find_library(freeimage FreeImage.h)
stint_find_library(tiff tiffio.h)
stint_find_library(dnnl oneapi/dnnl/dnnl.h)

# libtorch and oneDNN may come with newer runtimes of C++ and OpenMP than the system's. By the time
# that the back end is loaded, it would be too late to find those.
cmake_path(GET dnnl_LIBRARY PARENT_PATH dnnl_folder)
set(CMAKE_BUILD_RPATH "${dnnl_folder};${STINT_TORCH_PREFIX}/lib")
