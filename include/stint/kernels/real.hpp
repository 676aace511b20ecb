#pragma once

/// What Stint's own operators compute on a processor, over plain memory. A result depends on the
/// shapes, the kind of processor and the thread count, and on nothing else. For the main thread.
namespace stint::kernels {

/// How activations and their gradients are stored. Arithmetic, parameters and statistics are
/// float32 either way.
enum class Real { kFloat32, kBFloat16 };

}  // namespace stint::kernels
