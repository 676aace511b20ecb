# A module may use only those above it. .ci/check_layers.py holds the includes to this order.

# The core, which links no libtorch.

stint_module(base VENDOR spdlog::spdlog stint::xxhash)
set_property(SOURCE base/version.cpp PROPERTY COMPILE_DEFINITIONS STINT_VERSION="${PROJECT_VERSION}")
stint_module(io)
if(STINT_CUDA)
  stint_module(device EXCEPT no_cuda VENDOR OpenMP::OpenMP_CXX CUDA::cudart_static ${CMAKE_DL_LIBS})
  stint_module(comm EXCEPT no_nccl VENDOR MPI::MPI_CXX stint::nccl CUDA::cudart_static ${CMAKE_DL_LIBS})
else()
  stint_module(device EXCEPT cuda_[a-z]+ VENDOR OpenMP::OpenMP_CXX)
  stint_module(comm EXCEPT nccl_[a-z]+ VENDOR MPI::MPI_CXX ${CMAKE_DL_LIBS})
endif()
# Neither changes a result; they let loops with square roots and selections be vectorised.
target_compile_options(stint_device PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno -fno-trapping-math>)
stint_module(checkpoint)
stint_module(preempt)
stint_module(data)
stint_module(objective)
stint_module(metrics VENDOR stint::isal)
stint_module(optim)

stint_module(sources/common VENDOR stint::deflate)
stint_module(sources/transform)
target_compile_options(stint_transform PRIVATE -fno-trapping-math -fopenmp-simd)
stint_format(hdf5 VENDOR HDF5::HDF5 stint::deflate stint::lzf)
set_property(SOURCE sources/hdf5/hdf5_filters.cpp
  PROPERTY COMPILE_DEFINITIONS STINT_HDF5_PLUGINS="${STINT_HDF5_PLUGINS}")
stint_format(images VENDOR stint::archive stint::deflate stint::freeimage stint::isal stint::jpeg stint::lz4 stint::png stint::tiff stint::webp)
stint_format(tokens)
stint_module(sources)
file(CONFIGURE OUTPUT formats/formats.inc CONTENT "@formats@" @ONLY)
target_include_directories(stint_sources PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/formats")

stint_module(train)
stint_module(run VENDOR yaml-cpp::yaml-cpp)

stint_module(app/infer)
stint_module(app/selftest)
stint_module(app/jobs)
foreach(script train.sbatch train-mpirun.sbatch)
  stint_embed_text(stint_jobs "${PROJECT_SOURCE_DIR}/slurm/${script}")
endforeach()
stint_module(app/report)
foreach(part page.css page.js)
  stint_embed_text(stint_report "${CMAKE_CURRENT_SOURCE_DIR}/app/report/${part}")
endforeach()
stint_module(app/cli VENDOR cxxopts::cxxopts)
# std::regex overflows the stack on a long argument, and stops at a newline.
target_compile_definitions(stint_cli PRIVATE CXXOPTS_NO_REGEX)

add_library(stint_core SHARED)
target_link_libraries(stint_core PRIVATE ${modules})
# It finds its own libraries when it runs, where a linker with a sysroot would not.
target_link_options(stint_core INTERFACE LINKER:--allow-shlib-undefined)
set(STINT_CORE_MODULES ${modules} PARENT_SCOPE)
unset(modules)

# The libtorch back end, which the core loads for the commands that compute.

stint_module(backends/libtorch/kernels VENDOR OpenMP::OpenMP_CXX stint::dnnl)
# Functions that take vectors are all inlined, so their ABI does not matter.
target_compile_options(stint_kernels PRIVATE -fno-math-errno -fno-trapping-math -Wno-psabi)
# Their multiplications are written in whole vectors, so fused multiply-adds round alike everywhere.
set_property(SOURCE backends/libtorch/kernels/attention.cpp backends/libtorch/kernels/winograd.cpp
             PROPERTY COMPILE_OPTIONS -ffp-contract=fast)
stint_module(backends/libtorch/ops VENDOR stint::torch)
stint_module(backends/libtorch/model VENDOR stint::torch)
stint_module(backends/libtorch/network VENDOR stint::torch)
stint_module(backends/libtorch/engine VENDOR stint::torch ${CMAKE_DL_LIBS})

# The GPU tests link their own in place of these.
set_property(SOURCE device/cuda_grid.cu comm/nccl_library.cpp backends/libtorch/engine/torch_device.cpp
  PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

# Users' own programs link this one too.
add_library(stint_library SHARED)
add_library(stint::stint ALIAS stint_library)
target_link_libraries(stint_library PUBLIC stint_core stint::torch PRIVATE ${modules})
set(STINT_LIBTORCH_MODULES ${modules} PARENT_SCOPE)
target_compile_features(stint_library PUBLIC cxx_std_20)
file(GLOB_RECURSE public "${PROJECT_SOURCE_DIR}/include/*.hpp")
target_sources(stint_library PUBLIC FILE_SET HEADERS BASE_DIRS "${PROJECT_SOURCE_DIR}/include" FILES ${public})
set_target_properties(stint_library PROPERTIES OUTPUT_NAME stint EXPORT_NAME stint)
set_target_properties(stint_core stint_library PROPERTIES
  SOVERSION 0 LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_executable(stint app/stint.cpp)
target_link_libraries(stint PRIVATE stint_headers stint_core)
add_dependencies(stint stint_library)
set_target_properties(stint PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
stint_compile_options(stint)
