#pragma once

#include <cmath>
#include <cstdint>

/// The arithmetic of one element, apart from any loop. It uses only operations that IEEE 754 rounds
/// exactly and is compiled without contraction, so vector width and slicing cannot change a bit.
namespace stint {

/// One update's constants for one tensor, following torch.optim.Adam.
struct AdamStep {
  float step_size;  ///< lr / (1 - beta1^t)
  float beta1_complement;
  float beta2;
  float beta2_complement;
  float inverse_root_correction;  ///< 1 / sqrt(1 - beta2^t)
  float eps;
  float weight_decay;
};

inline void adam_element(const AdamStep& step, float gradient, float& weight, float& mean,
                         float& square) {
  gradient += step.weight_decay * weight;
  mean += step.beta1_complement * (gradient - mean);
  square = (step.beta2 * square) + (step.beta2_complement * gradient * gradient);
  weight -= step.step_size * mean / ((std::sqrt(square) * step.inverse_root_correction) + step.eps);
}

/// Following torch.optim.SGD.
struct SgdStep {
  float lr;
  float momentum;
  float weight_decay;
};

inline void sgd_element(const SgdStep& step, float gradient, float& weight) {
  weight -= step.lr * (gradient + (step.weight_decay * weight));
}

inline void momentum_element(const SgdStep& step, float gradient, float& weight, float& velocity) {
  velocity = (step.momentum * velocity) + (gradient + (step.weight_decay * weight));
  weight -= step.lr * velocity;
}

/// Decides which elements a dropout layer keeps, from a key and the element's index alone.
struct DropoutMask {
  uint64_t key = 0;
  /// An element is dropped if its 32 random bits are below this.
  uint32_t threshold = 0;
  float scale = 1;

  static DropoutMask with_rate(double rate, uint64_t key) {
    return {key, static_cast<uint32_t>(rate * 0x1p32), static_cast<float>(1 / (1 - rate))};
  }

  /// Two multiply-and-fold rounds, each keyed with half of the key. They use 32-bit products
  /// because vector units have those.
  bool keeps(uint32_t index) const {
    uint32_t x = index + static_cast<uint32_t>(key);
    x = (x ^ (x >> 16U)) * 0x7feb352dU;
    x = (x ^ (x >> 15U) ^ static_cast<uint32_t>(key >> 32U)) * 0x846ca68bU;
    return (x ^ (x >> 16U)) >= threshold;
  }
};

}  // namespace stint
