# Everything that ./dev needs to build Stint for GPUs, and to test and benchmark it on them.
name: stint-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx_linux-64=14.4.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - cuda-version=12.9
  - cuda-nvcc=12.9.86
  # Libraries
  - cuda-driver-dev=12.9.79
  - cuda-libraries-dev=12.9.1
  - cuda-nvtx-dev=12.9.79
  - nccl=2.32.3.1
  - libtorch=2.10.0=cuda129_mkl*
  - onednn=3.13.4
  - openmpi=5.0.11
  - hdf5=2.2.0=nompi*
  - cxxopts=3.2.1
  - yaml-cpp=0.8.0
  - spdlog=1.17.0
  - nlohmann_json=3.12.0
  - xxhash=0.8.3
  - libdeflate=1.25
  - liblzf=3.6
  - hdf5plugin=6.0.0
  - libarchive=3.8.9
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - libwebp-base=1.6.0
  - lz4-c=1.10.0
  # Tests and baselines
  - gtest=1.17.0
  - gmock=1.17.0
  - python=3.13.16
  - pytorch=2.10.0=cuda129_mkl*
  - h5py=3.16.0
  - safetensors=0.7.0
  - pytest=9.1.1
  - pytest-xdist=3.8.0
  - pyyaml=6.0.3
  - psutil=7.2.2
