# Makes the target stint::torch, and sets STINT_TORCH_VERSION. It is installed for users' programs too.
#
# libtorch's own package is passed over: for a build with CUDA it demands the whole toolkit, of which
# Stint uses none through libtorch.

find_library(torch_LIBRARY torch HINTS ${STINT_TORCH_HINTS} "${Torch_DIR}/../../.." PATH_SUFFIXES lib REQUIRED)
cmake_path(GET torch_LIBRARY PARENT_PATH stint_torch_libraries)
cmake_path(GET stint_torch_libraries PARENT_PATH STINT_TORCH_PREFIX)

file(READ "${STINT_TORCH_PREFIX}/include/torch/headeronly/version.h" stint_torch_header)
string(REGEX MATCH "#define TORCH_VERSION[ \\\n]+\"([0-9.]+)" _ "${stint_torch_header}")
set(STINT_TORCH_VERSION "${CMAKE_MATCH_1}")

if(NOT TARGET stint::torch)
  add_library(stint::torch INTERFACE IMPORTED)
  target_include_directories(stint::torch INTERFACE
    "${STINT_TORCH_PREFIX}/include" "${STINT_TORCH_PREFIX}/include/torch/csrc/api/include")
  # libtorch.so has no code. It loads the GPU's operators, if this build of PyTorch has them.
  target_link_libraries(stint::torch INTERFACE
    "-Wl,--push-state,--no-as-needed,\"${torch_LIBRARY}\",--pop-state"
    "${stint_torch_libraries}/libtorch_cpu.so" "${stint_torch_libraries}/libc10.so")
  # It finds its own libraries when it runs, where a linker with a sysroot would not.
  target_link_options(stint::torch INTERFACE LINKER:--allow-shlib-undefined)
endif()
