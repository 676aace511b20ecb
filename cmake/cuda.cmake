set(STINT_CUDA_ARCHITECTURES "80-real;90" CACHE STRING
  "The GPUs to compile Stint's own kernels for. The default has PTX for those after sm_90")

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
# A static runtime works beside any build of libtorch, and on a machine with no driver.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(CMAKE_CUDA_ARCHITECTURES "${STINT_CUDA_ARCHITECTURES}")
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)

# Only the header: the library is the one that libtorch loads. PyPI's lies beside PyTorch.
find_path(nccl_INCLUDE_DIR nccl.h HINTS "${STINT_TORCH_PREFIX}/../nvidia/nccl/include" REQUIRED)
add_library(stint::nccl INTERFACE IMPORTED)
target_include_directories(stint::nccl INTERFACE "${nccl_INCLUDE_DIR}")
