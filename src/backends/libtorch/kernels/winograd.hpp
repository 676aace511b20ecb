#pragma once

#include "backends/libtorch/kernels/kernels.hpp"

/// 3×3 convolutions in float32 by Winograd's F(4×4, 3×3), which takes 36 multiplications for a tile
/// of 4×4 pixels in place of 144. Its rounding error is a few times that of the direct sum.
namespace stint::cpu::winograd {

/// Whether it can compute this convolution, and is faster than oneDNN at it.
bool suits(const Convolution& convolution);

/// `taps` is the weights as (3, 3, inputs, outputs). `bias` may be null.
void forward(const Convolution& convolution, const float* input, const float* taps,
             const float* bias, float* output);
/// `taps` is the weights as (3, 3, outputs, inputs).
void input_gradient(const Convolution& convolution, const float* gradient, const float* taps,
                    float* result);
/// Writes (3, 3, inputs, outputs).
void weight_gradient(const Convolution& convolution, const float* gradient, const float* input,
                     float* taps);

}  // namespace stint::cpu::winograd
