#pragma once

#include <cfloat>
#include <cmath>

#include "device/host_device.hpp"

/// The arithmetic of one element, apart from any loop. It uses only operations that IEEE 754 rounds
/// exactly and is compiled without contraction, so no vector width, slicing or device can change a
/// bit.
namespace stint {

STINT_HOST_DEVICE bool is_finite(float value) { return std::abs(value) <= FLT_MAX; }

/// The constants with which Adam and LAMB update their running moments.
struct Moments {
  float gradient_scale;
  float beta1_complement;
  float beta2;
  float beta2_complement;
  float eps;

  STINT_HOST_DEVICE void add(float gradient, float& mean, float& square) const {
    mean += beta1_complement * (gradient - mean);
    square = (beta2 * square) + (beta2_complement * gradient * gradient);
  }
};

/// One update's constants for one tensor, following torch.optim.Adam and AdamW.
struct AdamStep {
  Moments moments;
  float step_size;                ///< lr / (1 - beta1^t)
  float inverse_root_correction;  ///< 1 / sqrt(1 - beta2^t)
  float weight_decay;             ///< Adam's
  float weight_scale;             ///< AdamW's 1 - lr * decay
};

STINT_HOST_DEVICE void adam_element(const AdamStep& step, float gradient, float& weight,
                                    float& mean, float& square) {
  step.moments.add((step.moments.gradient_scale * gradient) + (step.weight_decay * weight), mean,
                   square);
  weight = (step.weight_scale * weight) -
           (step.step_size * mean /
            ((std::sqrt(square) * step.inverse_root_correction) + step.moments.eps));
}

struct LambStep {
  Moments moments;
  float weight_decay;
};

/// Turns the gradient into the direction of the update.
STINT_HOST_DEVICE void lamb_element(const LambStep& step, float& gradient, float weight,
                                    float& mean, float& square) {
  step.moments.add(step.moments.gradient_scale * gradient, mean, square);
  gradient = (mean / (std::sqrt(square) + step.moments.eps)) + (step.weight_decay * weight);
}

/// Following torch.optim.SGD.
struct SgdStep {
  float lr = 0;
  float momentum = 0;
  float weight_decay = 0;
  float gradient_scale = 1;
};

STINT_HOST_DEVICE void sgd_element(const SgdStep& step, float gradient, float& weight) {
  weight -= step.lr * ((step.gradient_scale * gradient) + (step.weight_decay * weight));
}

STINT_HOST_DEVICE void momentum_element(const SgdStep& step, float gradient, float& weight,
                                        float& velocity) {
  velocity = (step.momentum * velocity) +
             ((step.gradient_scale * gradient) + (step.weight_decay * weight));
  weight -= step.lr * velocity;
}

}  // namespace stint
