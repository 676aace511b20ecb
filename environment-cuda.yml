# What ./dev needs to build Stint for GPUs and as a wheel. PyTorch, NCCL and Open MPI come from PyPI,
# as they do for users: see requirements-cuda.txt.
name: stint-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain. The sysroot is the oldest C library that the wheel runs on, as for PyTorch's.
  - gxx_linux-64=14.4.0
  - sysroot_linux-64=2.28
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - cuda-version=13.0
  - cuda-nvcc=13.0.88
  - cuda-nvtx-dev=13.0.85
  - cuda-cuobjdump=13.0.85
  - python=3.13.16
  # Libraries
  - onednn=3.13.4=omp*
  - hdf5=2.2.0=nompi*
  - cxxopts=3.2.1
  - yaml-cpp=0.8.0
  - spdlog=1.17.0
  - nlohmann_json=3.12.0
  - xxhash=0.8.3
  - libdeflate=1.25
  - isa-l=2.32.1
  - liblzf=3.6
  - hdf5plugin=6.0.0
  - libarchive=3.8.9
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - libwebp-base=1.6.0
  - freeimage=3.18.0
  - lz4-c=1.10.0
  # The wheel links libarchive statically, with these four and without its other filters.
  - zlib
  - bzip2
  - liblzma-devel
  - zstd
  # Tests
  - gtest=1.17.0
  - gmock=1.17.0
