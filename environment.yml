# Everything that ./dev needs to build, test, lint and benchmark Stint on a CPU.
name: stint
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx_linux-64=14.4.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  # Libraries
  - libtorch=2.13.0=cpu_mkl*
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
  # Tests and baselines
  - gtest=1.17.0
  - gmock=1.17.0
  - python=3.11.17
  - pytorch=2.13.0=cpu_mkl*
  - torchvision=0.28.0=cpu*
  - numpy=2.4.6
  - h5py=3.16.0
  - safetensors=0.8.0
  - tensorboard=2.20.0
  - pytest=9.1.1
  - pytest-xdist=3.8.0
  - pyyaml=6.0.3
  - psutil=7.2.2
  # Linters
  - clang-22=22.1.0
  - clang-tools=22.1.0
  - ruff=0.16.9
  - mypy=2.3.0
  - shellcheck=0.11.0
