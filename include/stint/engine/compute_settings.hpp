#pragma once

#include <string>

namespace stint {

/// Call it before the process starts any thread.
void prepare_compute_environment();

/// Sets libtorch up for repeatable results on `threads` threads. Call it on the main thread, before
/// making an Engine. With `tf32`, a GPU's fp32 products keep only 10 bits of their operands'
/// mantissas.
void configure_compute(int threads, bool tf32);

std::string libtorch_version();
/// Of the one that is loaded. Only for a build with CUDA.
std::string cudnn_version();

}  // namespace stint
