#pragma once

#include <string>

namespace stint {

/// Call it before the process starts any thread.
void prepare_compute_environment();

struct ComputeSettings {
  int threads = 1;
  /// A GPU's fp32 products then keep only 10 bits of their operands' mantissas.
  bool tf32 = false;
  /// If not, libtorch takes its fastest kernels, and two launches may differ.
  bool deterministic = true;
};

/// Sets libtorch up. Call it on the main thread, before making an Engine.
void configure_compute(const ComputeSettings& settings);

/// These are of the libraries that are loaded, which need not be the build's.
std::string libtorch_version();
/// Only with a GPU.
std::string cudnn_version();

}  // namespace stint
