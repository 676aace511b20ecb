# Finds CUDA ahead of libtorch's package, which would otherwise choose for itself.
set(STINT_CUDA_ARCHITECTURES "80;90" CACHE STRING "The GPUs to compile Stint's own kernels for")

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_ARCHITECTURES "${STINT_CUDA_ARCHITECTURES}")
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
unset(CMAKE_CUDA_ARCHITECTURES)

set(stint_cuda_flags "${CMAKE_CUDA_FLAGS}")
# Without a list, libtorch's package looks for a GPU. What it makes of this one is not used.
set(TORCH_CUDA_ARCH_LIST 8.0)
